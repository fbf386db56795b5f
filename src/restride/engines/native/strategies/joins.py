"""One kernel for all the unlike pieces of a join, so that each line is written once."""

from array import array
from collections.abc import Sequence
from math import prod

from restride.engines.moves import LINE, OPERAND, Loop, Move, merged
from restride.engines.native.arrangement import Arrangement, Stream, constant_at, is_table
from restride.engines.native.strategies.shuffles import MAX_CELL, addresses, shuffle
from restride.engines.native.strategies.single import LONG_RUN
from restride.engines.native.targets import Target


def arrange_together(moves: Sequence[Move], target: Target) -> Arrangement | None:
    """None unless the moves share their outermost loop and fill its rows between them."""
    if len(moves) < 2 or not moves[0].loops:
        return None
    rows, _, row_bytes = moves[0].loops[0]
    for move in moves:
        if move.casts or move.constant is not None or not move.loops:
            return None
        extent, step, stride = move.loops[0]
        if (extent, stride) != (rows, row_bytes) or is_table(step):
            return None
    if sum(move.nbytes for move in moves) != rows * row_bytes:
        return None
    narrow = _as_shuffle(moves, target) if row_bytes <= MAX_CELL and rows >= LINE else None
    return narrow or _as_pieces(moves)


def pieces(count: int, rows: int, row_bytes: int, starts: int) -> Arrangement:
    """Join `count` dense matrices. The source address `starts` lists where each begins in a row."""
    # Each matrix has its own width, so the source's stride across just counts rows.
    along, across = [Loop(row_bytes, 0, 1)], [Loop(rows, 1, row_bytes)]
    arranged = Arrangement("pieces", {}, 0, 0, 1, along, across, streams=[Stream(starts, 0)])
    # Finding a thin piece costs more than copying a row of it.
    together = min(rows, 16) if row_bytes < count * LINE else 1
    return arranged._replace(details=count, least_across=together)


def _as_shuffle(moves: Sequence[Move], target: Target) -> Arrangement | None:
    units = []
    for move in moves:
        outer, *inner = move.loops
        sources = addresses(move.source, [(loop.extent, loop.source) for loop in inner])
        places = addresses(move.destination, [(loop.extent, loop.destination) for loop in inner])
        units += [(at, source, outer.source) for at, source in zip(places, sources, strict=True)]
    units.sort()
    item, first = moves[0].source_dtype.itemsize, units[0][0]
    if [place for place, _, _ in units] != list(range(first, first + outer.destination, item)):
        return None
    origins = [(source, step) for _, source, step in units]
    return shuffle(moves[0]._replace(destination=first), item, origins, outer, (), target)


def _as_pieces(moves: Sequence[Move]) -> Arrangement | None:
    item, (rows, _, row_bytes) = moves[0].source_dtype.itemsize, moves[0].loops[0]
    starts = array("q", [0])
    for move in moves:
        (_, width, _), *inner = move.loops
        count = prod(loop.extent for loop in inner if is_table(loop.source))
        dense = merged([(count, OPERAND, width), (width // item, item, item)])
        in_turn = (move.source, move.destination) == ((len(starts) - 1) * OPERAND, starts[-1])
        if not (in_turn and width > 0 and width % item == 0 and tuple(inner) == dense):
            return None
        starts.extend(range(starts[-1] + width, starts[-1] + width * count + 1, width))
    if row_bytes >= (len(starts) - 1) * 4 * LONG_RUN:
        return None
    table = constant_at(starts.buffer_info()[0])
    return pieces(len(starts) - 1, rows, row_bytes, table)._replace(memory=starts)
