"""Any short repeating pattern of bytes: RGB, stereo, steps, flips, narrow joins."""

from collections.abc import Iterator
from functools import reduce
from operator import or_

from restride.engines.native.ir import (
    WORD_BYTES,
    Function,
    Record,
    Value,
    Words,
    integer,
    size_of,
    vector,
)
from restride.engines.native.kernels.frame import Frame, stream_start
from restride.engines.native.strategies.patterns import PatternRecord, term_bytes
from restride.engines.native.targets import Permute


def shuffle(k: Function, call: Value, *, permute: Permute, terms: int) -> None:
    """Build each vector of a `Pattern` from `terms` windows of the source.

    The indices are data, so one kernel serves every pattern with as many terms.
    """
    frame = Frame(k, call)
    pattern = Record(PatternRecord, frame.move.details)
    period, cell = pattern.period, frame.move.item
    lanes = vector(integer(permute.lane), permute.width // permute.lane)
    entry_bytes = WORD_BYTES + terms * term_bytes(permute)
    entries = pattern.address + size_of(PatternRecord)
    whole, last = frame.count - frame.count % period, frame.count - period

    def periods() -> Iterator[Value]:
        # Unlike `Function.cover`, this leaves the hot loop with addresses that only step.
        yield from k.range(0, whole, period)
        with k.when(whole < frame.count):
            yield last

    for entry in k.range(entries, entries + pattern.vector_count * entry_bytes, entry_bytes):
        place, starts, steps, indices = k.load(entry), [], [], []
        for number in range(terms):
            term = Words(entry + WORD_BYTES + number * term_bytes(permute))
            start, step = stream_start(frame.block, term[0], frame.origin)
            starts.append(start + term[1])
            steps.append(step)
            indices.append(k.load(term.address + 2 * WORD_BYTES, lanes))

        for row in frame.rows():
            source, destination = frame.source(row), frame.destination(row) + place
            sources = [source + start for start in starts]
            for cells in periods():
                windows = [
                    k.load(at + cells * step, lanes)
                    for at, step in zip(sources, steps, strict=True)
                ]
                k.store(_gather(k, permute, windows, indices), destination + cells * cell)


def _gather(k: Function, permute: Permute, windows: list[Value], indices: list[Value]) -> Value:
    """Each lane comes from the one window whose index for it is not negative."""
    picks = [
        k.call(permute.intrinsic, window, index, returns=window.type)
        for window, index in zip(windows, indices, strict=True)
    ]
    if permute.zeroes:
        return reduce(or_, picks)
    result = picks[0]
    for pick, index in zip(picks[1:], indices[1:], strict=True):
        result = k.select(index < 0, result, pick)
    return result
