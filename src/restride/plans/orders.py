"""The order in which a result's axes lie in memory."""

from math import inf
from typing import Literal, get_args

from restride.plans.operands import Dims
from restride.plans.plan import Plan

Order = Literal["C", "F", "K"]


class StoredAs(tuple[int, ...]):
    """An order that lists the result's axes from major to minor. Only adapters ask for one."""


def check_order(order: Order) -> None:
    if order not in get_args(Order):
        raise ValueError(f"order must be one of {get_args(Order)}, got {order!r}")


def refuse_order(order: Order, library: str) -> None:
    if order != "C":
        raise ValueError(f"arrays of {library} have no memory order; drop order=")


def result_axes(plan: Plan, strides: Dims, order: Order | StoredAs) -> Dims | None:
    """The result's axes from major to minor, or None for C order. `strides` are operand 0's."""
    if isinstance(order, StoredAs):
        return tuple(order)
    check_order(order)
    if order == "C":
        return None
    if order == "F":
        return tuple(reversed(range(len(plan.outputs[0].dims))))
    # Axes that have no stride of their own, being new, broadcast or of size 1, go outermost.
    dims, dtype, _ = plan.inputs[0]
    kept = [
        abs(stride) if stride and size > 1 else inf
        for size, stride in zip(dims, strides, strict=True)
    ]
    if kept and strides[-1] == dtype.itemsize and dims[-1] == 1:
        kept[-1] = 0
    for step, inputs in plan.steps_with_inputs():
        kept = step.follow(kept, inputs[0])
    finite = [axis for axis, stride in enumerate(kept) if stride is not inf]
    new = [axis for axis, stride in enumerate(kept) if stride is inf]
    return (*new, *sorted(finite, key=lambda axis: -kept[axis]))
