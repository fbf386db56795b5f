"""Choose what runs a plan: our kernels, through the FFI or a callback, or XLA's operations."""

from collections.abc import Callable, Sequence
from typing import Any

from jax.interpreters import mlir

from restride.adapters.base import Array
from restride.engines.fold import NeedsTemporaryError, fold
from restride.plans.encodings import Encoding
from restride.plans.operands import Operands, operand_count
from restride.plans.plan import Plan
from restride.plans.steps import Cast, Reshape, Step
from restride.settings import Settings
from restride_jax import callback, ffi
from restride_jax.buffers import buffers_of
from restride_jax.dtypes import casts_like_xla, is_packed
from restride_jax.internals import suits_kernels
from restride_jax.operations import run_operations

KERNEL_FROM = 256 << 10
"""Results of fewer bytes than this are left to XLA, which can fuse them with their neighbours."""
MANY_OPERANDS = 128
"""From this many operands or results a kernel serves at any size: XLA compiles them slowly."""


def lower_to_operations(
    context: mlir.LoweringRuleContext, *operands: Any, plan: Plan, **_: Any
) -> Any:
    return mlir.lower_fun(lambda *arrays: run_operations(plan, arrays, keeps_bits=True))(
        context, *operands
    )


def lower_for_cpu(
    context: mlir.LoweringRuleContext, *operands: Any, plan: Plan, settings: Settings, **_: Any
) -> Any:
    rule = None
    if wants_kernel(plan, settings) and suits_kernels(context):
        if position := _pass_boundary(plan):
            rule = _in_parts(context.primitive, plan.cut(position), settings)
        elif not any(_is_xla_cast(*each) for each in plan.steps_with_inputs()):
            uses_ffi = settings.engine != "callback" and ffi.register()
            rule = (ffi.lowering if uses_ffi else callback.lowering)(plan, settings)
    return rule(context, *operands) if rule else lower_to_operations(context, *operands, plan=plan)


def wants_kernel(plan: Plan, settings: Settings) -> bool:
    nbytes = sum(group.nbytes for group in plan.outputs)
    dtypes = {group.dtype for group in (*plan.inputs, *plan.outputs)}
    if settings.engine == "array_api" or not nbytes or any(map(is_packed, dtypes)):
        return False
    if settings.engine != "auto":
        return True
    many = max(operand_count(plan.inputs), operand_count(plan.outputs)) >= MANY_OPERANDS
    return _rearranges(plan) and (many or nbytes >= KERNEL_FROM)


def _in_parts(primitive: Any, parts: Sequence[Plan], settings: Settings) -> Callable[..., Any]:
    """Each part is a call of its own, so that XLA allocates whatever lies between two."""

    def run(*arrays: Array) -> Sequence[Array]:
        for part in parts:
            if _rearranges(part):
                arrays = primitive.bind(*arrays, plan=part, settings=settings, weak=False)
            else:
                arrays = tuple(run_operations(part, arrays))
        return arrays

    return mlir.lower_fun(run)


def _pass_boundary(plan: Plan) -> int | None:
    """A place between two steps that one pass cannot cross."""
    for position, (step, inputs) in enumerate(plan.steps_with_inputs()):
        if isinstance(step, Encoding) or _is_xla_cast(step, inputs):
            return max(position, 1) if len(plan.steps) > 1 else None
    try:
        fold(plan, *buffers_of(plan))
    except NeedsTemporaryError as error:
        return error.position
    return None


def _rearranges(plan: Plan) -> bool:
    """Otherwise XLA needs no pass of its own for the plan."""
    return not all(isinstance(step, Cast | Reshape) for step in plan.steps)


def _is_xla_cast(step: Step, inputs: Operands) -> bool:
    sources = (group.dtype for group in inputs)
    return isinstance(step, Cast) and not all(map(casts_like_xla, sources, step.dtypes))
