"""Between a namespace's dtypes and NumPy's, which plans use."""

from typing import Any

import numpy as np

from restride.forking import import_late
from restride.plans.casting import as_dtype
from restride.plans.operands import DType


def library_dtype(dtype: DType, xp: Any) -> Any:
    """The namespace's own object for a dtype."""
    if uses_numpy_dtypes(xp):
        return dtype
    if not hasattr(xp, dtype.name):
        raise TypeError(f"{xp.__name__} has no dtype like {dtype}; choose one of its own")
    return getattr(xp, dtype.name)


def numpy_dtype(dtype: Any, xp: Any) -> DType:
    """The dtype that plans use for one of the namespace's."""
    if uses_numpy_dtypes(xp):
        return as_dtype(dtype)
    name = str(dtype).rpartition(".")[2]
    if not hasattr(np, name):
        import_late("ml_dtypes")  # It teaches NumPy the other names
    return np.dtype(name)


def uses_numpy_dtypes(xp: Any) -> bool:
    return isinstance(getattr(xp.float32, "dtype", xp.float32), np.dtype) or (
        xp.float32 is np.float32
    )
