"""Turn a move into parts of a program: one as a rule, or a chain where two steps cost less."""

import ctypes

from restride.engines.moves import LINE, Loop, Move, major_to_minor, merged
from restride.engines.native.arrangement import Part, constant_at, is_table
from restride.engines.native.conversions import COPY, Conversion, conversion_between
from restride.engines.native.strategies.chains import cell_of, chained, steps_through
from restride.engines.native.strategies.single import arrange
from restride.engines.native.strategies.tiles import GOOD_ENOUGH
from restride.engines.native.targets import Target

CHAIN_FROM = 8 << 20
"""A smaller move is in the cache already, where one awkward step is as fast as two good ones."""
CAST_CHAIN_FROM = 64 << 10
"""A cast passes through a buffer in any case."""
CHAIN_COST = 0.2


def parts_for(move: Move, target: Target) -> list[Part] | None:
    """None where the kernels lack the cast."""
    old, new = move.source_dtype, move.destination_dtype
    conversion = conversion_between(old, new, target) if move.casts else COPY
    if conversion is None:
        return None
    part = part_for(move, conversion, target)
    if part.arrangement.cost < CHAIN_COST + GOOD_ENOUGH or not _can_chain(move):
        return [part]

    # A short loop that is inner on both sides leaves one side of a tile short. So transpose with
    # such loops outermost, and then interleave them.
    cell = move._replace(loops=cell_of(move.loops, old.itemsize))
    order = major_to_minor([loop.destination for loop in cell.loops])
    order.sort(key=lambda axis: abs(cell.loops[axis].source) >= LINE)
    first, last = (step.simplified() for step in steps_through(cell, [order]))
    steps = part_for(first, COPY, target), part_for(last, conversion, target)
    if sum(step.arrangement.cost for step in steps) + CHAIN_COST > part.arrangement.cost:
        return [part]
    return list(chained(move, cell, steps))


def part_for(move: Move, conversion: Conversion, target: Target) -> Part:
    old, new, nbytes = move.source_dtype, move.destination_dtype, move.nbytes
    sizes = old.itemsize, new.itemsize
    if move.casts and old.kind == "c":
        sizes = old.itemsize // 2, new.itemsize // 2
        move = move._replace(loops=merged([*move.loops, Loop(2, *sizes)]))
    if move.constant is None:
        return Part(arrange(move, *sizes, conversion, target), conversion, nbytes)
    constant = ctypes.create_string_buffer(move.constant)
    move = move._replace(source=constant_at(ctypes.addressof(constant)))
    arranged = arrange(move, *sizes, conversion, target)
    return Part(arranged._replace(memory=(arranged.memory, constant)), conversion, nbytes)


def _can_chain(move: Move) -> bool:
    spans_operands = any(is_table(stride) for loop in move.loops for stride in loop[1:])
    least = CAST_CHAIN_FROM if move.casts else CHAIN_FROM
    return move.nbytes >= least and move.constant is None and not spans_operands
