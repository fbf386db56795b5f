"""Choose the kernel for a move, or a chain of them where several steps cost less."""

import ctypes
from itertools import takewhile

import numpy as np

from restride.moves.moves import (
    LINE,
    OPERAND,
    Loop,
    Move,
    Operation,
    is_table,
    iterations,
    major_to_minor,
    merged,
    split_address,
)
from restride.native import tuning
from restride.native.arrangement import Arrangement, Nest, Part, Picks, cost_of, shares_lines
from restride.native.codegen.conversions import COPY, PACKED, Conversion, Scalar, conversion_between
from restride.native.codegen.targets import Target
from restride.native.kernels.chain import cell_of, chained, steps_through
from restride.native.kernels.channels import picked_channels
from restride.native.kernels.items import CONVERTED_ITEMS, ITEMS
from restride.native.kernels.picks import picked_items
from restride.native.kernels.recipes import MOST_TERMS
from restride.native.kernels.rows import ROWS, SPLAT
from restride.native.kernels.samples import packed_samples
from restride.native.kernels.shuffle import SHUFFLE
from restride.native.kernels.tile import TILE

KERNELS = ROWS, SPLAT, CONVERTED_ITEMS, ITEMS, TILE, SHUFFLE
"""They are asked in turn, until one is good enough."""


def parts_for(move: Move, target: Target) -> list[Part]:
    """The move's cast, if any, must be one that `conversion_between` knows."""
    operation = move.operation
    if operation.bits:
        arranged = packed_samples(move)
        return [Part(arranged, COPY, iterations(move.loops) * arranged.along[0].destination)]
    if operation.packing != (1, 1):
        return _packed_parts(move, target)
    conversion = conversion_of(operation, target)
    part = _part(move, conversion, target)
    chain_from = tuning.CAST_CHAIN_FROM if operation.kind == "cast" else tuning.CHAIN_FROM
    is_costly = part.arrangement.cost >= tuning.CHAIN_COST + tuning.GOOD_ENOUGH
    if operation.kind == "fill" or operation.indexed or _has_tables(move):
        return [part]
    if is_costly and move.nbytes >= chain_from and (parts := _in_two_steps(move, part, target)):
        return parts
    is_awkward = (is_costly and part.arrangement.kernel.transposes) or _cuts_spans(part.arrangement)
    if is_awkward and move.nbytes >= tuning.BUFFERED_FROM:
        return _in_the_cache(move, part, target) or [part]
    return [part]


def _has_tables(move: Move) -> bool:
    return any([is_table(stride) for loop in move.loops for stride in loop.strides])


def _cuts_spans(way: Arrangement) -> bool:
    """Whether a block leaves parts of its lines to another, on either side."""
    return any(
        [shares_lines(loop) or loop.destination < tuning.STREAMED_SPAN for loop in way.outer]
    )


def _in_two_steps(move: Move, part: Part, target: Target) -> list[Part]:
    """A short loop that is inner on both sides leaves one side of a tile short.

    So transpose with such loops outermost, and then interleave them, if that costs less.
    """
    cell = _cell(move)
    order = major_to_minor([loop.destination for loop in cell.loops])
    order.sort(key=lambda axis: abs(cell.loops[axis].source) >= LINE)
    steps = _parts(steps_through(cell, [order]), part.conversion, target)
    cost = sum([step.arrangement.cost for step in steps]) + tuning.CHAIN_COST
    return list(chained(move, cell, steps)) if cost <= part.arrangement.cost else []


def _in_the_cache(move: Move, part: Part, target: Target) -> list[Part]:
    """Copy each cell in, rearrange it, and copy it out, if both copies have long rows."""
    cell = _cell(move)
    _, *sides = zip(*cell.loops, strict=True)
    inward, _, outward = steps = steps_through(cell, list(map(major_to_minor, sides)))
    if not (_has_long_rows(inward) and _has_long_rows(outward)):
        return []
    return list(chained(move, cell, _parts(steps, part.conversion, target)))


def _has_long_rows(move: Move) -> bool:
    inner = move.simplified().loops[-1]
    old, new = move.operation.source.itemsize, move.operation.destination.itemsize
    return inner.strides == (old, new) and inner.extent * old >= tuning.STREAMED_SPAN


def _cell(move: Move) -> Move:
    return move._replace(loops=cell_of(move.loops, move.operation.source.itemsize))


def _parts(steps: list[Move], conversion: Conversion, target: Target) -> list[Part]:
    *copies, last = (step.simplified() for step in steps)
    return [*[_part(step, COPY, target) for step in copies], _part(last, conversion, target)]


def conversion_of(operation: Operation, target: Target) -> Conversion:
    if operation.kind != "cast":
        return COPY
    old, new = operation.source, operation.destination
    return conversion_between(old, new, target, operation.saturates, operation.scales) or COPY


def _part(move: Move, conversion: Conversion, target: Target) -> Part:
    operation = move.operation
    old, new = operation.source, operation.destination
    items = old.itemsize, new.itemsize
    loops = move.loops
    if operation.kind == "cast" and old.kind == "c":
        # A complex number is cast as two real ones.
        items = old.itemsize // 2, new.itemsize // 2
        loops = merged([*loops, Loop(2, *items)])
    constant = None
    if operation.kind == "fill":
        # The table of operands starts with a zero, from which constants count their addresses.
        constant = ctypes.create_string_buffer(operation.constant * -(-LINE // items[0]))
        move = move._replace(source=ctypes.addressof(constant) - OPERAND)
        if loops and loops[-1].destination == items[0] and loops[-1].extent * items[0] < LINE:
            # A short span is quicker to copy from so many constants than to fill an item at a time.
            loops = (*loops[:-1], loops[-1]._replace(source=items[0]))
    nest = Nest(move, list(loops[::-1]) or [Loop(1, *items)], items, conversion, target)
    best = _picking(nest, *operation.indexed) if operation.indexed else _cheapest(nest)
    best = best._replace(memory=(best.memory, constant))
    return Part(best, conversion, move.nbytes, _rereads(move))


def _rereads(move: Move) -> bool:
    if move.operation.indexed:
        length, _ = move.operation.indexed
        return iterations([loop for loop in move.loops if is_table(loop.source)]) >= 2 * length
    return move.operation.kind != "fill" and any([loop.source == 0 for loop in move.loops])


def _cheapest(nest: Nest) -> Arrangement:
    ways: list[Arrangement] = []
    for kernel in KERNELS:
        for way in kernel.offers(nest):
            ways.append(_with_draining(way) if nest.casts and way.cost else way)
            # Few items along are a cell, for which a shuffle may do better still.
            is_good = ways[-1].cost <= tuning.GOOD_ENOUGH and iterations(way.along) > MOST_TERMS
            if is_good or not way.cost:
                return ways[-1]
    return min(ways, key=lambda way: way.cost)


def _picking(nest: Nest, length: int, stride: int) -> Arrangement:
    """Long slices are moves like any other, each in the place that its index gives."""
    first, source = split_address(nest.move.source)
    move = nest.move._replace(source=source)
    items = nest.item, nest.new_item
    over_indices = [loop for loop in nest.loops if is_table(loop.source)]
    others = [loop for loop in nest.loops if not is_table(loop.source)]
    inside = takewhile(lambda loop: not is_table(loop.source), nest.loops)
    slices = Nest(move, others or [Loop(1, *items)], items, nest.conversion, nest.target)
    if not over_indices or iterations(inside) * nest.new_item >= tuning.LONG_SLICE:
        picks = Picks(first, length, stride, over_indices, by_block=True)
        return _cheapest(slices)._replace(picks=picks)
    arranged = picked_channels(slices, over_indices[0], length, stride) or picked_items(
        slices, over_indices[0], _is_far(nest, slices, length * abs(stride))
    )
    return arranged._replace(picks=Picks(first, length, stride, over_indices[1:], by_block=False))


def _is_far(nest: Nest, slices: Nest, axis_bytes: int) -> bool:
    """Whether slices are likely to come from memory."""
    if not slices.has_rows or slices.inner.extent == 1:
        return axis_bytes >= tuning.PICK_ITEMS_AHEAD_FROM
    is_cold = nest.move.nbytes >= tuning.COLD_PICKS and slices.inner.extent * nest.item >= LINE
    return axis_bytes >= (tuning.COLD_PICK_AHEAD_FROM if is_cold else tuning.PICK_AHEAD_FROM)


def _with_draining(way: Arrangement) -> Arrangement:
    """Add the cost of draining short spans one by one."""
    if not way.across or way.span >= tuning.LONG_ROW:
        return way
    source_bytes = way.span // way.along[0].destination * way.item
    return way._replace(cost=way.cost + cost_of(tuning.SPAN_COST, source_bytes))


def _packed_parts(move: Move, target: Target) -> list[Part]:
    """Loops that step within a packed byte are the *fields* of that side."""
    old, new = packing = move.operation.packing
    if move.operation.kind == "fill" or all(
        field.source == field.destination for field in _fields(move, packing)
    ):
        return [_packed_part(move, packing, target)]

    # The fields part company: unpack a cell, move its elements, and pack them.
    cell = move._replace(loops=cell_of(move.loops, 1))
    _, *strides = zip(*cell.loops, strict=True)
    orders = [
        major_to_minor(side) for side, count in zip(strides, packing, strict=True) if count > 1
    ]
    packings = [(old, 1)] * (old > 1) + [(1, 1)] + [(1, new)] * (new > 1)
    steps = zip(steps_through(cell, orders), packings, strict=True)
    whole = _in_bytes(move, packing)
    return list(chained(whole, cell, [_packed_part(*step, target) for step in steps]))


def _fields(move: Move, packing: tuple[int, int]) -> list[Loop]:
    old, new = packing
    return [loop for loop in move.loops if 0 < loop.source < old or 0 < loop.destination < new]


def _in_bytes(move: Move, packing: tuple[int, int]) -> Move:
    old, new = packing
    loops = [Loop(extent, source // old, step // new) for extent, source, step in move.loops]
    return Move(tuple(loops), move.source // old, move.destination // new, move.operation)


def _packed_part(move: Move, packing: tuple[int, int], target: Target) -> Part:
    """For a move whose fields stay together, and so are one scalar on a side that is not packed."""
    count = max(packing)
    fields = _fields(move, packing)
    given = move.operation
    loose = Scalar("bool" if given.source.kind == "b" else "loose", count)
    old, new = (loose if each < count else PACKED for each in packing)
    dtypes = np.dtype(f"u{old.size}"), np.dtype(f"u{new.size}")
    operation = Operation(given.kind, *dtypes, given.constant)
    loops = tuple([loop for loop in move.loops if loop not in fields])
    move = move._replace(loops=loops, operation=operation)
    conversion = COPY if old == new else Conversion(old, new)
    return _part(_in_bytes(move, packing).simplified(), conversion, target)
