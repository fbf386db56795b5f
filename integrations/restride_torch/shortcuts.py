"""Calls without keywords that torch finishes before we could bind a kernel.

Nothing has been checked yet. On bad input they return None, and the request words the error.
"""

from math import prod
from typing import Any

from torch import Tensor, strided

from restride.extension import Flip, Request, Roll, current_settings, tuning
from restride_torch.dtypes import NOT_FOR_TORCH
from restride_torch.private import cat, stack

_TORCH_ERRORS = RuntimeError, TypeError, ValueError, IndexError


def transpose(x: Any, axes: Any) -> Tensor | None:
    if type(x) is not Tensor:
        return None
    try:
        if x.numel() > tuning.TINY_ITEMS and not _keeps_rows(x, axes):
            return None
        if current_settings().engine == "native" or x.dtype in NOT_FOR_TORCH:
            return None
        view = x.permute(tuple(range(x.ndim))[::-1] if axes is None else axes)
        result = view.contiguous()
        return result.clone() if result is view else result
    except _TORCH_ERRORS:
        return None


def _keeps_rows(x: Tensor, axes: Any) -> bool:
    is_last = type(axes) is tuple and axes[-1] == x.ndim - 1
    return is_last and x.shape[-1] * x.itemsize >= tuning.NUMPY_WIDE_ROW and _is_small(x)


def join(arrays: Any, axis: Any, stacks: bool) -> Tensor | None:
    count, nbytes = len(arrays), 0
    are_few = count <= tuning.TORCH_FEW_OPERANDS
    sample = arrays if are_few else arrays[:: count // 4]
    most_items = tuning.TINY_ITEMS if are_few else tuning.TORCH_TINY_AMONG_MANY
    try:
        for x in sample:
            if type(x) is not Tensor:
                return None
            if x.numel() > most_items:
                if not (x.is_contiguous() and prod(x.shape[axis:]) >= tuning.TORCH_WIDE_ROW):
                    return None
                nbytes += x.nbytes
        if nbytes and nbytes * count // len(sample) > _widest_join(count):
            return None
        if current_settings().engine == "native" or x.dtype in NOT_FOR_TORCH or x.is_nested:
            return None
        # torch keeps channels-last operands that way, but the result is to be in C order.
        return (stack if stacks else cat)(arrays, axis).contiguous()
    except _TORCH_ERRORS:
        return None


def _widest_join(count: int) -> int:
    return min(count * tuning.TORCH_WIDE_EACH + tuning.TORCH_WIDE_TOTAL, tuning.STREAM_FROM)


def take(x: Any, indices: Any, axis: Any) -> Tensor | None:
    if not (type(indices) is Tensor and type(axis) is int and indices.ndim == 1 and _is_small(x)):
        return None
    try:
        nbytes = x.nbytes // x.shape[axis] * indices.numel()
        has_rows = _has_rows(x, axis) or (axis == 0 and nbytes <= tuning.NUMPY_TAKE)
        if x.is_cpu and has_rows and nbytes <= tuning.TORCH_ROWS_TOTAL:
            return x.index_select(axis, indices)  # type: ignore[no-any-return]
    except _TORCH_ERRORS:  # Negative indices come here too.
        pass
    return None


def select(request: Request, x: Any) -> Tensor | None:
    if not _is_small(x):
        return None
    try:
        if type(request) is Flip and (axes := request.axes):
            last = max([axis % x.ndim for axis in axes])
            # torch also reverses long rows in vectors, but not those of 16-bit floats.
            in_vectors = x.shape[-1] >= tuning.TORCH_WIDE_ROW and x.itemsize != 2
            return x.flip(axes) if in_vectors or _has_rows(x, last) else None
        if type(request) is Roll and (axes := request.axes) and len(axes) == 1:
            is_wide = prod(x.shape[axes[0] :]) >= tuning.TORCH_WIDE_ROW
            return x.roll(request.shifts, axes) if is_wide else None
    except (*_TORCH_ERRORS, ZeroDivisionError):
        pass
    return None


def _is_small(x: Any) -> bool:
    return (
        type(x) is Tensor
        and x.layout is strided
        and 0 < x.nbytes <= tuning.TORCH_ROWS_TOTAL
        and x.is_contiguous()
        and x.dtype not in NOT_FOR_TORCH
        and current_settings().engine == "auto"
    )


def _has_rows(x: Tensor, axis: int) -> bool:
    """Whether the slices along an axis are long, or so few that it does not matter."""
    return x.stride(axis) >= tuning.TORCH_WIDE_ROW or x.numel() <= tuning.TINY_ITEMS
