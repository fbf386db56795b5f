"""Checks on the axes that users name."""

from collections.abc import Sequence
from operator import index
from types import EllipsisType
from typing import Any, SupportsIndex

from numpy.exceptions import AxisError

AxesLike = SupportsIndex | Sequence[SupportsIndex]
NamedAxes = SupportsIndex | str | Sequence[SupportsIndex | str | EllipsisType]
SYMBOLIC_SIZES: set[type] = set()
"""The integers of compilers, which an adapter lists here. Reading one would fix its value."""


def as_axes(axes: AxesLike, name: str = "axes") -> tuple[int, ...]:
    """One axis or several, as a tuple of plain integers."""
    if isinstance(axes, int):
        return (index(axes),)
    if isinstance(axes, set | frozenset | dict):
        raise TypeError(f"{name} must come in order, as a tuple or list; got {axes!r}")
    try:
        return tuple(map(index, axes))  # type: ignore[arg-type]
    except TypeError:
        if isinstance(axes, SupportsIndex):
            return (index(axes),)
        raise TypeError(f"{name} must be integers, got {axes!r}") from None


def as_size(size: Any) -> int:
    return size if type(size) is int or type(size) in SYMBOLIC_SIZES else index(size)


def as_sizes(sizes: Any, name: str) -> tuple[int, ...]:
    several = sizes if type(sizes) is tuple or type(sizes) is list else (sizes,)
    is_symbolic = not SYMBOLIC_SIZES.isdisjoint(map(type, several))
    return tuple(map(as_size, several)) if is_symbolic else as_axes(sizes, name)


def as_axis(axis: Any) -> int:
    """A name passes too, for an adapter whose arrays have them. `wrap_axis` refuses it."""
    return axis if type(axis) is int or isinstance(axis, str | EllipsisType) else index(axis)  # type: ignore[return-value]


def as_named_axes(axes: NamedAxes) -> tuple[int, ...]:
    several = axes if isinstance(axes, list | tuple) else [axes]
    if any([isinstance(axis, str | EllipsisType) for axis in several]):
        return tuple(map(as_axis, several))
    return as_axes(axes)  # type: ignore[arg-type]


def wrap_axis(axis: int, rank: int) -> int:
    if type(axis) is not int and isinstance(axis, str | EllipsisType):
        raise TypeError(f"axes must be integers, unless they name those of xarray; got {axis!r}")
    if not -rank <= axis < rank:
        raise AxisError(axis, rank)
    return axis % rank


def wrap_distinct_axes(axes: tuple[int, ...], rank: int) -> tuple[int, ...]:
    wrapped = tuple([wrap_axis(axis, rank) for axis in axes])
    if len(set(wrapped)) < len(wrapped):
        raise ValueError(f"repeated axis in {axes}; name each axis once")
    return wrapped


def inverse_permutation(axes: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def with_size(dims: tuple[int, ...], axis: int, *sizes: int) -> tuple[int, ...]:
    """`dims` with the size at `axis` replaced by any number of sizes."""
    return (*dims[:axis], *sizes, *dims[axis + 1 :])


def kept_axes(old: Sequence[int], new: Sequence[int]) -> dict[int, int] | None:
    """Where each axis goes in a reshape that only adds and drops axes of size 1. Else None."""
    before, after = ([axis for axis, size in enumerate(dims) if size != 1] for dims in (old, new))
    is_kept = [old[axis] for axis in before] == [new[axis] for axis in after]
    return dict(zip(before, after, strict=True)) if is_kept else None
