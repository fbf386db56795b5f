"""NumPy's view of a tensor's memory, and the reverse, for every dtype."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from restride.engines.views import view_of
from restride_torch.dtypes import torch_dtype
from restride_torch.portable import memory_of


def as_array(x: Tensor) -> NDArray[Any]:
    """The caller keeps `x` alive. `x.numpy()` would, but would leave it unable to resize."""
    dims, dtype, strides, _ = memory_of(x)
    return view_of(x.data_ptr(), 0, dims, strides, dtype)


def as_tensor(array: NDArray[Any]) -> Tensor:
    if array.dtype.kind == "c":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"u{array.itemsize}")).view(torch_dtype(array.dtype))
