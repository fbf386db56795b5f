"""Choose the route for each request on tensors."""

from functools import partial
from math import prod
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.graph import increment_version

from restride.adapters import ndarray
from restride.adapters.base import DEFAULTS, Adapter, Array, Arrays, Options
from restride.plans.encodings import Encoding
from restride.plans.joins import Concat
from restride.plans.operands import Group
from restride.plans.plan import Plan, Request
from restride.plans.transposes import AxisOrder, Copy, MoveAxis, SwapAxes
from restride.settings import current_settings
from restride_torch import outputs, planning, portable, traced
from restride_torch.direct import PLAIN_TYPES, job_for, survey_if_direct
from restride_torch.dtypes import QUANTISED
from restride_torch.gradients import check_differentiable, needs_gradients, recorded
from restride_torch.host import HOST
from restride_torch.planning import Tensors, plan_for, with_joinable_empties
from restride_torch.private import TRACER_TYPES, cat, is_transforming, is_watched, stack

TINY = 4096
"""Up to this many items, torch finishes a move before we could look up its plan."""
FEW_OPERANDS = 8
TINY_AMONG_MANY = 1024
"""With more than a few operands, torch joins one of this size before we could look it over."""
WIDE_ROW = 32
WIDE_EACH, WIDE_TOTAL, WIDE_MOST = 16 << 10, 768 << 10, 16 << 20
"""torch joins dense rows of `WIDE_ROW` items at copy speed, so there we gain only beyond these
bytes: some for each operand and some for the call, or else so many that page faults count."""

NOT_FOR_TORCH = QUANTISED | {torch.bool}
"""The first are refused, and torch would turn each byte of the last into 0 or 1."""

_TORCH_ERRORS = RuntimeError, TypeError, ValueError, IndexError


class TorchAdapter(Adapter):
    name = "torch"
    host = HOST

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        if type(request) is Concat and 1 in map(Tensor.dim, arrays):
            request, arrays = with_joinable_empties(request, arrays)
        if type(request) in (SwapAxes, MoveAxis) and not arrays[0].ndim:
            request.permutation(1)  # type: ignore[attr-defined]
            request = Copy()  # torch lets a scalar have the axes 0 and -1.
        if options is DEFAULTS:
            x = arrays[0]
            if type(x) is Tensor and x.numel() <= TINY and isinstance(request, AxisOrder):
                result = self.quick_transpose(x, request.permutation(x.ndim))
                if result is not None:
                    return (result,)
        elif (out := options.out) is not None:
            outputs.check_writable(out, arrays)
            if not outputs.fill_directly(request, arrays, options, out):
                outputs.copy_into(out, _new(request, arrays, options))
            return out
        return _new(request, arrays, options)

    def quick_transpose(self, x: Array, axes: Any) -> Array | None:
        if type(x) is not Tensor or x.numel() > TINY:
            return None
        if current_settings().engine == "native" or x.dtype in NOT_FOR_TORCH:
            return None
        try:
            view = x.permute(tuple(range(x.ndim))[::-1] if axes is None else axes)
            result = view.contiguous()
            return result.clone() if result is view else result
        except _TORCH_ERRORS:
            return None

    def quick_join(self, arrays: Any, axis: Any, stacks: bool) -> Array | None:
        count = len(arrays)
        most = TINY if count <= FEW_OPERANDS else TINY_AMONG_MANY
        try:
            for x in arrays if count <= FEW_OPERANDS else arrays[:: count // 4]:
                if type(x) is not Tensor:
                    return None
                if (items := x.numel()) > most:
                    if not _is_wide(x, count, axis):
                        return None
                    most = items
            if current_settings().engine == "native" or x.dtype in NOT_FOR_TORCH or x.is_nested:
                return None
            # torch keeps channels-last operands that way, but the result is to be in C order.
            return (stack if stacks else cat)(arrays, axis).contiguous()
        except _TORCH_ERRORS:
            return None

    def group_of(self, array: Array) -> Group:
        return planning.group_of(array)

    def explain(self, request: Request, arrays: Arrays, options: Options) -> list[str]:
        plan_for(request, arrays, options)
        if surveyed := survey_if_direct(arrays):
            out = options.out and ndarray.describe(outputs.views_of(options.out))
            if job := job_for(request, surveyed[0], options, out):
                return job.moves.explain(HOST)
        return super().explain(request, arrays, options)

    def writable_view(self, out: Array) -> NDArray[Any]:
        return outputs.writable_view(out)

    def will_write(self, out: Array) -> None:
        increment_version(out)


def _is_wide(x: Tensor, count: int, axis: int) -> bool:
    is_small = count * x.nbytes <= min(count * WIDE_EACH + WIDE_TOTAL, WIDE_MOST)
    return is_small and x.is_contiguous() and prod(x.shape[axis:]) >= WIDE_ROW


def _new(request: Request, tensors: Tensors, options: Options) -> Tensors:
    if surveyed := survey_if_direct(tensors):
        runs, addresses = surveyed
        if job := job_for(request, runs, options):
            if not needs_gradients(tensors):
                return job.new(addresses)
            check_differentiable(job.transfer.plan, tensors)
            return recorded(partial(job.new, addresses), job.adjoint, tensors)
    plan = plan_for(request, tensors, options)
    if _suits_operators(plan, tensors):
        return traced.run(request, plan, tensors, options.order)
    return portable.run(plan, tensors, options.order)


def _suits_operators(plan: Plan, tensors: Tensors) -> bool:
    is_recorded = is_watched() or type(tensors[0]) in TRACER_TYPES
    if is_transforming() or not is_recorded or not plan.outputs[0].repeat:
        return False
    if not all(type(x) in (*PLAIN_TYPES, *TRACER_TYPES) and x.is_cpu for x in tensors):
        return False
    # A compiler does better to fuse a tiny move with its neighbours.
    items = sum(x.numel() for x in tensors)
    is_tiny = isinstance(items, int) and items <= TINY
    has_encoding = plan.has(Encoding)
    return not is_tiny or has_encoding or current_settings().engine == "native"


ADAPTER = TorchAdapter()
