"""The operators of `torch.ops.restride`.

Exported programs store these schemas, so they may gain arguments with defaults but never change.
Each operator only names a request. Its shapes, values and derivatives follow from the plan.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from restride import parse_layout, parse_shape
from restride.extension import (
    AxisOrder,
    Concat,
    Dims,
    Options,
    PlainAdapter,
    Plan,
    Relayout,
    Request,
    SplitBy,
    Stack,
    Take,
    Transpose,
    Unstack,
    adapter_for,
    move,
    one_by_one,
)
from restride_torch import operations, private
from restride_torch.dtypes import torch_dtype
from restride_torch.gradients import needs_gradients, recorded
from restride_torch.memory import Tensors, plan_for

_LIBRARY = torch.library.Library("restride", "DEF")  # type: ignore[no-untyped-call]
_parsed_layout = lru_cache(maxsize=256)(parse_layout)
_parsed_shape: Any = lru_cache(maxsize=256)(parse_shape)


class _Call(NamedTuple):
    request: Request
    tensors: Tensors
    dtype: torch.dtype | None = None

    @property
    def options(self) -> Options:
        return Options(dtype=self.dtype, casting="unsafe")

    @property
    def plan(self) -> Plan:
        return plan_for(self.request, self.tensors, self.options)

    def computed(self) -> Tensors:
        adapter = cast(PlainAdapter, adapter_for(Tensor))
        return move(adapter, self.request, self.tensors, self.options) or self.decomposed()

    def decomposed(self) -> Tensors:
        return operations.run(self.plan, self.tensors)

    def allocated(self) -> Tensors:
        return tuple(
            self.tensors[0].new_empty(dims, dtype=torch_dtype(dtype))
            for dims, dtype, _ in one_by_one(self.plan.outputs)
        )


def _operands(tensors: Sequence[Tensor]) -> Tensors:
    if not tensors:
        raise ValueError("need at least one tensor to join")
    return tuple(tensors)


def _operator(schema: str) -> Callable[[Callable[..., _Call]], Any]:
    """Define an operator from a function that reads its arguments."""
    name = schema.partition("(")[0]
    gives_list = schema.endswith("[]")

    def define(read: Callable[..., _Call]) -> Any:
        _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout))  # type: ignore[no-untyped-call]
        operator = getattr(torch.ops.restride, name).default

        def kernel(run: Callable[[_Call], Tensors]) -> Callable[..., Any]:
            return lambda *args, **kwargs: returned(run(read(*args, **kwargs)))

        def returned(results: Tensors) -> Tensor | list[Tensor]:
            return list(results) if gives_list else results[0]

        def differentiated(*args: Any, **kwargs: Any) -> Tensor | list[Tensor]:
            def forward() -> Tensors:
                with private.below_autograd():
                    results = operator(*args, **kwargs)
                return tuple(results) if gives_list else (results,)

            call = read(*args, **kwargs)
            is_recorded = needs_gradients(call.tensors)
            if private.is_transforming() or (is_recorded and isinstance(call.request, Take)):
                return returned(call.decomposed())
            if not is_recorded:
                return returned(forward())
            return returned(recorded(forward, call.request, call.tensors, call.options))

        kernels = {
            "CompositeExplicitAutograd": kernel(_Call.computed),
            "Autograd": differentiated,
        }
        if private.AVAILABLE:
            kernels[private.VMAP_KEY] = kernel(_Call.decomposed)
        for key, function in kernels.items():
            _LIBRARY.impl(name, function, key)  # type: ignore[no-untyped-call]
        torch.library.register_fake(operator, kernel(_Call.allocated), lib=_LIBRARY)
        return operator

    return define


@_operator("transpose(Tensor x, int[] axes, *, ScalarType? dtype=None) -> Tensor")
def transpose(x: Tensor, axes: Sequence[int], *, dtype: torch.dtype | None = None) -> _Call:
    return _Call(Transpose(tuple(axes)), (x,), dtype)


@_operator("concat(Tensor[] tensors, int axis=0, *, ScalarType? dtype=None) -> Tensor")
def concat(tensors: Sequence[Tensor], axis: int = 0, *, dtype: torch.dtype | None = None) -> _Call:
    return _Call(Concat(axis), _operands(tensors), dtype)


@_operator("stack(Tensor[] tensors, int axis=0, *, ScalarType? dtype=None) -> Tensor")
def stack(tensors: Sequence[Tensor], axis: int = 0, *, dtype: torch.dtype | None = None) -> _Call:
    return _Call(Stack(axis), _operands(tensors), dtype)


@_operator("split(Tensor x, SymInt[] sizes, int axis=0, *, ScalarType? dtype=None) -> Tensor[]")
def split(
    x: Tensor, sizes: Sequence[int], axis: int = 0, *, dtype: torch.dtype | None = None
) -> _Call:
    return _Call(SplitBy(axis, sizes=tuple(sizes)), (x,), dtype)


@_operator("take(Tensor x, Tensor indices, int? axis=None, *, ScalarType? dtype=None) -> Tensor")
def take(
    x: Tensor, indices: Tensor, axis: int | None = None, *, dtype: torch.dtype | None = None
) -> _Call:
    request = Take(axis, tuple(indices.shape), adapter_for(Tensor).as_indices(indices))
    return _Call(request, (x,), dtype)


@_operator("pack(Tensor x, str layout) -> Tensor")
def pack(x: Tensor, layout: str) -> _Call:
    return _Call(Relayout(None, _parsed_layout(layout)), (x,))


@_operator("unpack(Tensor buffer, str shape) -> Tensor")
def unpack(buffer: Tensor, shape: str) -> _Call:
    return _Call(Relayout(_parsed_shape(shape), None), (buffer,))


class _Operators(operations.Operations):
    def permute(self, parts: list[Tensor], axes: Dims) -> list[Tensor]:
        return [transpose(x, axes) for x in parts]

    def concat(self, arrays: list[Tensor], axis: int) -> Any:
        return concat(arrays, axis)


def run(request: Request, plan: Plan, tensors: Tensors) -> Tensors:
    """One operator where there is one for the request, or else one for each step that moves."""
    x, dtype = tensors[0], torch_dtype(plan.outputs[0].dtype)
    match request:
        case AxisOrder():
            return (transpose(x, request.permutation(x.ndim), dtype=dtype),)
        case Concat(int(axis)):
            return (concat(tensors, axis, dtype=dtype),)
        case Stack(axis, None):
            return (stack(tensors, axis, dtype=dtype),)
        case SplitBy(axis):
            sizes = [piece.dims[axis] for piece in one_by_one(plan.outputs)]
            return tuple(split(x, sizes, axis, dtype=dtype))
        case Unstack(axis):
            pieces = split(x, [1] * x.shape[axis], axis, dtype=dtype)
            return tuple(piece.squeeze(axis) for piece in pieces)
        case Take(axis, _, indices):
            return (take(x, indices, axis, dtype=dtype),)
        case Relayout(source, target):
            x = x if source is None else unpack(x, str(source))
            return (x if target is None else pack(x, str(target)),)
    return operations.run(plan, tensors, executor=_Operators)
