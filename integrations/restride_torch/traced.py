"""Requests as calls to `torch.ops.restride`, for the tracers and modes that record operations."""

from restride.adapters.base import Order
from restride.plans.joins import Concat, Stack
from restride.plans.operands import one_by_one
from restride.plans.plan import Plan, Request
from restride.plans.relayouts import Relayout
from restride.plans.splits import Divide, Unstack
from restride.plans.transposes import AxisOrder
from restride_torch import ops, portable
from restride_torch.dtypes import torch_dtype
from restride_torch.planning import Tensors

_NAMESPACE = portable.namespace(ops.transpose, ops.concat)


def run(request: Request, plan: Plan, tensors: Tensors, order: Order) -> Tensors:
    """One operator where there is one for the request, or else one for each step that moves."""
    if order != "C":
        return portable.run(plan, tensors, order)
    x, dtype = tensors[0], torch_dtype(plan.outputs[0].dtype)
    match request:
        case AxisOrder():
            return (ops.transpose(x, request.permutation(x.ndim), dtype=dtype),)
        case Concat(int(axis)):
            return (ops.concat(tensors, axis, dtype=dtype),)
        case Stack(axis, None):
            return (ops.stack(tensors, axis, dtype=dtype),)
        case Divide(axis):
            sizes = [piece.dims[axis] for piece in one_by_one(plan.outputs)]
            return tuple(ops.split(x, sizes, axis, dtype=dtype))
        case Unstack(axis):
            pieces = ops.split(x, [1] * x.shape[axis], axis, dtype=dtype)
            return tuple(piece.squeeze(axis) for piece in pieces)
        case Relayout(source, target):
            x = x if source is None else ops.unpack(x, str(source))
            return (x if target is None else ops.pack(x, str(target)),)
    return portable.run(plan, tensors, xp=_NAMESPACE)
