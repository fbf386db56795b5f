"""Several moves in a row, on one cell at a time."""

from restride.engines.native.compiler import compiled
from restride.engines.native.ir import WORD_BYTES, Function, Record, Value, Words
from restride.engines.native.kernels.frame import Frame
from restride.engines.native.records import MoveRecord
from restride.engines.native.runtime.walk import walk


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
            k.call(compiled(walk), step.address, operands.address, scratch, 0, step.block_count)
            cursor.value += step.size
