"""Plans as torch's own operations, which every device, subclass and transform understands."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import array_api_compat.torch
import torch
from torch import Tensor

from restride.adapters.base import Order
from restride.adapters.orders import result_axes
from restride.engines.moves import Strided
from restride.engines.portable.namespace import run_step
from restride.plans.axes import inverse_permutation
from restride.plans.operands import Dims, Operands, one_by_one
from restride.plans.plan import Plan
from restride.plans.steps import Cast, Join, Slice, Split, Step
from restride_torch.dtypes import cast, numpy_dtype
from restride_torch.gradients import check_differentiable
from restride_torch.planning import Tensors
from restride_torch.private import cat


def namespace(permute: Callable[..., Tensor], cat: Callable[..., Tensor]) -> Any:
    """torch's array-API namespace, with a choice of the two functions that move data."""
    chosen = {"permute_dims": permute, "concat": lambda tensors, axis: cat(tensors, axis)}
    return SimpleNamespace(**vars(array_api_compat.torch) | chosen)


_TORCH = namespace(Tensor.permute, cat)


def run(plan: Plan, tensors: Tensors, order: Order = "C", xp: Any = _TORCH) -> Tensors:
    """New tensors, dense in the order asked for."""
    check_differentiable(plan, tensors)
    results = list(tensors)
    for step, inputs in plan.steps_with_inputs():
        results = _run_step(step, results, inputs, xp)
    if order != "C":
        axes = result_axes(plan, memory_of(tensors[0]), order)
        return tuple(_copy(x.permute(axes)).permute(inverse_permutation(axes)) for x in results)
    is_new = plan.steps and isinstance(plan.steps[-1], Join)
    return tuple(x.contiguous() if is_new else _copy(x) for x in results)


def memory_of(x: Tensor) -> Strided:
    strides = tuple([stride * x.itemsize for stride in x.stride()])
    return Strided(tuple(x.shape), numpy_dtype(x.dtype), strides)


def _run_step(step: Step, tensors: list[Tensor], inputs: Operands, xp: Any) -> list[Tensor]:
    results = zip(tensors, one_by_one(step.results(inputs)), strict=False)
    match step:
        case Cast():  # The namespace has no name for the dtypes that NumPy lacks.
            return [cast(x, result.dtype) for x, result in results]
        case Slice():  # Indexing can end in `alias`, which batched gradients do not support.
            return [_leading_corner(x, result.dims) for x, result in results]
        case Split(axis, lengths=sizes):  # Slices would each have a gradient of the whole's size.
            pairs = zip(tensors, sizes, strict=True)
            return [piece for x, cuts in pairs for piece in x.split_with_sizes(cuts, axis)]
    return run_step(step, tensors, inputs, xp)


def _leading_corner(x: Tensor, dims: Dims) -> Tensor:
    for axis, size in enumerate(dims):
        x = x.narrow(axis, 0, size)
    return x


def _copy(x: Tensor) -> Tensor:
    return x.clone(memory_format=torch.contiguous_format)
