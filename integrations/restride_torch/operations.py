"""Plans as torch's own operations, which every device, subclass and transform understands."""

from typing import Any

import array_api_compat.torch
import numpy as np
import torch
from torch import Tensor

from restride.extension import (
    Group,
    Namespace,
    Order,
    Plan,
    check_index_range,
    inverse_permutation,
    result_axes,
)
from restride_torch import dtypes, private
from restride_torch.gradients import needs_gradients
from restride_torch.memory import Tensors


class Operations(Namespace):
    # The namespace has no name for the dtypes that NumPy lacks.
    astype = staticmethod(dtypes.cast)
    # Slices would each have a gradient of the whole's size.
    cut = staticmethod(Tensor.split_with_sizes)  # type: ignore[assignment]
    # Indexing can end in `alias`, which batched gradients do not support.
    narrow = staticmethod(Tensor.narrow)  # type: ignore[assignment]

    def __init__(self) -> None:
        self.xp = array_api_compat.torch

    def concat(self, arrays: list[Tensor], axis: int) -> Any:
        return private.cat(arrays, axis)

    def gather(self, parts: list[Tensor], old: Group, axis: int, count: int, indices: Any) -> Any:
        (x,) = parts
        length = old.dims[axis]
        indices = torch.as_tensor(indices).reshape(count)
        has_values = type(indices) is Tensor and not indices.is_meta
        if has_values and count and not (private.is_transforming() or private.is_watched()):
            # On an accelerator, torch's own check would end the process.
            lowest, highest = map(int, indices.aminmax())
            check_index_range(lowest, highest, length)
            if lowest >= 0:
                return [x.index_select(axis, indices.to(x.device))]
        wrapped = torch.where(indices < 0, indices + length, indices)
        return [x.index_select(axis, wrapped.to(x.device))]

    def like(self, value: Any, model: Tensor) -> Any:
        if isinstance(value, Tensor):
            return value.to(model)
        if isinstance(value, float | complex | torch.SymFloat | torch.SymInt):
            return value
        return torch.tensor(np.array(value, dtypes.numpy_dtype(model.dtype)), device=model.device)

    def finish(self, result: Tensor, is_new: bool) -> Tensor:
        if is_new:
            return result.contiguous()
        return result.clone(memory_format=torch.contiguous_format)


def run(
    plan: Plan, tensors: Tensors, order: Order = "C", executor: type[Operations] = Operations
) -> Tensors:
    """New tensors, dense in the order asked for."""
    operations = executor()
    if needs_gradients(tensors):
        plan.tangent  # noqa: B018 - It raises for bytes, where torch would give zeros.
    if order == "C":
        return tuple(operations.run_to_new_arrays(plan, tensors))
    strides = tuple([stride * tensors[0].itemsize for stride in tensors[0].stride()])
    axes = result_axes(plan, strides, order) or ()
    stored = (
        operations.finish(x.permute(axes), is_new=False) for x in operations.run(plan, tensors)
    )
    return tuple(x.permute(inverse_permutation(axes)) for x in stored)
