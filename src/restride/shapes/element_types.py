"""XLA's element types, and the NumPy and ml_dtypes dtypes that hold them."""

from __future__ import annotations

import enum
import re
from functools import cached_property
from typing import Any

import numpy as np

from restride.threads import import_late

from .checks import ShapeError, abridge


class ElementType(enum.Enum):
    """The type of an array's elements. A member has XLA's name, and its dtype's name as value."""

    pred = "bool"
    s1 = "int1"
    s2 = "int2"
    s4 = "int4"
    s8 = "int8"
    s16 = "int16"
    s32 = "int32"
    s64 = "int64"
    u1 = "uint1"
    u2 = "uint2"
    u4 = "uint4"
    u8 = "uint8"
    u16 = "uint16"
    u32 = "uint32"
    u64 = "uint64"
    f16 = "float16"
    bf16 = "bfloat16"
    f32 = "float32"
    f64 = "float64"
    c64 = "complex64"
    c128 = "complex128"
    f8e5m2 = "float8_e5m2"
    f8e5m2fnuz = "float8_e5m2fnuz"
    f8e4m3 = "float8_e4m3"
    f8e4m3fn = "float8_e4m3fn"
    f8e4m3fnuz = "float8_e4m3fnuz"
    f8e4m3b11fnuz = "float8_e4m3b11fnuz"
    f8e3m4 = "float8_e3m4"
    f8e8m0fnu = "float8_e8m0fnu"
    f6e2m3fn = "float6_e2m3fn"
    f6e3m2fn = "float6_e3m2fn"
    f4e2m1fn = "float4_e2m1fn"

    @classmethod
    def of(cls, dtype: Any) -> ElementType:
        """The element type for an XLA name, a dtype's full name, or any library's dtype.

        NumPy's short codes are not read, because they clash: "u8" is XLA's uint8 here.
        """
        if isinstance(dtype, cls):
            return dtype
        name = dtype if isinstance(dtype, str) else _dtype_name(dtype)
        try:
            return cls.__members__.get(name) or cls(name)
        except ValueError:
            raise ShapeError(
                f"XLA has no element type for '{abridge(name)}'; "
                f"use one of {', '.join(cls.__members__)}"
            ) from None

    @cached_property
    def bits(self) -> int:
        """The width of a value: the first number in the name, and a whole byte for pred."""
        width = re.search("[0-9]+", self.name)
        return int(width[0]) if width else 8

    @property
    def itemsize(self) -> int:
        """The bytes that one element takes when it is not packed."""
        return -(-self.bits // 8)

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype, from ml_dtypes where NumPy has none."""
        if hasattr(np, self.value):
            return np.dtype(self.value)
        ml_dtypes = import_late("ml_dtypes")  # Slow to import, and most programs never get here.
        if not hasattr(ml_dtypes, self.value):
            raise ShapeError(f"ml_dtypes {ml_dtypes.__version__} lacks {self.value}; upgrade it")
        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, self.value))
        return dtype

    def extremes(self) -> tuple[float, float]:
        """The lowest and the highest value, which are infinite where the type has infinities."""
        if self is ElementType.pred:
            return 0, 1
        if self.name.startswith("u"):
            return 0, 2**self.bits - 1
        if self.name.startswith("s"):
            return -(2 ** (self.bits - 1)), 2 ** (self.bits - 1) - 1
        if self.name.startswith("c"):
            raise ShapeError(
                f"{self} has no lowest or highest value: complex numbers are unordered"
            )
        if "fn" not in self.name:  # "fn" stands for "finite".
            return -np.inf, np.inf
        limits = import_late("ml_dtypes").finfo(self.dtype)
        return float(limits.min), float(limits.max)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"ElementType.{self.name}"


def _dtype_name(dtype: Any) -> str:
    if isinstance(dtype, np.dtype | type):
        dtype = np.dtype(dtype)
        if not dtype.isnative:
            raise ShapeError(
                f"XLA has no byte-swapped element types, got {abridge(dtype)}; "
                "convert with x.astype(x.dtype.newbyteorder())"
            )
        return str(dtype.name)
    # Other libraries print their dtypes as "torch.float32".
    return str(dtype).rpartition(".")[2]
