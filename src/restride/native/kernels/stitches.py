"""Rows that several moves share, as in a roll or a pad, written whole and in order.

One move after another would each visit a part of every row, which no prefetcher follows.
"""

import ctypes
from collections.abc import Sequence
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

from restride.moves.moves import LINE, Loop, Move, iterations
from restride.moves.symbols import smaller
from restride.native import tuning
from restride.native.arrangement import Arrangement, Kernel, Strand, rows_and_span, shared_copy
from restride.native.codegen.ir import Function, Record, Value, size_of
from restride.native.runtime.frame import Frame, by_grain, copy_covering


class StitchRecord(NamedTuple):
    """One move's part of a row: `items` of `size` bytes, which lie `step` apart in the source."""

    source: int
    row_mask: int
    """What to keep of the row's own source and add to that: all, or for a fill nothing."""
    items: int
    size: int
    step: int


def sharing_rows(moves: Sequence[Move]) -> list[list[Move]]:
    """Group the moves whose spans adjoin in the destination, and repeat alike."""
    groups: list[list[Move]] = []
    for move in sorted(moves, key=lambda move: move.destination):
        if groups and _adjoin(groups[-1][-1], move):
            groups[-1].append(move)
        else:
            groups.append([move])
    return groups


def _adjoin(first: Move, second: Move) -> bool:
    (rows, span), (other_rows, _) = rows_and_span(first), rows_and_span(second)
    end = first.destination + iterations(span) * first.operation.destination.itemsize
    return bool(rows) and end == second.destination and _same(rows, other_rows, slice(0, 3, 2))


def _same(loops: Sequence[Loop], others: Sequence[Loop], fields: slice) -> bool:
    return len(loops) == len(others) and [x[fields] for x in loops] == [x[fields] for x in others]


def stitched(moves: Sequence[Move]) -> Arrangement | None:
    """For one such group. None where its moves do better apart."""
    if (first := shared_copy(moves)) is None:
        return None
    copies, (_, old, new, *_) = [x for x in moves if x.operation.kind != "fill"], first.operation
    origin, (rows, _) = reduce(smaller, [move.source for move in copies]), rows_and_span(copies[0])
    stitches, fillers, row_bytes = [], [], 0
    for move in moves:
        own_rows, span = rows_and_span(move)
        size = move.operation.source.itemsize
        row_bytes += (span_bytes := iterations(span) * size)
        if move.operation.kind == "fill":
            if span_bytes > tuning.LONG_ROW:
                return None
            fillers.append(
                ctypes.create_string_buffer(move.operation.constant * (tuning.LONG_ROW // size))
            )
            stitches.append(StitchRecord(ctypes.addressof(fillers[-1]), 0, 1, span_bytes, 0))
            continue
        if span and span[-1].source == size:
            span, size = span[:-1], span[-1].extent * size
        items, step, _ = span[0] if span else (1, 0, 0)
        is_quick = items <= tuning.STITCHED_ITEMS or size >= 32
        if len(span) > 1 or not is_quick or not _same(rows, own_rows, slice(1, 2)):
            return None
        stitches.append(StitchRecord(move.source - origin, -1, items, size, step))
    if row_bytes > tuning.LINEAR_BLOCK:
        return None
    along, strands = (
        [Loop(1, row_bytes, row_bytes // old.itemsize * new.itemsize)],
        [Strand(0, row_bytes)],
    )
    ends = origin, moves[0].destination
    arranged = Arrangement(STITCH, {}, *ends, row_bytes, along, rows[::-1], strands=strands)
    return arranged._replace(words=[*chain(*stitches)], memory=fillers)


def stitch(k: Function, call: Value) -> None:
    frame = Frame(k, call)
    first, end = (frame.move.address + place for place in (frame.move.steps, frame.move.size))
    band = k.maximum(k.constant(tuning.STITCHED_BAND) // frame.move.item, 1)

    def copy_part(part: Record, top: Value, column: Value, grain: int) -> None:
        start, mask, items, size, step = (getattr(part, name) for name in StitchRecord._fields)
        for row in k.range(top, k.minimum(top + band, frame.end_row)):
            source = k.variable(start + (frame.source(row) & mask))
            place = frame.destination(row) + column
            for destination in k.range(place, place + items * size, size):
                copy_covering(k, source.value, destination, size, grain)
                source.value += step

    for top in k.range(frame.first_row, frame.end_row, band):
        column = k.variable(0)
        for line in k.range(
            tuning.STITCH_AHEAD, tuning.STITCH_AHEAD + band * frame.move.item, LINE
        ):
            k.prefetch(frame.source(top) + line)
            k.prefetch(frame.destination(top) + line, write=True)
        for address in k.range(first, end, size_of(StitchRecord)):
            part = Record(StitchRecord, address)
            by_grain(k, part.size, partial(copy_part, part, top, column.value))
            column.value += part.items * part.size


STITCH = Kernel(stitch, starts_slowly=True)
