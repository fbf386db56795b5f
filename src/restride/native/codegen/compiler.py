"""Turn generator functions into machine code, each once."""

import ctypes
import inspect
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import llvmlite.binding as llvm

from restride.native.codegen.ir import Function
from restride.native.codegen.targets import Target, target_for
from restride.threads import NO_FORK

Generator = Callable[..., None]
"""Takes the `Function` to build, its run-time arguments, and then, as keywords, what to
specialise it for. The keywords come from small fixed sets, which bounds the code compiled."""

_addresses: dict[Hashable, int] = {}
LISTENERS: set[Callable[..., None]] = set()
"""Each is told the arguments of every compilation."""

_share: ContextVar[float | None] = ContextVar("restride_share", default=None)
_forgone: defaultdict[Hashable, float] = defaultdict(float)
"""For each function, the sum of the shares of the blocks that have asked for it."""


class _NotWorthItError(Exception):
    pass


@contextmanager
def if_worth_compiling(share: float) -> Iterator[None]:
    """End the block early if it needs new code, until the shares of such blocks add up to 1."""
    token = _share.set(share)
    try:
        with suppress(_NotWorthItError):
            yield
    finally:
        _share.reset(token)


def compiled(generator: Generator, target: Target | None = None, /, **choices: Hashable) -> int:
    """The address of the generated function. It stays valid until the process ends."""
    key = generator, target, *choices.items()
    if key not in _addresses:
        if (share := _share.get()) is not None:
            _forgone[key] += share
            if _forgone[key] < 1:
                raise _NotWorthItError
        with NO_FORK:
            if key not in _addresses:
                _addresses[key] = _load(generator, target or target_for("host"), choices)
                for listener in LISTENERS:
                    listener(generator, target, choices)
    return _addresses[key]


def optimised_module(generator: Generator, target: Target, choices: dict[str, Hashable]) -> Any:
    parameters = inspect.signature(generator).parameters.values()
    arity = sum(parameter.kind is not parameter.KEYWORD_ONLY for parameter in parameters) - 1
    function = Function(generator.__name__, arity, target)
    generator(function, *function.arguments, **choices)
    module = llvm.parse_assembly(function.finish())
    module.triple = target.triple
    if not function.optimises:
        return module
    # The generators spell out their own vectors and unrolling, so the full pipeline would add
    # nothing but start-up time.
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    # A builder keeps the callbacks of every run, so it must not be used again.
    options = llvm.create_pipeline_tuning_options()
    passes.run(module, llvm.create_pass_builder(_shared_machine(target), options))
    return module


def target_machine(target: Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = [*(f"+{name}" for name in target.features), *(f"-{name}" for name in target.absent)]
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=",".join(features), opt=2, jit=True
    )


@cache
def _shared_machine(target: Target) -> Any:
    """An engine takes ownership of its machine, so the passes need another."""
    return target_machine(target)


@cache
def _engine(target: Target) -> Any:
    llvm.check_jit_execution()
    empty = llvm.parse_assembly("")
    empty.triple = target.triple
    return immortal(llvm.create_mcjit_compiler(empty, target_machine(target)))


def _load(generator: Generator, target: Target, choices: dict[str, Hashable]) -> int:
    module = optimised_module(generator, target, choices)
    engine = _engine(target)
    name = f"restride_{generator.__name__}_{len(_addresses)}"
    module.get_function(generator.__name__).name = name
    engine.add_module(module)
    engine.finalize_object()
    address: int = engine.get_function_address(name)
    return address


def immortal(value: Any) -> Any:
    """Keep `value` through interpreter exit, when other threads may still be using it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value
