"""Bind a plan to the way its operands lie in memory, on the best engine that can run it."""

import warnings
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np

from restride.engines.fold import NeedsTemporaryError, fold
from restride.engines.moves import Memory, Move, Strided
from restride.engines.passes import Host, Pass
from restride.engines.portable.blocks import Blocks
from restride.forking import import_late
from restride.plans.plan import Plan
from restride.settings import Settings


@cache
def native_engine() -> ModuleType | None:
    """The package `restride.engines.native`, or None where machine code cannot be generated."""
    try:
        engine = import_late("restride.engines.native")
        engine.start()
    except (ImportError, OSError, RuntimeError) as error:
        message = f"restride cannot generate machine code, and will be slower: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return None
    return engine


def bind(plan: Plan, sources: Memory, destinations: Memory, settings: Settings) -> Pass:
    """The operands' dtypes must be plain bytes."""
    try:
        moves = fold(plan, sources, destinations)
    except NeedsTemporaryError as error:
        head, tail = plan.cut(error.position)
        between = tuple(map(Strided.dense, head.outputs))
        passes = bind(head, sources, between, settings), bind(tail, between, destinations, settings)
        return _ThroughTemporary(*passes, between)
    return pass_for(moves, _count(sources), _count(destinations), settings)


def pass_for(moves: list[Move], sources: int, destinations: int, settings: Settings) -> Pass:
    engine = None if settings.engine == "array_api" else native_engine()
    if engine is not None:
        program: Pass | None = engine.program_for(moves, sources, destinations, settings.isa)
        if program is not None:
            return program
    return Blocks(moves)


def _count(memory: Memory) -> int:
    return sum([run.repeat for run in memory])


class _ThroughTemporary(Pass):
    def __init__(self, first: Pass, second: Pass, between: Memory) -> None:
        self.first, self.second, self.between = first, second, between

    def run(self, sources: tuple[Any, ...], destinations: tuple[Any, ...], host: Host) -> None:
        temporaries = tuple(
            np.empty(run.dims, run.dtype) for run in self.between for _ in range(run.repeat)
        )
        self.first.run(sources, temporaries, host)
        self.second.run(temporaries, destinations, host)

    def explain(self, host: Host) -> list[str]:
        size = sum(run.nbytes for run in self.between)
        return [*self.first.explain(host), f"a temporary of {size:,} bytes", *self.second.explain(host)]
