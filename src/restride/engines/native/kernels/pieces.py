"""Joins of dense operands whose widths differ, with no planning for each operand."""

from functools import partial

from restride.engines.moves import LINE
from restride.engines.native.ir import Function, Value, Words
from restride.engines.native.kernels.frame import Frame, by_grain, copy_covering, stream_start

PREFETCH_DISTANCE = 256


def pieces(k: Function, call: Value) -> None:
    """Join the rows of operands seen as matrices of bytes.

    The move's one stream lists where each starts in a row of the result.
    """
    frame = Frame(k, call)
    operands, count = Words(frame.block.operands), frame.move.details
    starts = Words(operands[0] + stream_start(frame.block, k.constant(0), k.constant(0))[0])
    begin, end = frame.origin, frame.origin + frame.count
    first_operand = operands[0]

    def copy_rows(matrix: Value, width: Value, column: Value, size: Value, grain: int) -> None:
        for row in frame.rows():
            source = matrix + (frame.source(row) - first_operand) * width
            if grain < LINE:
                # There may be more operands than the processor can follow by itself.
                k.prefetch(source + PREFETCH_DISTANCE)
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
