"""The last leg of most moves: contiguous spans, cast and stored a line at a time."""

from restride.moves.moves import LINE
from restride.native.codegen.conversions import Conversion, load_converted
from restride.native.codegen.ir import Function, Record, Value, size_of
from restride.native.records import QueueRecord, SpanRecord
from restride.native.runtime.factors import Factors
from restride.native.runtime.frame import by_grain


def drain(
    k: Function,
    spans: Value,
    quota: Value,
    bindings: Value,
    *,
    conversion: Conversion,
    streaming: bool,
) -> None:
    """Store about `quota` bytes from the front of a queue of spans."""
    old, new = conversion.source.size, conversion.destination.size
    lanes = LINE // new
    queue = Record(QueueRecord, spans)
    head, tail, left = k.variable(queue.head), queue.tail, k.variable(quota)

    for _ in k.while_(lambda: (head.value < tail) & (left.value > 0)):
        span = Record(SpanRecord, head.value)
        source, destination, size = span.source, span.destination, span.size
        factors = None
        if conversion.working:
            factors = Factors(k, bindings, destination, conversion, lanes)
            size = k.minimum(size, factors.reach)
        phase = destination & (LINE - 1)
        done = k.variable(0)
        has_lines = (phase == 0) & (size >= LINE)
        if factors:
            has_lines &= ~factors.is_short
        with k.either(has_lines) as (whole_lines, partial_line):
            with whole_lines:
                done.value = k.minimum(size, left.value + (LINE - 1)) & -LINE
                for vectors in factors.readers() if factors else [lambda: None]:
                    reading = k.variable(source)
                    for address in k.range(destination, destination + done.value, LINE):
                        line = load_converted(k, reading.value, lanes, conversion, vectors())
                        (k.stream if streaming else k.store)(line, address)
                        reading.value += lanes * old
            with partial_line:
                few = k.minimum(size, -(phase & -new) + LINE)
                if factors:
                    first = k.select(factors.is_short, size, few)
                    end = k.select(factors.is_short, k.minimum(span.size, left.value), 0)
                    done.value = _store_runs(k, span, first, end, conversion, factors)
                else:
                    done.value = few
                    _store_few(k, source, destination, few // new, conversion, None)
        left.value -= done.value
        span.source = source + done.value // new * old
        span.destination = destination + done.value
        span.size -= done.value
        head.value += k.select(span.size == 0, size_of(SpanRecord), 0)
    queue.head = head.value


def _store_runs(
    k: Function, span: Record, first: Value, end: Value, conversion: Conversion, factors: Factors
) -> Value:
    """Store the `first` bytes of a span, and then run after run up to `end`. Return how many."""
    old, new = conversion.source.size, conversion.destination.size
    source, destination, size = span.source, span.destination, span.size
    done, run = k.variable(0), k.variable(first)
    for _ in k.while_(lambda: (done.value == 0) | (done.value < end)):
        start = source + done.value // new * old
        _store_few(k, start, destination + done.value, run.value // new, conversion, factors)
        done.value += run.value
        run.value = k.minimum(factors.run, size - done.value)
        factors.next_run()
    return done.value


def _store_few(
    k: Function,
    source: Value,
    destination: Value,
    count: Value,
    conversion: Conversion,
    factors: Factors | None,
) -> None:
    """Up to a line of scalars, or a short run of one scale, as vectors that overlap."""
    old, new = conversion.source.size, conversion.destination.size
    widest = LINE // new // (1 if factors else 2)

    def both_ends(grain: int) -> None:
        for first in k.cover(count, grain) if factors and grain == widest else (0, count - grain):
            vectors = factors.load(grain, first) if factors else None
            scalars = load_converted(k, source + first * old, grain, conversion, vectors)
            k.store(scalars, destination + first * new)

    by_grain(k, count, both_ends, widest)
