"""The logical steps that plans are made of.

A step maps a list of operands to another. Sizes and dtypes are given once per `Group`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from math import inf
from typing import Any, NamedTuple, Protocol

from restride.plans.axes import inverse_permutation, kept_axes, with_size
from restride.plans.casting import keeps_values
from restride.plans.fill import ZERO, Fill
from restride.plans.operands import Dims, DType, Group, Operands, listed, type_name

Parts = list[Any]
"""One group, as an executor holds it: its arrays, or the regions of memory that make it up."""
Pieces = tuple[tuple[int, int], ...]
"""Pairs of a length and how many pieces in a row have it."""


class Run(NamedTuple):
    """Adjacent items of an axis. `start` is the lowest, even if they are read backwards."""

    start: int
    length: int
    backwards: bool = False


class Cycle(NamedTuple):
    runs: tuple[Run, ...]
    times: int = 1

    @property
    def period(self) -> int:
        return sum([run.length for run in self.runs])


Cycles = tuple[Cycle, ...]


class Executor(Protocol):
    """Carries out steps a group at a time. `old` is what the group was before the step."""

    def permute(self, parts: Parts, axes: Dims) -> Parts: ...
    def reshape(self, parts: Parts, old: Group, dims: Dims) -> Parts: ...
    def pad(self, parts: Parts, old: Group, dims: Dims, corner: Dims, fill: Fill) -> Parts: ...
    def slice(self, parts: Parts, dims: Dims, corner: Dims) -> Parts: ...
    def splice(self, parts: Parts, old: Group, axis: int, cycles: Cycles) -> Parts: ...
    def gather(self, parts: Parts, old: Group, axis: int, count: int, indices: Any) -> Parts: ...
    def cast(self, parts: Parts, old: Group, dtype: DType) -> Parts: ...
    def join(self, members: list[Parts], old: Operands, axis: int) -> Parts: ...
    def split(self, parts: Parts, old: Group, axis: int, pieces: Pieces) -> list[Parts]: ...
    def encode(self, parts: Parts, old: Group, step: Any) -> Parts: ...


class Step(ABC):
    @abstractmethod
    def results(self, inputs: Operands) -> Operands: ...

    @abstractmethod
    def apply(self, executor: Executor, groups: list[Parts], inputs: Operands) -> list[Parts]:
        """The step in the executor's terms, which is how it both runs and folds."""

    @abstractmethod
    def batched(self, inputs: Operands, size: int) -> tuple["Step", ...]:
        """The same for operands that have a new first axis."""

    @property
    def repeats_items(self) -> bool:
        """Whether it may read an item twice. Its adjoint then sums, which only a library can."""
        return False

    @property
    def copies(self) -> bool:
        """Whether a library's result for it is always new memory, and never a view."""
        return False

    def folds(self, inputs: Operands) -> bool:
        """Whether moves can do it. Otherwise the array's library must."""
        return True

    def follow(self, strides: list[float], first: Group) -> list[float]:
        """Where the first operand's strides end up. An axis that has none of them gets infinity."""
        return strides

    @abstractmethod
    def inverse(self, inputs: Operands) -> "Step":
        """The step that turns the results back into `inputs`."""

    def tangent(self) -> "Step":
        """The linear part of this step."""
        return self

    def adjoint(self, inputs: Operands) -> "Step":
        """The transpose of the linear part."""
        return self.inverse(inputs).tangent()


@dataclass(frozen=True)
class Permute(Step):
    axes: tuple[int, ...]

    def results(self, inputs: Operands) -> Operands:
        return tuple(
            [
                Group(tuple([dims[axis] for axis in self.axes]), dtype, repeat)
                for dims, dtype, repeat in inputs
            ]
        )

    def inverse(self, inputs: Operands) -> Step:
        return Permute(inverse_permutation(self.axes))

    def apply(self, executor: Executor, groups: list[Parts], inputs: Operands) -> list[Parts]:
        return [executor.permute(parts, self.axes) for parts in groups]

    def batched(self, inputs: Operands, size: int) -> tuple[Step, ...]:
        return (Permute((0, *(axis + 1 for axis in self.axes))),)

    def follow(self, strides: list[float], first: Group) -> list[float]:
        return [strides[axis] for axis in self.axes]

    def __str__(self) -> str:
        return f"permute {self.axes}"


@dataclass(frozen=True)
class Resize(Step):
    """A step that gives each group new sizes."""

    shapes: tuple[Dims, ...]

    def results(self, inputs: Operands) -> Operands:
        return tuple(
            Group(dims, group.dtype, group.repeat)
            for group, dims in zip(inputs, self.shapes, strict=True)
        )

    def batched(self, inputs: Operands, size: int) -> tuple[Step, ...]:
        return (replace(self, shapes=tuple((size, *dims) for dims in self.shapes)),)


@dataclass(frozen=True)
class Reshape(Resize):
    def inverse(self, inputs: Operands) -> Step:
        return Reshape(_shapes(inputs))

    def apply(self, executor: Executor, groups: list[Parts], inputs: Operands) -> list[Parts]:
        return list(map(executor.reshape, groups, inputs, self.shapes))

    def follow(self, strides: list[float], first: Group) -> list[float]:
        places = kept_axes(first.dims, self.shapes[0]) or {}
        moved = {new: strides[old] for old, new in places.items()}
        return [moved.get(axis, inf) for axis in range(len(self.shapes[0]))]

    def __str__(self) -> str:
        return "reshape"


@dataclass(frozen=True)
class Margins(Resize):
    """A step between arrays and larger ones, in which `fill` lies around them."""

    fill: Fill = ZERO
    starts: tuple[Dims, ...] | None = None
    """Where each lies in the larger one, if not at the start of every axis."""

    @property
    def corners(self) -> tuple[Dims, ...]:
        return self.starts or tuple([(0,) * len(dims) for dims in self.shapes])

    def batched(self, inputs: Operands, size: int) -> tuple[Step, ...]:
        starts = self.starts and tuple((0, *corner) for corner in self.starts)
        return Resize.batched(replace(self, starts=starts), inputs, size)


@dataclass(frozen=True)
class Pad(Margins):
    def inverse(self, inputs: Operands) -> Step:
        return Slice(_shapes(inputs), self.fill, self.starts)

    def tangent(self) -> Step:
        return replace(self, fill=ZERO)

    def apply(self, executor: Executor, groups: list[Parts], inputs: Operands) -> list[Parts]:
        fills = repeat(self.fill)
        return list(map(executor.pad, groups, inputs, self.shapes, self.corners, fills))

    def __str__(self) -> str:
        return f"pad with {self.fill.value}"


@dataclass(frozen=True)
class Slice(Margins):
    def inverse(self, inputs: Operands) -> Step:
        return Pad(_shapes(inputs), self.fill, self.starts)

    def apply(self, executor: Executor, groups: list[Parts], inputs: Operands) -> list[Parts]:
        return list(map(executor.slice, groups, self.shapes, self.corners))

    def __str__(self) -> str:
        return "slice"


@dataclass(frozen=True)
class Join(Step):
    """Concatenate. Result i takes the next `group_counts[i]` groups."""

    axis: int
    group_counts: tuple[int, ...]

    copies = True

    def members(self, groups: Any) -> list[Any]:
        remaining = iter(groups)
        return [tuple(islice(remaining, count)) for count in self.group_counts]

    def apply(self, executor: Executor, groups: list[Parts], inputs: Operands) -> list[Parts]:
        members, olds = self.members(groups), self.members(inputs)
        return list(map(executor.join, members, olds, repeat(self.axis)))

    def batched(self, inputs: Operands, size: int) -> tuple[Step, ...]:
        return (replace(self, axis=self.axis + 1),)

    def results(self, inputs: Operands) -> Operands:
        results = []
        for groups in self.members(inputs):
            length = sum(dims[self.axis] * repeat for dims, _, repeat in groups)
            results.append(Group(with_size(groups[0].dims, self.axis, length), groups[0].dtype))
        return tuple(results)

    def inverse(self, inputs: Operands) -> Step:
        pieces = [
            tuple((dims[self.axis], repeat) for dims, _, repeat in groups)
            for groups in self.members(inputs)
        ]
        return Split(self.axis, tuple(pieces))

    def __str__(self) -> str:
        return f"join on axis {self.axis}"


@dataclass(frozen=True)
class Split(Step):
    """Cut operand i into `pieces[i]`."""

    axis: int
    pieces: tuple[Pieces, ...]

    def apply(self, executor: Executor, groups: list[Parts], inputs: Operands) -> list[Parts]:
        return [*chain(*map(executor.split, groups, inputs, repeat(self.axis), self.pieces))]

    def batched(self, inputs: Operands, size: int) -> tuple[Step, ...]:
        return (replace(self, axis=self.axis + 1),)

    def results(self, inputs: Operands) -> Operands:
        return tuple(
            Group(with_size(whole.dims, self.axis, length), whole.dtype, repeat)
            for whole, pieces in zip(inputs, self.pieces, strict=True)
            for length, repeat in pieces
        )

    def inverse(self, inputs: Operands) -> Step:
        return Join(self.axis, tuple(map(len, self.pieces)))

    def __str__(self) -> str:
        return f"split on axis {self.axis}"


@dataclass(frozen=True)
class Cast(Step):
    dtypes: tuple[DType, ...]

    def results(self, inputs: Operands) -> Operands:
        return tuple(
            Group(group.dims, dtype, group.repeat)
            for group, dtype in zip(inputs, self.dtypes, strict=True)
        )

    def inverse(self, inputs: Operands) -> Step:
        for group, dtype in zip(inputs, self.dtypes, strict=True):
            if not keeps_values(group.dtype, dtype):
                raise ValueError(
                    f"the plan has no inverse: its cast from {group.dtype} to {dtype} loses data"
                )
        return self.adjoint(inputs)

    def adjoint(self, inputs: Operands) -> Step:
        return Cast(tuple(group.dtype for group in inputs))

    def apply(self, executor: Executor, groups: list[Parts], inputs: Operands) -> list[Parts]:
        return list(map(executor.cast, groups, inputs, self.dtypes))

    def batched(self, inputs: Operands, size: int) -> tuple[Step, ...]:
        return (self,)

    def __str__(self) -> str:
        return f"cast to {listed(map(type_name, dict.fromkeys(self.dtypes)))}"


def _shapes(operands: Operands) -> tuple[Dims, ...]:
    return tuple(group.dims for group in operands)
