"""Moves in several steps, which one cell at a time takes through buffers in the cache."""

from collections.abc import Iterator, Sequence
from itertools import product

from restride.moves.blocking import long_spans
from restride.moves.moves import (
    LINE,
    OPERAND,
    Loop,
    Move,
    Operation,
    dense_strides,
    iterations,
    major_to_minor,
    merged,
)
from restride.native import tuning
from restride.native.arrangement import Arrangement, Kernel, Part, Strand
from restride.native.codegen.compiler import compiled
from restride.native.codegen.conversions import COPY
from restride.native.codegen.ir import WORD_BYTES, Function, Record, Value, Words
from restride.native.records import MoveRecord
from restride.native.runtime.frame import Frame
from restride.native.runtime.walk import walk
from restride.shapes.tiling import round_up

# The steps see three operands: the cell's source, its destination, and the buffers.
_BUFFERS_AS_SOURCE, _BUFFERS_AS_DESTINATION = 2 * OPERAND, OPERAND


def cell_of(loops: Sequence[Loop], item: int) -> tuple[Loop, ...]:
    """The same loops, cut short to a box that is long spans on both sides."""
    dims = tuple([loop.extent for loop in loops])
    sides = zip(*[loop.strides for loop in loops], strict=True)
    orders = [major_to_minor(strides) for strides in sides]
    sizes = long_spans(dims, [(order, 1) for order in orders], tuning.CHAIN_CELL // item)
    counts = [-(-extent // size) for extent, size in zip(dims, sizes, strict=True)]
    return tuple(
        Loop(-(-extent // count), *strides)
        for (extent, *strides), count in zip(loops, counts, strict=True)
    )


def steps_through(move: Move, orders: Sequence[Sequence[int]]) -> list[Move]:
    """Take a cell through dense buffers, whose loops lie in these orders. The last step casts."""
    extents, source_strides, destination_strides = zip(*move.loops, strict=True)
    dtype = move.operation.source
    buffers = [dense_strides(extents, order, dtype.itemsize) for order in orders]
    starts = [number * buffer_bytes(move) for number in range(len(orders))]
    reads = [(0, source_strides)]
    reads += zip([_BUFFERS_AS_SOURCE + at for at in starts], buffers, strict=True)
    writes = [*zip([_BUFFERS_AS_DESTINATION + at for at in starts], buffers, strict=True)]
    writes.append((0, destination_strides))
    operations = [Operation.copy(dtype)] * len(orders) + [move.operation]
    return [
        Move(tuple(map(Loop, extents, old, new)), source, destination, operation)
        for (source, old), (destination, new), operation in zip(
            reads, writes, operations, strict=True
        )
    ]


def buffer_bytes(cell: Move) -> int:
    return round_up(iterations(cell.loops) * cell.operation.source.itemsize, LINE)


def chained(move: Move, cell: Move, steps: Sequence[Part]) -> Iterator[Part]:
    """Run `steps` on each cell of the move. The last cell of a loop steps back to end in bounds."""
    cuts = [
        _cuts(loop.extent, cut.extent) for loop, cut in zip(move.loops, cell.loops, strict=True)
    ]
    cell_bytes = steps[-1].nbytes
    one_cell = Arrangement(
        CHAIN,
        {},
        source=0,
        destination=0,
        item=tuning.CHAIN_CELL,
        along=[Loop(1, 0, cell_bytes)],
        across=[],
        strands=[Strand(0, 0)],
        contiguous=False,
        details=(len(steps) - 1) * buffer_bytes(cell),
        steps=steps,
    )
    for box in product(*cuts):
        source, destination = move.source, move.destination
        between = []
        for (start, count), loop, cut in zip(box, move.loops, cell.loops, strict=True):
            source += start * loop.source
            destination += start * loop.destination
            between.append((count, cut.extent * loop.source, cut.extent * loop.destination))
        across = merged(between)[::-1]
        arranged = one_cell._replace(source=source, destination=destination, across=across)
        yield Part(arranged, COPY, cell_bytes * iterations(across))


def _cuts(extent: int, size: int) -> list[tuple[int, int]]:
    """Where each row of cells starts along a loop, and how many it has."""
    cuts = [(0, extent // size)]
    last = extent - size
    return [*cuts, (last, 1)] if extent % size > 0 else cuts


def chain(k: Function, call: Value) -> None:
    """Each row is a cell. The scratch holds `details` bytes of buffers, and then the steps' own."""
    frame = Frame(k, call)
    move, buffers = frame.move, frame.call.scratch
    operands = Words(k.stack(4 * WORD_BYTES))
    operands[0], operands[3] = 0, buffers
    cursor, end = k.variable(0), move.address + move.size
    for row in frame.rows():
        operands[1], operands[2] = frame.source(row), frame.destination(row)
        cursor.value = move.address + move.steps
        for _ in k.while_(lambda: cursor.value < end):
            step, scratch = Record(MoveRecord, cursor.value), buffers + move.details
            tables = operands.address, frame.block.bindings
            k.call(compiled(walk), step.address, *tables, scratch, 0, step.block_count)
            cursor.value += step.size


CHAIN = Kernel(chain)
