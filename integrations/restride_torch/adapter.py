"""Choose the route for each request on tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from restride.extension import (
    DEFAULTS,
    SYMBOLIC_SIZES,
    Array,
    Arrays,
    AxisOrder,
    Concat,
    Copy,
    Group,
    MoveAxis,
    Namespace,
    Options,
    Plan,
    Request,
    Scaling,
    SwapAxes,
    adapter_for,
    current_settings,
    encodings,
    explain,
    int64_indices,
    move,
    refuse_indices,
    tuning,
    with_size,
    wrap_axis,
)
from restride_torch import operations, ops, outputs, shortcuts
from restride_torch.dtypes import numpy_dtype
from restride_torch.gradients import has_adjoint, needs_gradients, recorded
from restride_torch.memory import PLAIN_TYPES, TensorMemory, Tensors, as_array, is_plain
from restride_torch.private import TRACER_TYPES, is_transforming, is_watched, stack


class TorchAdapter(TensorMemory):
    quick_transpose = staticmethod(shortcuts.transpose)
    quick_join = staticmethod(shortcuts.join)
    quick_take = staticmethod(shortcuts.take)
    quick_select = staticmethod(shortcuts.select)

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        x, out = arrays[0], options.out
        if type(request) is Concat and 1 in map(Tensor.dim, arrays):
            request, arrays = _with_joinable_empties(request, arrays)
        elif (
            isinstance(request, AxisOrder) and type(x) is Tensor and x.numel() <= tuning.TINY_ITEMS
        ):
            if not x.ndim and isinstance(request, SwapAxes | MoveAxis):
                request.permutation(1)  # torch lets a scalar have the axes 0 and -1.
                request = Copy()
            if options is DEFAULTS:
                quick = self.quick_transpose(x, request.permutation(x.ndim))
                if quick is not None:
                    return (quick,)

        is_direct = not (is_transforming() or is_watched())
        if out is not None:
            outputs.check_writable(out, arrays)
            can_move = is_direct and outputs.are_plain(out)
            if not can_move or move(self, request, arrays, options) is None:
                outputs.copy_into(out, self.apply(request, arrays, options._replace(out=None)))
            return out
        if is_direct and not needs_gradients(arrays):
            results: Arrays | None = move(self, request, arrays, options)
            if results is not None:
                return results
        elif is_direct and has_adjoint(request, arrays, options):
            moved = move(self, request, arrays, options)
            if moved is not None:
                return recorded(lambda: moved, request, arrays, options)

        plan = self.plan(request, arrays, options)
        if options.order == "C" and plan.outputs[0].repeat and _suits_operators(plan, arrays):
            return ops.run(request, plan, arrays)
        return operations.run(plan, arrays, options.order)

    def apply_scaled(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling
    ) -> Arrays:
        if type(request) is Concat and 1 in map(Tensor.dim, arrays):
            request, arrays = _with_joinable_empties(request, arrays)
        results: Arrays | None = self._on_kernels(request, arrays, options, scaling)
        if results is None:
            return super().apply_scaled(request, arrays, options, scaling)
        return results

    def rehearse(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling | None
    ) -> Any:
        if type(request) is Concat and any(map(_is_skipped, arrays)):
            return None
        return self._on_kernels(request, arrays, options, scaling, rehearses=True)

    def _on_kernels(
        self,
        request: Request,
        arrays: Arrays,
        options: Options,
        scaling: Scaling | None,
        rehearses: bool = False,
    ) -> Any:
        factors = tuple([x for x in scaling or () if isinstance(x, Tensor)])
        out = options.out
        if out is not None:
            outputs.check_writable(out, arrays + factors)
        is_seen = is_transforming() or is_watched() or needs_gradients(arrays + factors)
        if is_seen or not (arrays[0].is_cpu and outputs.are_plain(out or ())):
            return None
        plain = Scaling(*map(_factor_values, scaling)) if scaling and factors else scaling
        return move(self, request, arrays, options, plain, rehearses=rehearses)

    def checked_memory(self, out: Array) -> Any:
        outputs.check_writable((out,), ())
        return super().checked_memory(out) if outputs.are_plain((out,)) else None

    def check_source(self, x: Array) -> None:
        outputs.check_writable((), (x,))

    def factor_of(self, value: Any) -> Group:
        return super().factor_of(1.0 if isinstance(value, torch.SymInt | torch.SymFloat) else value)

    def executor(self, arrays: Arrays) -> Namespace:
        return operations.Operations()

    def to_numpy(self, array: Array, name: str) -> Any:
        # The user's own tensor could no longer be resized, were NumPy to see its memory.
        if is_transforming():
            return np.array(array.tolist(), numpy_dtype(array.dtype))
        return array.detach().to("cpu", copy=True).numpy()

    def as_indices(self, indices: Any) -> Array:
        if isinstance(indices, torch.SymInt):
            return torch.full((), indices)  # type: ignore[call-overload]
        if isinstance(indices, list | tuple) and torch.SymInt in map(type, indices):
            return stack([torch.full((), index) for index in indices])
        if not isinstance(indices, Tensor) or indices.dtype is torch.uint64:
            values = adapter_for(type(indices)).to_numpy(indices, "indices")
            dense = int64_indices(values)
            is_usable = dense.flags.writeable and min(dense.strides, default=0) >= 0
            return torch.from_numpy(dense if is_usable else dense.copy())
        if indices.dtype is not torch.int64:
            if indices.dtype is torch.bool or indices.is_floating_point() or indices.is_complex():
                refuse_indices(indices.dtype)
            indices = indices.long()
        return indices.contiguous()

    def explain(self, request: Request, arrays: Arrays, options: Options) -> list[str]:
        self.plan(request, arrays, options)
        return explain(self, request, arrays, options) or super().explain(request, arrays, options)

    def readable_view(self, x: Array) -> Any:
        self.check_source(x)
        return outputs.plain_view(x, "the input")

    def writable_view(self, out: Array) -> Any:
        outputs.check_writable((out,), ())
        return outputs.plain_view(out, "out")


def _factor_values(factor: Any) -> Any:
    if not isinstance(factor, Tensor):
        return factor
    is_short = 0 < factor.numel() <= tuning.TORCH_WIDE_ROW
    return factor.tolist() if is_short or not is_plain(factor) else as_array(factor)


def _suits_operators(plan: Plan, tensors: Sequence[Tensor]) -> bool:
    """Whether a tracer or a mode should see our operators, rather than torch's own."""
    if is_transforming() or not (is_watched() or type(tensors[0]) in TRACER_TYPES):
        return False
    if not all(type(x) in (*PLAIN_TYPES, *TRACER_TYPES) and x.is_cpu for x in tensors):
        return False
    # A compiler does better to fuse a tiny move with its neighbours.
    items = sum(x.numel() for x in tensors)
    is_tiny = isinstance(items, int) and items <= tuning.TINY_ITEMS
    return not is_tiny or plan.has(encodings.Encoding) or current_settings().engine == "native"


def _with_joinable_empties(request: Concat, tensors: Tensors) -> tuple[Concat, Tensors]:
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


SYMBOLIC_SIZES.add(torch.SymInt)
ADAPTER = TorchAdapter()
