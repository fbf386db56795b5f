"""Rows that several moves share, as in a roll or a pad, written whole and in order.

One move after another would each visit a part of every row, which no prefetcher follows.
"""

import ctypes
from collections.abc import Sequence
from functools import partial, reduce
from itertools import chain
from operator import attrgetter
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
    """Masks the row's address before it is added to `source`: all ones, or zero for a fill."""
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
    rows, span = rows_and_span(first)
    other_rows, _ = rows_and_span(second)
    end = first.destination + iterations(span) * first.operation.destination.itemsize
    return (
        bool(rows)
        and end == second.destination
        and _same(rows, other_rows, "extent", "destination")
    )


def _same(loops: Sequence[Loop], others: Sequence[Loop], *fields: str) -> bool:
    key = attrgetter(*fields)
    return len(loops) == len(others) and list(map(key, loops)) == list(map(key, others))


def stitched(moves: Sequence[Move]) -> Arrangement | None:
    """For one such group. None where its moves do better apart."""
    first = shared_copy(moves)
    if first is None:
        return None
    origin = reduce(smaller, [move.source for move in moves if move.operation.kind != "fill"])
    rows, _ = rows_and_span(first)
    stitches, fillers = [], []
    row_bytes = 0
    for move in moves:
        own_rows, span = rows_and_span(move)
        size = move.operation.source.itemsize
        span_bytes = iterations(span) * size
        row_bytes += span_bytes
        if move.operation.kind == "fill":
            if span_bytes > tuning.LONG_ROW:
                return None
            long_row = move.operation.constant * (tuning.LONG_ROW // size)
            fillers.append(ctypes.create_string_buffer(long_row))
            address = ctypes.addressof(fillers[-1])
            stitches.append(StitchRecord(address, row_mask=0, items=1, size=span_bytes, step=0))
            continue
        if span and span[-1].source == size:
            # Contiguous items are one wide item.
            size = span[-1].extent * size
            span = span[:-1]
        items, step, _ = span[0] if span else (1, 0, 0)
        is_quick = items <= tuning.STITCHED_ITEMS or size >= tuning.STITCHED_WIDE_ITEM
        if len(span) > 1 or not is_quick or not _same(rows, own_rows, "source"):
            return None
        offset = move.source - origin
        stitches.append(StitchRecord(offset, row_mask=-1, items=items, size=size, step=step))
    if row_bytes > tuning.LINEAR_BLOCK:
        return None
    old, new = first.operation.source.itemsize, first.operation.destination.itemsize
    return Arrangement(
        STITCH,
        {},
        source=origin,
        destination=moves[0].destination,
        item=row_bytes,
        along=[Loop(1, row_bytes, row_bytes // old * new)],
        across=rows[::-1],
        strands=[Strand(0, row_bytes)],
        memory=fillers,
        words=list(chain(*stitches)),
    )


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
        lead = tuning.STITCH_AHEAD
        for line in k.range(lead, lead + band * frame.move.item, LINE):
            k.prefetch(frame.source(top) + line)
            k.prefetch(frame.destination(top) + line, write=True)
        for address in k.range(first, end, size_of(StitchRecord)):
            part = Record(StitchRecord, address)
            by_grain(k, part.size, partial(copy_part, part, top, column.value))
            column.value += part.items * part.size


STITCH = Kernel(stitch, starts_slowly=True)
