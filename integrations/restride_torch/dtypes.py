"""Between torch's dtypes and NumPy's, which plans use."""

from collections.abc import Collection
from functools import cache, reduce
from typing import Any

import numpy as np
import torch

from restride import ElementType, ShapeError
from restride.extension import DType, as_dtype

QUANTISED = frozenset({torch.qint8, torch.quint8, torch.qint32, torch.quint4x2, torch.quint2x4})
NOT_FOR_TORCH = QUANTISED | {torch.bool}
"""Never left to torch: we refuse quantised tensors, and it would turn a bool's byte into 0 or 1."""


@cache
def numpy_dtype(dtype: torch.dtype) -> DType:
    """Where NumPy has no such type, a record whose one field has torch's name for it."""
    try:
        return ElementType.of(dtype).dtype
    except ShapeError:
        return np.dtype([(str(dtype).removeprefix("torch."), f"V{dtype.itemsize}")])


@cache
def torch_dtype(dtype: DType) -> torch.dtype:
    found = getattr(torch, dtype.names[0] if dtype.names else dtype.name, None)
    if not isinstance(found, torch.dtype) or numpy_dtype(found) != dtype:
        raise TypeError(f"torch has no dtype like {dtype}; choose one of torch's")
    return found


@cache
def has_torch_dtype(dtype: DType) -> bool:
    """In either byte order."""
    return isinstance(getattr(torch, dtype.name, None), torch.dtype)


def result_dtype(sources: Collection[torch.dtype], wanted: Any) -> torch.dtype:
    """`wanted`, in either library's terms, or else torch's promotion of the sources."""
    if wanted is not None:
        return wanted if isinstance(wanted, torch.dtype) else torch_dtype(as_dtype(wanted))
    try:
        return reduce(torch.promote_types, sources)
    except RuntimeError:
        names = " and ".join(map(str, dict.fromkeys(sources)))
        raise TypeError(f"torch has no common type for {names}; pass dtype=") from None


def cast(x: torch.Tensor, dtype: DType) -> torch.Tensor:
    # The adjoint of a cast to complex is the real part, which `to` would warn about.
    target = torch_dtype(dtype)
    return (x.real if x.is_complex() and target.is_floating_point else x).to(target)


def casts_beyond_numpy(*dtypes: torch.dtype) -> bool:
    """Whether the dtypes differ and NumPy lacks one, so that no plan can run the cast."""
    return len(set(dtypes)) > 1 and any(numpy_dtype(dtype).names for dtype in dtypes)


def judged_dtype(dtype: torch.dtype) -> DType:
    """The dtype to which `casting` applies."""
    return numpy_dtype(torch.complex64 if dtype is torch.complex32 else dtype)
