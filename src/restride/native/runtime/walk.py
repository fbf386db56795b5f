"""Run a range of a move's blocks.

Memory is fastest when reads and writes flow together in long spans, as in a plain copy. So three
things advance in small turns: the next block is prefetched, one strip of this block is rearranged
into a staging buffer, and the strip before it drains to the destination.
"""

from restride.moves.moves import LINE
from restride.native.codegen.compiler import compiled
from restride.native.codegen.ir import WORD, Function, Record, Value, Words, size_of, swap
from restride.native.records import BlockRecord, CallRecord, MoveRecord
from restride.native.runtime.blocks import place_block
from restride.native.runtime.spans import clear, prefetch_some, queue_rows, queue_sources

EVERYTHING = 1 << 62


def scratch_bytes(move: MoveRecord) -> int:
    """All that `walk` takes. Its tables are three for each of two blocks, and the staged rows."""
    pairs = 2 * (move.queue_bytes + move.staging_bytes)
    return 7 * move.table_bytes + pairs + move.prefetch_bytes + move.kernel_bytes


def walk(
    k: Function,
    address: Value,
    operands: Value,
    bindings: Value,
    scratch: Value,
    first: Value,
    stop: Value,
) -> None:
    move = Record(MoveRecord, address)
    free = k.variable(scratch)

    def take(size: Value) -> Value:
        start = free.value
        free.value += size
        return start

    def new_block() -> Value:
        block = Record(BlockRecord, k.stack(size_of(BlockRecord)))
        block.move, block.operands = address, Words(operands).after(move.source_operand).address
        block.bindings = bindings
        block.along_key = block.across_key = -1
        for table in "along_offsets", "source_rows", "destination_rows":
            setattr(block, table, take(move.table_bytes))
        return block.address

    staging, spare_staging = (k.variable(take(move.staging_bytes)) for _ in range(2))
    filling, draining = (k.variable(take(move.queue_bytes)) for _ in range(2))
    current, following = (k.variable(new_block()) for _ in range(2))
    ahead = take(move.prefetch_bytes)
    staging_rows = Words(take(move.table_bytes))
    kernel, drain = move.kernel, move.drain
    clear(draining.value)
    with k.when(move.pitch > 0):
        for row in k.range(0, move.strip):
            staging_rows[row] = row * move.pitch
    call = Record(CallRecord, k.stack(size_of(CallRecord)))
    call.scratch = take(move.kernel_bytes)

    def run_strip(block: Record, row: Value, prefetch_quota: Value) -> None:
        end = k.minimum(row + move.strip, block.across_count)
        top = k.minimum(row, block.across_count - move.least_across)
        edges = block.destination | block.along_count * move.destination_step
        direct = (move.direct != 0) & (edges & (LINE - 1) == 0)
        staged = (drain != 0) & ~direct
        call.streaming = direct.convert("zext", WORD)
        base = k.select(staged, staging.value, block.destination)
        rows = k.select(staged, staging_rows.after(-top).address, block.destination_rows)
        step = k.select(staged, move.item, move.destination_step)
        call.block, call.destination_rows, call.destination_step = block.address, rows, step
        call.across_begin, call.across_end = top, end
        with k.when(staged):
            in_place = block.source + block.along_begin * move.item
            # Without a kernel, the drain reads the source itself.
            origin = k.select(kernel == 0, in_place, base)
            offsets = k.select(kernel == 0, block.source_rows, rows)
            k.call(compiled(queue_rows), filling.value, block.address, row, end, origin, offsets)

        for column in k.range(0, block.along_count, move.piece):
            prefetch_some(k, ahead, prefetch_quota)
            with k.when(staged):
                k.call(drain, draining.value, move.drain_quota, bindings)
            with k.when(kernel != 0):
                begin = k.minimum(column, block.along_count - move.least_along)
                call.along_begin, call.destination = begin, base + begin * step
                call.along_end = k.minimum(column + move.piece, block.along_count)
                k.call(kernel, call.address)

        with k.when(staged):
            k.call(drain, draining.value, EVERYTHING, bindings)
            swap(filling, draining)
            swap(staging, spare_staging)

    k.call(compiled(place_block), current.value, operands, first)
    for number in k.range(first, stop):
        block = Record(BlockRecord, current.value)
        quota = k.variable(0)
        clear(ahead)
        with k.when(number + 1 < stop):
            k.call(compiled(place_block), following.value, operands, number + 1)
            with k.when(move.prefetches != 0):
                size = k.call(compiled(queue_sources), ahead, following.value)
                strips = (block.across_count - 1) // move.strip + 1
                turns = strips * ((block.along_count - 1) // move.piece + 1)
                quota.value = (size // turns + (LINE - 1)) & -LINE
        for row in k.range(0, block.across_count, move.strip):
            run_strip(block, row, quota.value)
        swap(current, following)
    with k.when(drain != 0):
        k.call(drain, draining.value, EVERYTHING, bindings)
