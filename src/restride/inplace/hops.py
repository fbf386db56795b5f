"""Run a shuffle so that it either completes or leaves the original bytes.

A hop never harms its source, and its destination holds nothing of value. So a hop that was cut
short can be ignored, and the ones before it can be taken back by copying them the other way.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restride.adapters.allocation import empty_bytes
from restride.engines.binding import pass_for
from restride.engines.moves import Loop, Move
from restride.engines.passes import Host, Pass
from restride.inplace.spans import Spans
from restride.settings import Settings
from restride.threads import Team

SCRATCH = 1 << 62
"""Places are offsets into the array, or this plus an offset into the scratch."""

Cargo = tuple[Move, ...] | Spans


class Hop(NamedTuple):
    cargo: Cargo
    source: int
    destination: int

    def backwards(self) -> "Hop":
        cargo = self.cargo
        cargo = cargo.backwards() if isinstance(cargo, Spans) else tuple(map(_backwards, cargo))
        return Hop(cargo, self.destination, self.source)


class Shuffle:
    """Hops with their kernels compiled, so that running them needs nothing but the scratch."""

    def __init__(self, hops: Sequence[Hop], scratch_bytes: int, settings: Settings) -> None:
        self.hops, self.scratch_bytes = hops, scratch_bytes
        self._passes = [_pass_for(hop.cargo, settings) for hop in hops]

    def run(self, address: int, host: Host) -> None:
        memory = _Memory(address, empty_bytes(self.scratch_bytes))
        done: list[Hop] = []
        undoing = Team(partial(memory.take_back, done))
        try:
            for hop, carrier in zip(self.hops, self._passes, strict=True):
                memory.carry(hop, carrier, host)
                done.append(hop)
        except BaseException:
            # Signal handlers run on entering a Python function, so none may be called first.
            try:
                list(undoing.steps)
            except RuntimeError:
                undoing.finish()
            raise


class _Memory:
    def __init__(self, address: int, scratch: NDArray[np.uint8]) -> None:
        self._scratch = scratch
        self._origins = address, scratch.ctypes.data - SCRATCH

    def carry(self, hop: Hop, carrier: Pass, host: Host) -> None:
        source = hop.source + self._origins[hop.source >= SCRATCH]
        destination = hop.destination + self._origins[hop.destination >= SCRATCH]
        carrier.run((source,), (destination,), host)

    def take_back(self, hops: list[Hop]) -> None:
        """Without LLVM, which may be what failed, or whose lock an interrupt may have left held."""
        for hop in map(Hop.backwards, reversed(hops)):
            self.carry(hop, _pass_for(hop.cargo, Settings(engine="array_api")), Host())


def _pass_for(cargo: Cargo, settings: Settings) -> Pass:
    return cargo.bind(settings) if isinstance(cargo, Spans) else _pass_for_moves(cargo, settings)


@lru_cache(maxsize=128)
def _pass_for_moves(moves: tuple[Move, ...], settings: Settings) -> Pass:
    return pass_for(list(moves), 1, 1, settings)


def _backwards(move: Move) -> Move:
    loops = tuple(Loop(loop.extent, loop.destination, loop.source) for loop in move.loops)
    return move._replace(loops=loops, source=move.destination, destination=move.source).simplified()
