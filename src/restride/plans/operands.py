"""What a planner knows of arrays: their sizes and dtype."""

from collections.abc import Iterable
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

import numpy as np

from restride.shapes import ElementType, Shape

Dims = tuple[int, ...]
DType = np.dtype[Any]

MOST_LISTED = 6


class Group(NamedTuple):
    """Consecutive operands that are alike, so that a million samples plan as fast as one."""

    dims: Dims
    dtype: DType
    repeat: int = 1

    @staticmethod
    def of(shape: Shape) -> "Group":
        return Group(shape.dims, shape.element_type.dtype)

    @property
    def nbytes(self) -> int:
        return self.repeat * prod(self.dims) * self.dtype.itemsize

    def __str__(self) -> str:
        shape = f"{type_name(self.dtype)}[{','.join(map(str, self.dims))}]"
        return shape if self.repeat == 1 else f"{self.repeat} x {shape}"


Operands = tuple[Group, ...]


def regrouped(groups: Iterable[Group]) -> Operands:
    """The same operands in the fewest groups."""
    alike = groupby(groups, key=lambda group: (group.dims, group.dtype))
    return tuple(Group(dims, dtype, operand_count(same)) for (dims, dtype), same in alike)


def one_by_one(operands: Operands) -> Operands:
    return tuple(Group(dims, dtype) for dims, dtype, repeat in operands for _ in range(repeat))


def operand_count(operands: Iterable[Group]) -> int:
    return sum(group.repeat for group in operands)


def total_bytes(operands: Operands) -> int:
    return sum([group.nbytes for group in operands])


def type_name(dtype: DType) -> str:
    """XLA's name for the dtype where it has one, else NumPy's."""
    try:
        return ElementType.of(dtype).name if dtype.isnative else str(dtype)
    except (TypeError, ValueError):
        return str(dtype)


def listed(items: Iterable[object]) -> str:
    """Join the items with commas, leaving out the middle of a long list."""
    every = list(items)
    if len(every) > MOST_LISTED:
        every[MOST_LISTED - 1 : -1] = ["..."]
    return ", ".join(map(str, every))
