"""Joins of dense operands whose lengths differ, with no planning for each operand.

A table follows the move. It lists where each operand starts, in bytes, if they lie end to end.
"""

import ctypes
from functools import partial

from restride.moves.moves import LINE, Loop
from restride.moves.symbols import smaller
from restride.native import tuning
from restride.native.arrangement import Arrangement, Kernel, Strand
from restride.native.codegen.ir import BYTE, Function, Value, Words, vector
from restride.native.runtime.blocks import sides
from restride.native.runtime.frame import Frame, by_grain, copy_covering

WIDEST_FILL = 16
"""The fill is repeated to this many bytes, so its size must divide them."""
ROW_BITS = 27
"""`padded` finds a row's number in this many bits of its source, and the operand's above them."""


def side_by_side(count: int, rows: int, row_bytes: int) -> Arrangement:
    """Join the rows of `count` matrices."""
    # Each matrix has its own width, so the source's stride across just counts rows.
    across = [Loop(rows, 1, row_bytes)]
    # Finding a thin piece costs more than copying a row of it.
    together = smaller(rows, 16) if row_bytes < count * LINE else 1
    return Arrangement(
        PIECES,
        {},
        source=0,
        destination=0,
        item=1,
        along=[Loop(row_bytes, 0, 1)],
        across=across,
        strands=[Strand(0, 0)],
        least_across=together,
        details=count,
    )


def padded_rows(
    count: int, rows: int, row_bytes: int, fill: bytes, left: bool
) -> Arrangement | None:
    """Stack `count` matrices, filling up each row. None for odd items or huge counts."""
    if WIDEST_FILL % len(fill) or count >= 1 << ROW_BITS or rows >= 1 << ROW_BITS:
        return None
    filler = ctypes.create_string_buffer(fill * ((LINE + WIDEST_FILL) // len(fill)))
    # The source's strides across count rows and operands, in lines so that they seem to share none.
    across = [Loop(rows, LINE, row_bytes), Loop(count, LINE << ROW_BITS, rows * row_bytes)]
    return Arrangement(
        PADDED,
        {"left": left},
        source=0,
        destination=0,
        item=1,
        along=[Loop(row_bytes, 1, 1)],
        across=[loop for loop in across if loop.extent != 1],
        strands=[Strand(0, 0)],
        details=ctypes.addressof(filler),
        memory=filler,
    )


def padded(k: Function, call: Value, *, left: bool) -> None:
    frame = Frame(k, call)
    operands, starts = Words(frame.block.operands), _starts(frame)
    for row in frame.rows():
        place = (frame.source(row) - operands[0]) // LINE
        number = place >> ROW_BITS
        destination = frame.destination(row)
        width = starts[number + 1] - starts[number]
        start = (sides(frame.move)[0].total - width if left else k.constant(0)) - frame.origin
        begin, end = (k.minimum(k.maximum(edge, 0), frame.count) for edge in (start, start + width))
        source = operands[number] + (place & (1 << ROW_BITS) - 1) * width + (begin - start)
        with k.when(begin < end):
            size = end - begin
            by_grain(k, size, partial(copy_covering, k, source, destination + begin, size))
        first, stop = (k.constant(0), begin) if left else (end, frame.count)
        with k.when(first < stop):
            by_grain(k, stop - first, partial(_fill, frame, destination, first, stop))


def _fill(frame: Frame, destination: Value, start: Value, stop: Value, grain: int) -> None:
    k, filler = frame.k, frame.move.details
    for offset in k.cover(stop - start, grain):
        phase = (frame.origin + start + offset) & (WIDEST_FILL - 1)
        k.store(k.load(filler + phase, vector(BYTE, grain)), destination + start + offset)


def _starts(frame: Frame) -> Words:
    return Words(frame.move.address + frame.move.size)


def pieces(k: Function, call: Value) -> None:
    frame = Frame(k, call)
    operands = Words(frame.block.operands)
    count = frame.move.details
    starts = _starts(frame)
    begin, end = frame.origin, frame.origin + frame.count
    first_operand = operands[0]

    def copy_rows(matrix: Value, width: Value, column: Value, size: Value, grain: int) -> None:
        for row in frame.rows():
            source = matrix + (frame.source(row) - first_operand) * width
            if grain < LINE:
                k.prefetch(source + tuning.PIECE_PREFETCH)
            copy_covering(k, source, frame.destination(row) + column, size, grain)

    piece = k.variable(_last_at_or_before(k, starts, count, begin))
    for _ in k.while_(lambda: starts[piece.value] < end):
        start, stop = starts[piece.value], starts[piece.value + 1]
        low = k.maximum(start, begin)
        size = k.minimum(stop, end) - low
        with k.when(size > 0):
            matrix = operands[piece.value] + (low - start)
            by_grain(k, size, partial(copy_rows, matrix, stop - start, low - begin, size))
        piece.value += 1


def _last_at_or_before(k: Function, starts: Words, count: Value, position: Value) -> Value:
    low, high = k.variable(0), k.variable(count)
    for _ in k.while_(lambda: high.value - low.value > 1):
        middle = (low.value + high.value) >> 1
        before = starts[middle] <= position
        low.value = k.select(before, middle, low.value)
        high.value = k.select(before, high.value, middle)
    return low.value


PIECES = Kernel(pieces, starts_slowly=True)
PADDED = Kernel(padded, starts_slowly=True)
