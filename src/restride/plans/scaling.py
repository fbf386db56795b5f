"""What `scale=` and `offset=` mean: the types that they work in, and the shapes that they take."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from restride.plans.casting import is_float, is_number
from restride.plans.operands import Dims, DType, Group, Operands


class Scaling(NamedTuple):
    """The factors as the user gave them. None leaves its step out."""

    scale: Any
    offset: Any


@cache
def working_dtype(source: DType, result: DType) -> DType:
    """NumPy's promotion of both with float32. It cannot promote two narrow floats directly."""
    return np.result_type(*[np.result_type(dtype, np.float32) for dtype in (source, result)])


def is_inexact(dtype: DType) -> bool:
    return dtype.kind == "c" or is_float(dtype)


@cache
def is_scalable(result: DType, has_dtype: bool) -> bool:
    """Whether `check_scalable` passes real operands."""
    return is_number(result) and (is_inexact(result) or (has_dtype and result.kind in "iu"))


def check_scalable(operands: Operands, result: DType, has_dtype: bool) -> None:
    for dtype in *(group.dtype for group in operands), result:
        if not is_number(dtype):
            raise TypeError(f"scale= and offset= need numbers up to complex128, not {dtype}")
        if dtype.kind == "c" and result.kind != "c":
            raise TypeError(f"scaled {dtype} does not fit {result}; pass x.real, or drop dtype=")
    if not (has_dtype or is_inexact(result)):
        raise TypeError(f"scaling {result} needs a type for the result; pass dtype='float32'")
    if not is_scalable(result, has_dtype):
        raise TypeError(f"a scaled result cannot be {result}; pass dtype='uint8' or wider")


def check_factor(name: str, factor: Group, result: Group) -> None:
    if not is_number(factor.dtype):
        raise TypeError(f"{name} must be a number or an array of numbers, got {factor.dtype}")
    if factor.dtype.kind == "c" and result.dtype.kind != "c":
        raise TypeError(f"{name} is complex, but the result is not; pass dtype='complex64'")
    if not broadcasts(factor.dims, result.dims):
        raise ValueError(
            f"{name} has shape {factor.dims}, which does not broadcast to the result's "
            f"{result.dims}; give it a size of 1 for each later axis, as in {name}[:, None, None]"
        )


def broadcasts(dims: Dims, result: Dims) -> bool:
    pairs = zip(reversed(dims), reversed(result), strict=False)
    return len(dims) <= len(result) and all([size in (1, whole) for size, whole in pairs])
