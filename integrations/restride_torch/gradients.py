"""Reverse-mode derivatives of any plan, by running its adjoint."""

from collections.abc import Callable
from itertools import starmap
from typing import Any

import torch
from torch import Tensor

from restride.adapters.base import DEFAULTS
from restride.adapters.registry import adapter_for
from restride.plans.encodings import Encoding
from restride.plans.operands import Operands
from restride.plans.plan import Plan, Planned
from restride.plans.steps import Cast, Step
from restride_torch.planning import Tensors


class Adjoint(Planned):
    """Autograd has checked the gradients' shapes. Doing so again would constrain symbolic ones."""

    @classmethod
    def of(cls, plan: Plan) -> "Adjoint":
        steps = starmap(_without_casts_to_integers, plan.adjoint.steps_with_inputs())
        return cls(Plan(plan.outputs, tuple(steps)))

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        return self.finished.steps


def _without_casts_to_integers(step: Step, inputs: Operands) -> Step:
    """Gradients of integers are dropped, and the kernels lack the casts that would make them."""
    if not isinstance(step, Cast):
        return step
    pairs = zip(inputs, step.dtypes, strict=True)
    return Cast(tuple(group.dtype if dtype.kind in "biu" else dtype for group, dtype in pairs))


def needs_gradients(tensors: Tensors) -> bool:
    for x in tensors:
        if x.requires_grad:
            return torch.is_grad_enabled()
    return False


def check_differentiable(plan: Plan, tensors: Tensors) -> None:
    for step in plan.steps:
        if isinstance(step, Encoding) and needs_gradients(tensors):
            step.tangent()


def recorded(forward: Callable[[], Tensors], adjoint: Adjoint, tensors: Tensors) -> Tensors:
    """The results of `forward()`, which autograd takes for a linear function of `tensors`."""
    results: Tensors = Restride.apply(forward, adjoint, *tensors)  # type: ignore[no-untyped-call]
    return results


class Restride(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Callable[[], Tensors], adjoint: Adjoint, *_: Tensor) -> Tensors:
        ctx.adjoint = adjoint
        return forward()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        # Starting from the top keeps the backward pass differentiable and traceable.
        results = adapter_for(Tensor).apply(ctx.adjoint, gradients, DEFAULTS)
        pairs = zip((None, None, *results), ctx.needs_input_grad, strict=True)
        return tuple([result if needed else None for result, needed in pairs])
