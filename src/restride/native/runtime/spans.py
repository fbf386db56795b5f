"""Queues of spans: what to store from the last strip, and what to prefetch for the next block."""

from collections.abc import Iterator

from restride.moves.moves import LINE
from restride.native.codegen.ir import Function, Number, Record, Value, Words, size_of
from restride.native.records import BlockRecord, MoveRecord, QueueRecord, SpanRecord
from restride.native.runtime.blocks import sides
from restride.native.runtime.frame import strand_start

SPAN = size_of(SpanRecord)


def clear(queue: Value) -> None:
    record = Record(QueueRecord, queue)
    record.head = record.tail = queue + size_of(QueueRecord)


def queue_rows(
    k: Function, spans: Value, address: Value, begin: Value, end: Value, base: Value, rows: Value
) -> None:
    """Queue rows of a block for the drain, which will read row b at `base + rows[b]`."""
    block = Record(BlockRecord, address)
    move = Record(MoveRecord, block.move)
    source_unit, unit_shift = move.source_unit, move.destination_unit_shift
    destination, destination_rows = block.destination, Words(block.destination_rows)
    row_bytes = (block.along_count - block.overlap) * move.destination_step

    # Where blocks overlap, a line belongs to the block in which it starts.
    to_line = (-k.constant(1) << unit_shift) & (LINE - 1)
    front_mask = k.select((move.overlap > 0) & (block.along_begin > 0), to_line, 0)
    back_mask = k.select(block.overlap > 0, to_line, 0)

    first = spans + size_of(QueueRecord)
    tail, source_end, destination_end = k.variable(first), k.variable(0), k.variable(0)
    for row, count in _spans(k, sides(move)[1], block.across_begin, begin, end):
        start, size = destination + destination_rows[row], count * row_bytes
        front, back = -start & front_mask, -(start + size) & back_mask
        source = base + Words(rows)[row] + (front >> unit_shift) * source_unit
        length = size + back - front
        goes_on = (source == source_end.value) & (start + front == destination_end.value)
        with k.either(goes_on) as (extend, append):
            with extend:
                Record(SpanRecord, tail.value - SPAN).size += length
            with append:
                span = Record(SpanRecord, tail.value)
                span.source, span.destination, span.size = source, start + front, length
                tail.value += SPAN
        source_end.value = source + (length >> unit_shift) * source_unit
        destination_end.value = start + front + length
    queue = Record(QueueRecord, spans)
    queue.head, queue.tail = first, tail.value

    # Part of a line cannot be streamed, and an ordinary store would stall until the line arrives.
    for entry in k.range(first, tail.value, SPAN):
        span = Record(SpanRecord, entry)
        for edge in span.destination, span.destination + span.size:
            with k.when(edge & (LINE - 1) != 0):
                k.prefetch(edge, write=True)


def queue_sources(k: Function, spans: Value, address: Value) -> None:
    """Queue the source lines of a block for `prefetch_some`, and return their bytes."""
    block = Record(BlockRecord, address)
    move = Record(MoveRecord, block.move)
    first = spans + size_of(QueueRecord)
    tail, last_start, last_end = k.variable(first), k.variable(0), k.variable(0)
    total = k.variable(0)
    item = move.item

    def push(start: Value, step: Value, count: Value) -> None:
        travel = (count - 1) * step
        low = (start + k.minimum(travel, 0)) & -LINE
        high = (start + k.maximum(travel, 0) + item + (LINE - 1)) & -LINE
        with k.when((low < last_start.value) | (low > last_end.value)):
            Record(SpanRecord, tail.value).source = last_start.value = last_end.value = low
            tail.value += SPAN
        high = k.maximum(high, last_end.value)
        Record(SpanRecord, tail.value - SPAN).size = high - last_start.value
        total.value += high - last_end.value
        last_end.value = high

    source, source_rows = block.source, Words(block.source_rows)
    segment = k.minimum(move.segment, block.across_count)
    for strand in k.range(0, move.strand_count):
        start, step = strand_start(block, strand, block.along_begin)
        for row in k.range(0, block.across_count):
            push(source + source_rows[row] + start, step, block.along_count)
    with k.when(move.strand_count == 0):
        offsets = Words(block.along_offsets)
        step = move.across_step
        along, _ = sides(move)
        for row in k.range(0, block.across_count, segment):
            for start, count in _spans(k, along, block.along_begin, 0, block.along_count):
                length = ((count - 1) // along.span_step + 1) * segment
                for column in k.range(start, start + k.minimum(count, along.span_step)):
                    push(source + source_rows[row] + offsets[column], step, length)
    queue = Record(QueueRecord, spans)
    queue.head, queue.tail = first, tail.value
    k.leave(total.value)


def _spans(
    k: Function, side: Record, origin: Value, begin: Number, end: Value
) -> Iterator[tuple[Value, Value]]:
    """The first entry and the length of each of a side's spans, so that short rows go together."""
    span = side.span
    entry, length = k.variable(begin), k.variable(span - (origin + begin) % span)
    for _ in k.while_(lambda: entry.value < end):
        yield entry.value, k.minimum(length.value, end - entry.value)
        entry.value += length.value
        length.value = span


def prefetch_some(k: Function, spans: Value, quota: Value) -> None:
    """Emit code that prefetches `quota` bytes, in whole lines, from the front of a queue."""
    queue = Record(QueueRecord, spans)
    head, tail, left = k.variable(queue.head), queue.tail, k.variable(quota)
    for _ in k.while_(lambda: (head.value < tail) & (left.value > 0)):
        span = Record(SpanRecord, head.value)
        source, size = span.source, span.size
        done = k.minimum(size, left.value)
        for line in k.range(source, source + done, LINE):
            k.prefetch(line)
        span.source, span.size = source + done, size - done
        left.value -= done
        head.value += k.select(done == size, SPAN, 0)
    queue.head = head.value
