"""Which casts the kernels fuse: those on whose every result NumPy and torch agree."""

from functools import lru_cache
from typing import Literal, NamedTuple

from restride.engines.native.targets import Target
from restride.plans.operands import DType


class Scalar(NamedTuple):
    kind: Literal["bool", "int", "uint", "float", "bfloat", "packed", "loose"]
    """The elements of one packed byte, at a byte each, are one "loose" or "bool" scalar."""
    size: int
    swapped: bool = False


class Conversion(NamedTuple):
    source: Scalar
    destination: Scalar

    def __str__(self) -> str:
        return " to ".join(
            f"{'swapped ' * swapped}{kind}{8 * size}" for kind, size, swapped in self
        )


COPY = Conversion(Scalar("uint", 1), Scalar("uint", 1))
PACKED = Scalar("packed", 1)


@lru_cache(maxsize=256)
def conversion_between(source: DType, destination: DType, target: Target) -> Conversion | None:
    """The conversion of one real number, or None where the array's library must cast."""
    if source.kind == destination.kind == "c":
        parts = [_part_of_complex(dtype) for dtype in (source, destination)]
        return Conversion(*parts) if max(part.size for part in parts) <= 8 else None
    old, new = _scalar(source), _scalar(destination)
    if old is None or new is None:
        return None
    only_swaps = old[:2] == new[:2]
    if not only_swaps and not _is_exact(old, new, target):
        return None
    return Conversion(old, new)


def _is_exact(old: Scalar, new: Scalar, target: Target) -> bool:
    if ("float", 2) in (old[:2], new[:2]) and not target.converts_float16:
        return False
    from_float = old.kind in ("float", "bfloat")
    if new.kind in ("int", "uint"):
        return not from_float  # Out of range, the result depends on the instruction chosen.
    if new.size == 2:
        return old.size <= (4 if from_float else 2)  # Libraries differ on rounding twice.
    return new.kind != "bool"


def _scalar(dtype: DType) -> Scalar | None:
    swapped = not dtype.isnative
    if dtype.name == "bfloat16":
        return None if swapped else Scalar("bfloat", 2)
    if dtype.name == "bool":
        return Scalar("bool", 1)
    for kind in "int", "uint", "float":
        if dtype.name == f"{kind}{8 * dtype.itemsize}" and dtype.itemsize <= 8:
            return Scalar(kind, dtype.itemsize, swapped)
    return None


def _part_of_complex(dtype: DType) -> Scalar:
    return Scalar("float", dtype.itemsize // 2, not dtype.isnative)
