"""Any short repeating pattern of bytes: RGB, stereo, steps, flips, narrow joins."""

from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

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


def shuffle(k: Function, call: Value, *, permute: Permute, terms: int, together: int) -> None:
    """Build each vector of a `Pattern` from `terms` windows of the source.

    The indices are data, so one kernel serves every pattern with as many terms. One sweep of the
    rows builds `together` vectors, whose streams must then all have the same step.
    """
    frame = Frame(k, call)
    pattern = Record(PatternRecord, frame.move.details)
    period, cell = pattern.period, frame.move.item
    entry_bytes = WORD_BYTES + terms * term_bytes(permute)
    first = pattern.address + size_of(PatternRecord)
    whole, last = frame.count - frame.count % period, frame.count - period

    def periods() -> Iterator[Value]:
        # Unlike `Function.cover`, this leaves the hot loop with addresses that only step.
        yield from k.range(0, whole, period)
        with k.when(whole < frame.count):
            yield last

    for sweep in k.range(first, first + pattern.vector_count * entry_bytes, together * entry_bytes):
        entries = [sweep + number * entry_bytes for number in range(together)]
        places = [k.load(entry) for entry in entries]
        vectors = [[_term(frame, permute, entry, i) for i in range(terms)] for entry in entries]
        if together > 1:
            step = vectors[0][0].step
            vectors = [[term._replace(step=step) for term in each] for each in vectors]
        for row in frame.rows():
            source, destination = frame.source(row), frame.destination(row)
            for cells in periods():
                for place, each in zip(places, vectors, strict=True):
                    windows = [
                        k.load(source + start + cells * step, index.type)
                        for start, step, index in each
                    ]
                    result = _gather(k, permute, windows, [term.indices for term in each])
                    k.store(result, destination + place + cells * cell)


class _Term(NamedTuple):
    start: Value
    step: Value
    indices: Value


def _term(frame: Frame, permute: Permute, entry: Value, number: int) -> _Term:
    words = Words(entry + WORD_BYTES + number * term_bytes(permute))
    start, step = stream_start(frame.block, words[0], frame.origin)
    lanes = vector(integer(permute.lane), permute.width // permute.lane)
    return _Term(start + words[1], step, frame.k.load(words.after(2).address, lanes))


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
