"""Reverse-mode derivatives of any plan, by running its adjoint."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import torch
from torch import Tensor

from restride.extension import (
    DEFAULTS,
    AxisOrder,
    Concat,
    DType,
    Group,
    Operands,
    Options,
    Plan,
    Planned,
    Relayout,
    Request,
    Stack,
    adapter_for,
    regrouped,
    steps,
)
from restride_torch.dtypes import numpy_dtype
from restride_torch.memory import Tensors, group_of, plan_for
from restride_torch.private import TRACER_TYPES


@dataclass(frozen=True)
class Adjoint(Request):
    """Of `request` on `inputs`, cast to `dtype`.

    Autograd has checked the gradients' shapes. Doing so again would constrain symbolic ones.
    """

    request: Request
    inputs: Operands
    dtype: DType
    has_sizes = True

    def with_sizes(self, change: Callable[[int], int]) -> Request:
        inputs = [Group(tuple(map(change, dims)), dtype, n) for dims, dtype, n in self.inputs]
        return Adjoint(self.request.with_sizes(change), tuple(inputs), self.dtype)

    def plan(self, operands: Operands, *_: Any) -> Plan:
        adjoint = self.request.plan(self.inputs, self.dtype).adjoint
        kept = starmap(_without_casts_to_integers, adjoint.steps_with_inputs())
        return Plan(adjoint.inputs, tuple(kept))

    def steps(self, operands: Operands) -> tuple[Any, ...]:
        return self.plan(operands).steps


def _without_casts_to_integers(step: steps.Step, inputs: Operands) -> steps.Step:
    """Gradients of integers are dropped, and the kernels lack the casts that would make them."""
    if not isinstance(step, steps.Cast):
        return step
    pairs = zip(inputs, step.dtypes, strict=True)
    return steps.Cast(
        tuple(group.dtype if dtype.kind in "biu" else dtype for group, dtype in pairs)
    )


def needs_gradients(tensors: Tensors) -> bool:
    for x in tensors:
        if x.requires_grad:
            return torch.is_grad_enabled()
    return False


def has_adjoint(request: Request, tensors: Tensors, options: Options) -> bool:
    """Gradients of items that were read twice add up, which is left to torch's own operations."""
    is_simple = isinstance(request, AxisOrder | Concat | Stack | Adjoint)
    return is_simple or not plan_for(request, tensors, options).repeats_items


def recorded(
    forward: Callable[[], Tensors], request: Request, tensors: Tensors, options: Options
) -> Tensors:
    """The results of `forward()`, which autograd takes for a linear function of `tensors`."""
    inputs = tuple(map(group_of, tensors))
    if isinstance(request, Relayout | Planned):
        plan = plan_for(request, tensors, options)
        request = Planned(plan)
        inputs = plan.tangent.inputs  # This raises for bytes, which have no tangent.
    elif type(tensors[0]) not in TRACER_TYPES:  # Comparing symbolic sizes would tie them together.
        inputs = regrouped(inputs)
    results: Tensors = Restride.apply(forward, (request, inputs), *tensors)  # type: ignore[no-untyped-call]
    return results


class Restride(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Callable[[], Tensors], call: Any, *_: Tensor) -> Tensors:
        results = forward()
        request, inputs = call
        ctx.adjoint = Adjoint(request, inputs, numpy_dtype(results[0].dtype)) if results else None
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        # Starting from the top keeps the backward pass differentiable and traceable.
        results = adapter_for(Tensor).apply(ctx.adjoint, gradients, DEFAULTS)
        pairs = zip((None, None, *results), ctx.needs_input_grad, strict=True)
        return tuple([result if needed else None for result, needed in pairs])
