"""The request that picks slices by an array of indices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from math import prod
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from restride.plans.axes import with_size, wrap_axis
from restride.plans.casting import Casting
from restride.plans.operands import Dims, DType, Group, Operands
from restride.plans.plan import Plan, Request
from restride.plans.steps import Cast, Executor, Parts, Reshape, Step
from restride.plans.values import has_masked_items


@dataclass(frozen=True, eq=False)
class Gather(Step):
    """Make an axis anew from its items at `count` indices, read in C order."""

    axis: int
    count: int
    indices: Any

    repeats_items = copies = True

    def results(self, inputs: Operands) -> Operands:
        return (Group(with_size(inputs[0].dims, self.axis, self.count), inputs[0].dtype),)

    def apply(self, executor: Executor, groups: list[Parts], inputs: Operands) -> list[Parts]:
        return [executor.gather(groups[0], inputs[0], self.axis, self.count, self.indices)]

    def batched(self, inputs: Operands, size: int) -> tuple[Step, ...]:
        return (replace(self, axis=self.axis + 1),)

    def inverse(self, inputs: Operands) -> Step:
        raise ValueError("the plan has no inverse: it may skip or repeat items")

    def __str__(self) -> str:
        return f"gather on axis {self.axis}"


@dataclass(eq=False)
class Take(Request):
    """It equals only itself, so that no cache can answer with another call's indices."""

    axis: int | None
    dims: Dims
    indices: Any = None
    """An array of these sizes. The request that stands for a whole kind has none."""
    has_sizes = True

    def with_sizes(self, change: Callable[[int], int]) -> Request:
        return Take(self.axis, tuple(map(change, self.dims)), self.indices)

    @property
    def unsized(self) -> tuple[Request, Dims]:
        return _any_take(self.axis, len(self.dims)), self.dims

    def plan(
        self, operands: Operands, dtype: DType | None = None, casting: Casting = "unsafe"
    ) -> Plan:
        """The cast follows the gather, or a library would cast the items that are skipped too."""
        steps = list(super().plan(operands, dtype, casting).steps)
        if isinstance(steps[0], Cast):
            steps.insert([*map(type, steps)].index(Gather), steps.pop(0))
        return Plan(operands, tuple(steps))

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        dims = operands[0].dims
        steps: list[Step] = []
        if self.axis is None and len(dims) != 1:
            dims = (prod(dims),)
            steps.append(Reshape((dims,)))
        axis = wrap_axis(self.axis or 0, len(dims))
        steps.append(Gather(axis, prod(self.dims), self.indices))
        if len(self.dims) != 1:
            steps.append(Reshape((with_size(dims, axis, *self.dims),)))
        return tuple(steps)


@lru_cache(maxsize=64)
def _any_take(axis: int | None, rank: int) -> Take:
    return Take(axis, (0,) * rank)


def check_index_range(lowest: int, highest: int, length: int | None) -> None:
    """A length of None stands for the longest that there can be."""
    size = 1 << 63 if length is None else length
    for index in highest, lowest:
        if not -size <= index < size:
            axis = "any axis" if length is None else f"an axis of size {length}"
            raise IndexError(f"index {index} is out of bounds for {axis}")


def int64_indices(indices: Any) -> NDArray[np.int64]:
    """Dense and in C order, as the kernels read them."""
    if has_masked_items(indices):
        raise ValueError("some indices are masked; pass indices.compressed()")
    array = np.asarray(indices)
    kind = array.dtype.kind
    if kind != "i" and array.size:
        if kind != "u" and not all([type(index) is int for index in array.flat]):
            refuse_indices(array.dtype)
        if array.itemsize == 8:  # Narrowing these could bring an index into range.
            check_index_range(int(array.min()), int(array.max()), None)
    return np.asarray(array, np.int64, "C")


def refuse_indices(dtype: Any) -> NoReturn:
    remedy = "; for a mask, pass its nonzero()[0]" if "bool" in str(dtype) else ""
    raise TypeError(f"indices must be integers, got {dtype}{remedy}")
