"""Moves in several steps, which one cell at a time takes through buffers in the cache."""

from collections.abc import Iterator, Sequence
from itertools import product

from restride.engines.moves import (
    LINE,
    OPERAND,
    Loop,
    Move,
    dense_strides,
    iterations,
    major_to_minor,
    merged,
)
from restride.engines.native.arrangement import Arrangement, Part, Stream
from restride.engines.native.conversions import COPY
from restride.grids import long_runs
from restride.shapes.tiling import round_up

CELL = 256 << 10
"""The most bytes in a cell. Two of them share the second-level cache."""

# The steps see three operands: the cell's source, its destination, and the buffers.
_BUFFERS_AS_SOURCE, _BUFFERS_AS_DESTINATION = 2 * OPERAND, OPERAND


def cell_of(loops: Sequence[Loop], item: int) -> tuple[Loop, ...]:
    """The same loops, cut short to a box that is long runs on both sides."""
    dims = tuple([loop.extent for loop in loops])
    orders = [
        major_to_minor(strides) for strides in zip(*[loop[1:] for loop in loops], strict=True)
    ]
    sizes = long_runs(dims, [(order, 1) for order in orders], CELL // item)
    counts = [-(-extent // size) for extent, size in zip(dims, sizes, strict=True)]
    return tuple(
        Loop(-(-extent // count), *strides)
        for (extent, *strides), count in zip(loops, counts, strict=True)
    )


def steps_through(move: Move, orders: Sequence[Sequence[int]]) -> list[Move]:
    """Take a cell through dense buffers, whose loops lie in these orders. The last step casts."""
    extents, *sides = zip(*move.loops, strict=True)
    dtype = move.source_dtype
    buffers = [dense_strides(extents, order, dtype.itemsize) for order in orders]
    starts = [number * buffer_bytes(move) for number in range(len(orders))]
    reads = [(0, sides[0]), *zip([_BUFFERS_AS_SOURCE + at for at in starts], buffers, strict=True)]
    writes = [*zip([_BUFFERS_AS_DESTINATION + at for at in starts], buffers, strict=True)]
    writes.append((0, sides[1]))
    dtypes = [dtype] * len(orders) + [move.destination_dtype]
    return [
        Move(tuple(map(Loop, extents, old, new)), source, destination, dtype, new_dtype)
        for (source, old), (destination, new), new_dtype in zip(reads, writes, dtypes, strict=True)
    ]


def buffer_bytes(cell: Move) -> int:
    return round_up(cell.items * cell.source_dtype.itemsize, LINE)


def chained(move: Move, cell: Move, steps: Sequence[Part]) -> Iterator[Part]:
    """Run `steps` on each cell of the move. The last cell of a loop steps back to end in bounds."""
    cuts = [
        [(0, extent // size), *[(extent - size, 1)] * (extent % size > 0)]
        for (extent, _, _), (size, _, _) in zip(move.loops, cell.loops, strict=True)
    ]
    cell_bytes = steps[-1].nbytes
    one_cell = Arrangement(
        "chain",
        {},
        source=0,
        destination=0,
        item=CELL,
        along=[Loop(1, 0, cell_bytes)],
        across=[],
        streams=[Stream(0, 0)],
        contiguous=False,
        details=(len(steps) - 1) * buffer_bytes(cell),
        steps=steps,
    )
    for box in product(*cuts):
        source, destination, between = move.source, move.destination, []
        for (start, count), (_, old, new), (size, _, _) in zip(
            box, move.loops, cell.loops, strict=True
        ):
            source, destination = source + start * old, destination + start * new
            between.append((count, size * old, size * new))
        across = merged(between)[::-1]
        arranged = one_cell._replace(source=source, destination=destination, across=across)
        yield Part(arranged, COPY, cell_bytes * iterations(across))
