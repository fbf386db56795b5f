"""New NumPy arrays, aligned to cache lines from the size at which that matters."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride import native
from restride.moves.moves import LINE
from restride.plans.axes import inverse_permutation
from restride.plans.operands import Dims, DType
from restride.settings import current_settings

ALIGNED_FROM = 64 << 10


def empty(dims: Dims, dtype: DType, nbytes: int, axes: Dims | None = None) -> NDArray[Any]:
    """`axes` lists the axes from major to minor, if they are not in C order."""
    if axes is not None:
        stored = empty(tuple(map(dims.__getitem__, axes)), dtype, nbytes)
        return stored.transpose(inverse_permutation(axes))
    if nbytes < ALIGNED_FROM:
        return np.empty(dims, dtype)
    if engine := native.engine_for(current_settings()):
        aligned: NDArray[Any] = engine.aligned_empty(dims, dtype)
        return aligned
    if dtype.hasobject:
        return np.empty(dims, dtype)
    memory = np.empty(prod(dims) * dtype.itemsize + LINE, np.uint8)
    return np.ndarray(dims, dtype, memory, -memory.ctypes.data % LINE)
