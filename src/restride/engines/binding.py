"""Bind a plan to the way its operands lie in memory, on the best engine that can run it."""

import warnings
from functools import cache
from itertools import starmap
from types import ModuleType
from typing import Any

import numpy as np

from restride.engines.fold import NeedsTemporaryError, fold
from restride.engines.moves import Memory, Move, Strided
from restride.engines.passes import Host, Pass
from restride.engines.portable.blocks import Blocks
from restride.forking import import_late
from restride.plans.encodings import Encoding, PackBits, UnpackBits, value_bits
from restride.plans.operands import Operands
from restride.plans.plan import Plan
from restride.plans.steps import Step
from restride.settings import Settings


@cache
def native_engine() -> ModuleType | None:
    """The package `restride.engines.native`, or None where machine code cannot be generated."""
    try:
        engine = import_late("restride.engines.native")
        engine.start()
    except RecursionError:
        raise  # The caller's stack is at fault, and a later call will do.
    except (ImportError, OSError, RuntimeError) as error:
        message = f"restride cannot generate machine code, and will be slower: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return None
    return engine


def native_for(settings: Settings) -> ModuleType | None:
    """`native_engine()`, unless the settings forbid generated code."""
    return None if settings.engine == "array_api" else native_engine()


def bind(plan: Plan, sources: Memory, destinations: Memory, settings: Settings) -> Pass | None:
    """None if a step can only be run by the array's library. The dtypes must be plain bytes."""
    if plan.has(Encoding):
        return _bind_encoded(plan, sources, destinations, settings)
    try:
        moves = fold(plan, sources, destinations)
    except NeedsTemporaryError as error:
        return _bind_in_two(plan, error.position, sources, destinations, settings)
    return pass_for(moves, _count(sources), _count(destinations), settings)


def pass_for(moves: list[Move], sources: int, destinations: int, settings: Settings) -> Pass:
    engine = native_for(settings)
    if engine is not None:
        program: Pass | None = engine.program_for(moves, sources, destinations, settings.isa)
        if program is not None:
            return program
    return Blocks(moves)


def _bind_in_two(
    plan: Plan, position: int, sources: Memory, destinations: Memory, settings: Settings
) -> Pass | None:
    head, tail = plan.cut(position)
    between = _dense(head.outputs)
    first = bind(head, sources, between, settings)
    second = bind(tail, between, destinations, settings)
    return first and second and _ThroughTemporary(first, second, between)


def _bind_encoded(
    plan: Plan, sources: Memory, destinations: Memory, settings: Settings
) -> Pass | None:
    engine = native_for(settings)
    if engine is None or not all(starmap(_is_native_step, plan.steps_with_inputs())):
        return None
    if program := _bind_packed(engine, plan, sources, destinations, settings):
        return program
    # Between dense arrays bits can always be packed and unpacked, in a pass of their own.
    position = next(i for i, step in enumerate(plan.steps) if isinstance(step, Encoding))
    if position == 0 and sources == _dense(plan.inputs):
        position = 1
    return _bind_in_two(plan, position, sources, destinations, settings)


def _is_native_step(step: Step, inputs: Operands) -> bool:
    if not isinstance(step, PackBits | UnpackBits):
        return not isinstance(step, Encoding)
    (elements,) = inputs if isinstance(step, PackBits) else step.results(inputs)
    fits = step.bits in (1, 2, 4) and step.bits == value_bits(elements.dtype)
    return fits and elements.nbytes > 0


def _bind_packed(
    engine: ModuleType, plan: Plan, sources: Memory, destinations: Memory, settings: Settings
) -> Pass | None:
    """One pass, folded as if the packed ends of the plan held a byte for each element."""
    first, last = plan.steps[0], plan.steps[-1]
    packing = (
        8 // first.bits if isinstance(first, UnpackBits) else 1,
        8 // last.bits if isinstance(last, PackBits) else 1,
    )
    unpacks, packs = (count > 1 for count in packing)
    if (unpacks and sources != _dense(plan.inputs)) or (
        packs and destinations != _dense(plan.outputs)
    ):
        return None
    loose = plan.cut(1)[1] if unpacks else plan
    loose = loose.cut(len(loose.steps) - 1)[0] if packs else loose
    sources = _dense(loose.inputs) if unpacks else sources
    destinations = _dense(loose.outputs) if packs else destinations
    try:
        moves = fold(loose, sources, destinations)
    except NeedsTemporaryError:
        return None
    program: Pass | None = engine.program_for(moves, 1, 1, settings.isa, packing)
    return program


def _dense(operands: Operands) -> Memory:
    return tuple(map(Strided.dense, operands))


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
        return [
            *self.first.explain(host),
            f"a temporary of {size:,} bytes",
            *self.second.explain(host),
        ]
