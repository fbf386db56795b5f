"""Plans as torch's own operations, which every device, subclass and transform understands."""

from typing import Any

import array_api_compat.torch
import torch
from torch import Tensor

from restride.extension import Dims, Namespace, Order, Plan, inverse_permutation, result_axes
from restride_torch import dtypes, private
from restride_torch.gradients import needs_gradients
from restride_torch.memory import Tensors


class Operations(Namespace):
    astype = staticmethod(dtypes.cast)  # The namespace has no name for the dtypes that NumPy lacks.
    # Slices would each have a gradient of the whole's size.
    cut = staticmethod(Tensor.split_with_sizes)  # type: ignore[assignment]

    def concat(self, arrays: list[Tensor], axis: int) -> Any:
        return private.cat(arrays, axis)

    def slice(self, parts: list[Tensor], dims: Dims) -> list[Tensor]:
        # Indexing can end in `alias`, which batched gradients do not support.
        for axis, size in enumerate(dims):
            parts = [x.narrow(axis, 0, size) for x in parts]
        return parts

    def finish(self, result: Tensor, is_new: bool) -> Tensor:
        return (
            result.contiguous() if is_new else result.clone(memory_format=torch.contiguous_format)
        )


def run(
    plan: Plan, tensors: Tensors, order: Order = "C", kind: type[Operations] = Operations
) -> Tensors:
    """New tensors, dense in the order asked for."""
    operations = kind(array_api_compat.torch)
    if needs_gradients(tensors):
        plan.tangent  # noqa: B018 - It raises for bytes, where torch would give zeros.
    if order == "C":
        return tuple(operations.run_to_new_arrays(plan, tensors))
    axes = (
        result_axes(plan, tuple([n * tensors[0].itemsize for n in tensors[0].stride()]), order)
        or ()
    )
    stored = (operations.finish(x.permute(axes), False) for x in operations.run(plan, tensors))
    return tuple(x.permute(inverse_permutation(axes)) for x in stored)
