"""Run hops so that they either complete or leave the original bytes.

A hop never harms its source, and its destination holds nothing of value. So a hop that was cut
short can be ignored, and the ones before it can be taken back by copying them the other way.
"""

import ctypes
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restride.dispatch.on_views import Runner, runner_for
from restride.memory.allocation import empty
from restride.moves.moves import Loop, Move
from restride.native import engine_for
from restride.plans.encodings import BYTES
from restride.settings import Host, Settings
from restride.threads import Team

SCRATCH = 1 << 62
"""Places are offsets into the array, or this plus an offset into the scratch."""
LONGEST_SPAN = 1 << 20
"""Longer ones are cut, so that threads can share them."""

Spans = NDArray[np.int64]
"""Rows of source offset, destination offset and length. No two ranges overlap."""


def spans_of(spans: Iterable[tuple[int, int, int]]) -> Spans:
    rows = [
        (source + start, destination + start, min(LONGEST_SPAN, length - start))
        for source, destination, length in spans
        for start in range(0, length, LONGEST_SPAN)
    ]
    return np.array(rows, np.int64).reshape(-1, 3)


class Hop(NamedTuple):
    copies: tuple[Move, ...] | Spans
    source: int
    destination: int

    def backwards(self) -> "Hop":
        if isinstance(self.copies, tuple):
            return Hop(tuple(map(_backwards, self.copies)), self.destination, self.source)
        return Hop(self.copies.take([1, 0, 2], axis=1), self.destination, self.source)

    def runner(self, settings: Settings) -> Runner:
        if isinstance(self.copies, tuple):
            return _runner_for(self.copies, settings)
        engine = engine_for(settings)
        return partial(engine.copy_spans if engine else _copy_spans, self.copies)


class Hops:
    """Hops whose kernels are compiled, so that running them needs nothing but the scratch."""

    def __init__(self, hops: Iterable[Hop], scratch_bytes: int, settings: Settings) -> None:
        self._hops = [(hop, hop.runner(settings)) for hop in hops]
        self._scratch_bytes = scratch_bytes

    def run(self, address: int, host: Host) -> None:
        scratch = empty((self._scratch_bytes,), BYTES, self._scratch_bytes)
        origins = address, scratch.ctypes.data - SCRATCH
        done: list[Hop] = []
        undoing = Team(partial(_take_back, done, origins))
        try:
            for hop, runner in self._hops:
                runner(_addresses(hop, origins), host)
                done.append(hop)
        except BaseException:
            # Signal handlers run on entering a Python function, so none may be called first.
            try:
                list(undoing.steps)
            except RuntimeError:
                undoing.finish()
            raise


def _addresses(hop: Hop, origins: Sequence[int]) -> tuple[int, ...]:
    return tuple([place + origins[place >= SCRATCH] for place in (hop.source, hop.destination)])


def _take_back(hops: list[Hop], origins: Sequence[int]) -> None:
    """Without LLVM, which may be what failed, or whose lock an interrupt may have left held."""
    for hop in map(Hop.backwards, reversed(hops)):
        hop.runner(Settings(engine="array_api"))(_addresses(hop, origins), Host())


@lru_cache(maxsize=128)
def _runner_for(moves: tuple[Move, ...], settings: Settings) -> Runner:
    return runner_for(list(moves), 1, settings)


def _copy_spans(spans: Spans, addresses: tuple[Any, ...], _host: Host) -> None:
    source_origin, destination_origin = addresses
    for source, destination, length in spans.tolist():
        ctypes.memmove(destination_origin + destination, source_origin + source, length)


def _backwards(move: Move) -> Move:
    loops = tuple(Loop(loop.extent, loop.destination, loop.source) for loop in move.loops)
    return move._replace(loops=loops, source=move.destination, destination=move.source).simplified()
