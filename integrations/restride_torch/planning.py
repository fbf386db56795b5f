"""Plans for tensors whose memory is out of reach, and whose sizes may be symbolic."""

from collections.abc import Sequence

import torch
from torch import Tensor

from restride.adapters.base import Options
from restride.plans.axes import with_size, wrap_axis
from restride.plans.casting import check_casts
from restride.plans.joins import Concat
from restride.plans.operands import Group
from restride.plans.plan import Plan, Planned, Request
from restride.plans.relayouts import Relayout
from restride_torch.dtypes import QUANTISED, judged_dtype, numpy_dtype, result_dtype

Tensors = tuple[Tensor, ...]


def group_of(x: Tensor) -> Group:
    if x.is_nested:
        raise TypeError("a nested tensor has no one shape; pass x.unbind(), or pad it first")
    if x.layout is not torch.strided:
        raise TypeError(f"a tensor in the layout {x.layout} has no strides; pass x.to_dense()")
    if x.dtype in QUANTISED:
        raise TypeError("a quantised tensor is more than its bytes; pass x.dequantize()")
    return Group(tuple(x.shape), numpy_dtype(x.dtype))


def plan_for(request: Request, tensors: Sequence[Tensor], options: Options) -> Plan:
    # Each operand is a group of its own, since comparing symbolic sizes would tie them together.
    operands = tuple(map(group_of, tensors))
    if isinstance(request, Relayout):
        # Tiles and padding depend on the sizes, so a traced program is specialised to them.
        operands = (Group(tuple(map(int, operands[0].dims)), operands[0].dtype),)
    if isinstance(request, Planned):
        return request.plan(operands)
    dtypes = [x.dtype for x in tensors]
    dtype = result_dtype(dtypes, options.dtype)
    judged = tuple(Group((), judged_dtype(source)) for source in dtypes)
    check_casts(judged, judged_dtype(dtype), options.casting)
    return request.plan(operands, numpy_dtype(dtype))


def with_joinable_empties(request: Concat, tensors: Tensors) -> tuple[Concat, Tensors]:
    """`torch.cat` takes operands of shape (0,) on any axis, beside any others. Make them fit."""
    model = next((x for x in tensors if not _is_skipped(x)), None)
    if model is None:
        return Concat(0), tensors
    if request.axis is None or model.ndim < 2:
        return request, tensors
    dims = with_size(tuple(model.shape), wrap_axis(request.axis, model.ndim), 0)
    return request, tuple([x.reshape(dims) if _is_skipped(x) else x for x in tensors])


def _is_skipped(x: Tensor) -> bool:
    return x.ndim == 1 and x.shape[0] == 0
