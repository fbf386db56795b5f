"""New NumPy arrays, aligned to cache lines from the size at which that matters."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from restride.engines.binding import native_for
from restride.engines.moves import LINE, Strided, major_to_minor
from restride.plans.axes import inverse_permutation
from restride.plans.encodings import BYTES
from restride.plans.operands import Dims, DType, Group
from restride.settings import Settings, current_settings

ALIGNED_FROM = 64 << 10

Empty = Callable[[Dims, DType], NDArray[Any]]


def empty_function(nbytes: int, dtype: DType, settings: Settings) -> Empty:
    """How to allocate a C-ordered result of this size."""
    if nbytes < ALIGNED_FROM:
        return np.empty
    if engine := native_for(settings):
        aligned: Empty = engine.aligned_empty()
        return aligned
    return np.empty if dtype.hasobject else _empty_view


def empty_like_run(run: Strided, settings: Settings) -> Empty:
    """How to allocate one of these arrays, which are dense in some order."""
    empty = empty_function(run.nbytes // max(1, run.repeat), run.dtype, settings)
    if run.strides == Strided.dense(Group(run.dims, run.dtype)).strides:
        return empty
    return partial(empty_in_order, empty, major_to_minor(run.strides))


def empty_bytes(nbytes: int) -> NDArray[np.uint8]:
    """Working memory, aligned as results are."""
    return empty_function(nbytes, BYTES, current_settings())((nbytes,), BYTES)


def _empty_view(dims: Dims, dtype: DType) -> NDArray[Any]:
    memory = np.empty(prod(dims) * dtype.itemsize + LINE, np.uint8)
    return ndarray(dims, dtype, memory, -memory.ctypes.data % LINE)


def empty_in_order(empty: Empty, axes: Sequence[int], dims: Dims, dtype: DType) -> NDArray[Any]:
    """`axes` lists the axes from major to minor."""
    return empty(tuple(dims[axis] for axis in axes), dtype).transpose(inverse_permutation(axes))
