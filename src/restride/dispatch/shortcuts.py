"""Calls without keywords that NumPy finishes before we could bind a kernel.

Nothing has been checked yet. On bad input they return None, and the request words the error.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from restride.dispatch.bindings import MOST_REPEATED
from restride.memory.allocation import allocating
from restride.native import tuning
from restride.native.tuning import TINY_ITEMS
from restride.plans.casting import NUMBER_TYPES
from restride.settings import current_settings

PLAIN_DTYPES = frozenset(NUMBER_TYPES.values())
"""Those that NumPy copies bit for bit, and whose tiny arrays are too small to need aligning."""


def are_tiny(arrays: Sequence[Any]) -> bool:
    """Whether these are NumPy arrays, so few and so small that NumPy should move them."""
    items = 0
    for x in arrays:
        if type(x) is not ndarray or x.dtype not in PLAIN_DTYPES:
            return False
        if (items := items + x.size) > TINY_ITEMS:
            return False
    return current_settings().engine == "auto"


def wide_concat(arrays: Any, axis: Any) -> NDArray[Any] | None:
    """Where the join is a plain copy, which ends before our threads could help."""
    dtype, nbytes = arrays[0].dtype, 0
    if len(arrays) > tuning.FEW_TINY_OPERANDS or not _suits(arrays[0]):
        return None
    try:
        for x in arrays:
            if type(x) is not ndarray or x.dtype is not dtype or not x.flags.c_contiguous:
                return None
            is_narrow = x.strides[axis] * x.shape[axis] < tuning.NUMPY_WIDE_ROW
            if is_narrow or (nbytes := nbytes + x.nbytes) > tuning.NUMPY_WIDE_TOTAL:
                return None
        result = allocating(np.concatenate, nbytes, arrays, axis)
    except (TypeError, ValueError, IndexError):
        return None
    return result if result is not None and result.flags.c_contiguous else None


def take(x: Any, indices: Any, axis: Any) -> NDArray[Any] | None:
    if not (type(indices) is ndarray and indices.ndim and indices.dtype.kind == "i" and _suits(x)):
        return None
    try:
        nbytes = x.nbytes // (x.size if axis is None else x.shape[axis]) * indices.size
        most = tuning.NUMPY_TAKE if x.nbytes <= tuning.NUMPY_TAKE_FROM else TINY_ITEMS
        return allocating(x.take, nbytes, indices, axis) if 0 < nbytes <= most else None
    except (TypeError, IndexError, ZeroDivisionError):
        return None


def repeat(x: Any, counts: NDArray[Any], axis: int | None) -> NDArray[Any] | None:
    if not (_suits(x) and x.size and counts.dtype.kind == "i"):
        return None
    if (x.itemsize if axis is None else x.strides[axis]) > tuning.NUMPY_REPEAT:
        return None
    counts = counts.copy()  # NumPy would overrun its result if another thread raised a count.
    nbytes = x.nbytes // len(counts) * counts.sum(dtype=float)
    is_valid = counts.min() >= 0 and nbytes < MOST_REPEATED
    return allocating(x.repeat, nbytes, counts, axis) if is_valid else None


def _suits(x: Any) -> bool:
    return (
        type(x) is ndarray
        and x.dtype in PLAIN_DTYPES
        and x.flags.c_contiguous
        and current_settings().engine == "auto"
    )
