"""What every rearranging kernel shares: its arguments, and copies of any size."""

from collections.abc import Callable, Iterator

from restride.moves.moves import LINE
from restride.native.codegen.ir import BYTE, Function, Record, Value, Words, size_of, vector
from restride.native.records import BlockRecord, CallRecord, MoveRecord, StrandRecord


class Frame:
    """A kernel's view of its call. It loads the fields once, ahead of the loops."""

    def __init__(self, k: Function, address: Value) -> None:
        self.k = k
        self.call = call = Record(CallRecord, address)
        self.block = block = Record(BlockRecord, call.block)
        self.move = Record(MoveRecord, block.move)
        self.first_row, self.end_row = call.across_begin, call.across_end
        self.count = call.along_end - call.along_begin
        self.origin = block.along_begin + call.along_begin
        """The index of the first item along the whole move."""
        self.along_offsets = Words(block.along_offsets).after(call.along_begin)
        self._source, self._source_rows = block.source, Words(block.source_rows)
        self._destination, self._destination_rows = call.destination, Words(call.destination_rows)

    def rows(self) -> Iterator[Value]:
        return self.k.range(self.first_row, self.end_row)

    def source(self, row: Value) -> Value:
        return self._source + self._source_rows[row]

    def destination(self, row: Value) -> Value:
        """Where the call's first item of this row goes."""
        return self._destination + self._destination_rows[row]


def strand_start(block: Record, index: Value, origin: Value) -> tuple[Value, Value]:
    """How far item `origin` of a strand lies from its row's source, and the strand's step."""
    move = Record(MoveRecord, block.move)
    strand = Record(StrandRecord, move.address + move.strands + index * size_of(StrandRecord))
    operands, step = Words(block.operands), strand.step
    return operands[strand.operand] - operands[0] + strand.offset + origin * step, step


def copy_bytes(k: Function, source: Value, destination: Value, size: int) -> None:
    k.store(k.load(source, vector(BYTE, size)), destination)


def copy_covering(k: Function, source: Value, destination: Value, size: Value, grain: int) -> None:
    """Copy from `grain` to `2 * grain` bytes, or any more if the grain is a line."""
    if grain == LINE:
        # A store that straddles two lines costs double, so only the first and last may.
        copy_bytes(k, source, destination, LINE)
        next_line = (destination + LINE) & -LINE
        for offset in k.range(next_line - destination, size - LINE, LINE):
            copy_bytes(k, source + offset, destination + offset, LINE)
    else:
        copy_bytes(k, source, destination, grain)
    copy_bytes(k, source + size - grain, destination + size - grain, grain)


def by_grain(k: Function, size: Value, emit: Callable[[int], None], largest: int = LINE) -> None:
    """Branch on the largest power of two within `size`, which is at least 1."""
    if largest == 1:
        emit(1)
        return
    with k.either(size >= largest) as (fits, smaller):
        with fits:
            emit(largest)
        with smaller:
            by_grain(k, size, emit, largest // 2)
