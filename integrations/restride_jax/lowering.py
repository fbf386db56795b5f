"""Choose what runs a plan: our kernels, through the FFI or a callback, or XLA's operations."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.interpreters import mlir

from restride import config
from restride.extension import (
    NUMPY,
    Array,
    Operands,
    Plan,
    Planned,
    Settings,
    encodings,
    first_temporary,
    operand_count,
    steps,
    tuning,
)
from restride_jax import ffi, internals
from restride_jax.dtypes import casts_like_xla, is_packed
from restride_jax.operations import Operations, result_types


def lower_to_operations(
    context: mlir.LoweringRuleContext, *operands: Any, plan: Plan, **_: Any
) -> Any:
    rule = mlir.lower_fun(lambda *arrays: Operations(keeps_bits=True).run(plan, arrays))
    return rule(context, *operands)


def lower_for_cpu(
    context: mlir.LoweringRuleContext, *operands: Any, plan: Plan, settings: Settings, **_: Any
) -> Any:
    rule = None
    if wants_kernel(plan, settings) and internals.suits_kernels(context):
        if position := _pass_boundary(plan):
            rule = _in_parts(context.primitive, plan.cut(position), settings)
        elif not _has_xla_cast(plan):
            uses_ffi = settings.engine != "callback" and ffi.register()
            rule = (ffi.lowering if uses_ffi else _callback)(plan, settings)
    return rule(context, *operands) if rule else lower_to_operations(context, *operands, plan=plan)


def wants_kernel(plan: Plan, settings: Settings) -> bool:
    nbytes = sum(group.nbytes for group in plan.outputs)
    dtypes = {group.dtype for group in (*plan.inputs, *plan.outputs)}
    if settings.engine == "array_api" or not nbytes or any(map(is_packed, dtypes)):
        return False
    if settings.engine != "auto":
        return True
    many = max(operand_count(plan.inputs), operand_count(plan.outputs)) >= tuning.JAX_MANY_OPERANDS
    if not many and _has_xla_cast(plan):
        # XLA fuses such a cast with the move, whereas beside a kernel it is a second pass.
        return nbytes >= tuning.JAX_SECOND_PASS_FROM and any(map(_moves_last_axis, plan.steps))
    return _rearranges(plan) and (many or nbytes >= tuning.JAX_KERNEL_FROM)


def _moves_last_axis(step: steps.Step) -> bool:
    return isinstance(step, steps.Permute) and step.axes[-1] != len(step.axes) - 1


def _callback(plan: Plan, settings: Settings) -> Callable[..., Any] | None:
    """The route through Python: it works on XLA's buffers in place, but needs the GIL to start."""
    if not plan.folds:
        return None

    def run(_context: Any, results: Sequence[Any], *operands: Any) -> None:
        sources, destinations = (tuple(map(np.asarray, side)) for side in (operands, results))
        with config(threads=settings.threads, engine="native", isa=settings.isa):
            NUMPY.inner(Planned(plan), sources, destinations)

    return mlir.lower_fun(internals.buffer_callback(run, result_types(plan.outputs)))


def _in_parts(primitive: Any, parts: Sequence[Plan], settings: Settings) -> Callable[..., Any]:
    """Each part is a call of its own, so that XLA allocates whatever lies between two."""

    def run(*arrays: Array) -> Sequence[Array]:
        for part in parts:
            if _rearranges(part):
                arrays = primitive.bind(*arrays, plan=part, settings=settings, weak=False)
            else:
                arrays = tuple(Operations().run(part, arrays))
        return arrays

    return mlir.lower_fun(run)


def _pass_boundary(plan: Plan) -> int | None:
    """A place between two steps that one pass cannot cross."""
    for position, (step, inputs) in enumerate(plan.steps_with_inputs()):
        if isinstance(step, encodings.Encoding) or _is_xla_cast(step, inputs):
            return max(position, 1) if len(plan.steps) > 1 else None
    return first_temporary(plan)


def _rearranges(plan: Plan) -> bool:
    """Whether it does more than cast and reshape, which XLA fuses with other work."""
    return not all(isinstance(step, steps.Cast | steps.Reshape) for step in plan.steps)


def _has_xla_cast(plan: Plan) -> bool:
    return any(_is_xla_cast(step, inputs) for step, inputs in plan.steps_with_inputs())


def _is_xla_cast(step: steps.Step, inputs: Operands) -> bool:
    """Whether it is a cast that the kernels might do differently, and so is left to XLA."""
    sources = (group.dtype for group in inputs)
    return isinstance(step, steps.Cast) and not all(map(casts_like_xla, sources, step.dtypes))
