"""The order in which a result's axes lie in memory."""

from typing import get_args

import numpy as np

from restride.adapters.base import Order
from restride.engines.moves import Memory, Strided
from restride.plans.plan import Plan
from restride.plans.steps import Permute, Reshape

_ORDERS = get_args(Order)


def dense_outputs(plan: Plan, first: Strided, order: Order) -> Memory:
    if order == "C":
        return tuple(map(Strided.dense, plan.outputs))
    axes = result_axes(plan, first, order)
    return tuple(
        Strided.dense(group, axes if len(group.dims) == len(axes) else None)
        for group in plan.outputs
    )


def result_axes(plan: Plan, first: Strided, order: Order) -> list[int]:
    """The result's axes from major to minor."""
    check_order(order)
    axes = list(range(len(plan.outputs[0].dims)))
    return _kept_order(plan, first) if order == "K" else axes[::-1] if order == "F" else axes


def check_order(order: Order) -> None:
    if order not in _ORDERS:
        raise ValueError(f"order must be one of {_ORDERS}, got {order!r}")


def _kept_order(plan: Plan, first: Strided) -> list[int]:
    """The result's axes from major to minor, as they lie in the first operand."""
    # Axes that have no stride of their own, being new, broadcast or of size 1, go outermost.
    weights = [
        abs(stride) if stride and size > 1 else np.inf
        for size, stride in zip(first.dims, first.strides, strict=True)
    ]
    if weights and first.strides[-1] == first.dtype.itemsize and first.dims[-1] == 1:
        weights[-1] = 0
    for step, inputs in plan.steps_with_inputs():
        if isinstance(step, Permute):
            weights = [weights[axis] for axis in step.axes]
        elif isinstance(step, Reshape):
            old, new = inputs[0].dims, step.shapes[0]
            kept = [weight for weight, size in zip(weights, old, strict=True) if size != 1]
            if [size for size in old if size != 1] != [size for size in new if size != 1]:
                kept = [np.inf] * len(new)
            weights = [np.inf if size == 1 else kept.pop(0) for size in new]
    return sorted(range(len(weights)), key=lambda axis: -weights[axis])


def refuse_order(order: Order, library: str) -> None:
    if order != "C":
        raise ValueError(f"arrays of {library} have no memory order; drop order=")
