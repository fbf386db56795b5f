"""Check an array, and choose its hops."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride import native
from restride.dispatch.adapter import Array
from restride.dispatch.numpy_arrays import plain_array
from restride.dispatch.registry import adapter_for
from restride.inplace.hops import Hops
from restride.inplace.permutation import Permutation
from restride.inplace.slabs import slab_hops
from restride.inplace.swaps import block_extents, swap_hops
from restride.memory.mapped import is_file_backed
from restride.native import tuning
from restride.plans.axes import AxesLike
from restride.plans.transposes import Transpose
from restride.settings import Settings, current_settings

SCRATCH_BYTES = 6 << 20
SCRATCH_SHARE = 0.04
"""The scratch is the larger of these. With the plan, it stays within 8 MB or 5% of the array."""

_USE_TRANSPOSE = "call transpose, which makes a new array"


def transpose_inplace(x: Array, axes: AxesLike | None = None) -> Array:
    """Permute the axes of `x` within its own memory: `x = transpose_inplace(x, axes)`.

    **Afterwards the old `x` and all views of it no longer describe the data.** They keep their
    shapes over bytes that have moved. Use only the array that is returned.

    It takes at most 8 MB or 5% of the array in extra memory, whichever is more. If it raises,
    Ctrl-C included, the original bytes are in place.

    Args:
        x: A writable NumPy array or CPU tensor, dense in C or Fortran order.
        axes: Every axis, once. The default reverses them.

    Returns:
        A C-ordered array of the same library, over the memory of `x`.
    """
    memory = _memory_of(x)
    rank = memory.ndim
    axes = Transpose.of(axes).permutation(rank)
    dims = tuple(memory.shape[axis] for axis in axes)
    if not memory.flags.c_contiguous:
        memory, axes = memory.T, tuple(rank - 1 - axis for axis in axes)

    # The result comes first, so that nothing can fail once the bytes have moved.
    if isinstance(x, np.ndarray):
        result = memory.reshape(dims)
    else:
        result = x.as_strided((memory.size,), (1,)).view(dims)
    if memory.nbytes:
        permutation = Permutation.of(memory.shape, axes, memory.itemsize)
        capacity = max(SCRATCH_BYTES, int(memory.nbytes * SCRATCH_SHARE))
        if len(permutation.dims) > 1:
            hops = _hops(permutation, capacity, _settings_for(memory))
            adapter = adapter_for(type(x))
            adapter.will_write(x)
            hops.run(memory.ctypes.data, adapter.host)
    return result


def _settings_for(memory: NDArray[Any]) -> Settings:
    """A tiny array does not repay loading the native engine."""
    settings = current_settings()
    if settings.engine == "auto" and memory.size <= tuning.TINY_ITEMS and native.loaded is None:
        return Settings(engine="array_api")
    return settings


@lru_cache(maxsize=16)
def _hops(permutation: Permutation, capacity: int, settings: Settings) -> Hops:
    fits = permutation.nbytes <= capacity
    extents = block_extents(permutation, capacity) or (permutation.dims if fits else None)
    if extents is None:
        return Hops(slab_hops(permutation, capacity), capacity, settings)
    return Hops(swap_hops(permutation, extents), permutation.bytes_in(extents), settings)


def _memory_of(x: Array) -> NDArray[Any]:
    torch = sys.modules.get("torch")
    if isinstance(x, np.ndarray):
        memory = plain_array(x)
    elif torch is None or not isinstance(x, torch.Tensor):
        raise TypeError(
            f"transpose_inplace takes a NumPy array or a CPU tensor, got {type(x).__name__}; "
            + _USE_TRANSPOSE
        )
    elif x.requires_grad or torch.autograd.forward_ad.unpack_dual(x).tangent is not None:
        raise ValueError(f"x is in an autograd graph, which needs its values; {_USE_TRANSPOSE}")
    else:
        try:
            memory = adapter_for(type(x)).writable_view(x)
        except TypeError as error:
            raise TypeError(f"x is not a tensor of plain CPU memory; {_USE_TRANSPOSE}") from error

    if memory.dtype.hasobject:
        raise TypeError(f"items of dtype {memory.dtype} are not plain bytes; {_USE_TRANSPOSE}")
    if is_file_backed(memory):
        raise ValueError(
            "x is mapped from a file, which a crash would leave scrambled; "
            "call convert, or transpose with out="
        )
    if not memory.flags.writeable:
        raise ValueError(f"x is read-only; {_USE_TRANSPOSE}")
    if not (memory.flags.c_contiguous or memory.flags.f_contiguous):
        raise ValueError(
            f"x is not dense in C or Fortran order: its shape is {memory.shape} and its strides "
            f"are {memory.strides}; {_USE_TRANSPOSE}"
        )
    return memory
