"""The logical steps that plans are made of.

A step maps a list of operands to another. Sizes and dtypes are given once per `Group`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import islice

from restride.plans.axes import inverse_permutation, with_size
from restride.plans.casting import keeps_values
from restride.plans.fill import ZERO, Fill
from restride.plans.operands import Dims, DType, Group, Operands, listed, type_name


class Step(ABC):
    @abstractmethod
    def results(self, inputs: Operands) -> Operands: ...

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


@dataclass(frozen=True)
class Reshape(Resize):
    def inverse(self, inputs: Operands) -> Step:
        return Reshape(_shapes(inputs))

    def __str__(self) -> str:
        return "reshape"


@dataclass(frozen=True)
class Pad(Resize):
    """Extend the end of each axis."""

    fill: Fill = ZERO

    def inverse(self, inputs: Operands) -> Step:
        return Slice(_shapes(inputs), self.fill)

    def tangent(self) -> Step:
        return Pad(self.shapes)

    def __str__(self) -> str:
        return f"pad with {self.fill.value}"


@dataclass(frozen=True)
class Slice(Resize):
    """Drop the padding, whose value is `fill`, from the end of each axis."""

    fill: Fill = ZERO

    def inverse(self, inputs: Operands) -> Step:
        return Pad(_shapes(inputs), self.fill)

    def __str__(self) -> str:
        return "slice"


@dataclass(frozen=True)
class Join(Step):
    """Concatenate. Result i takes the next `group_counts[i]` groups."""

    axis: int
    group_counts: tuple[int, ...]

    def members(self, inputs: Operands) -> list[Operands]:
        remaining = iter(inputs)
        return [tuple(islice(remaining, count)) for count in self.group_counts]

    def results(self, inputs: Operands) -> Operands:
        results = []
        for groups in self.members(inputs):
            length = sum(dims[self.axis] * repeat for dims, _, repeat in groups)
            results.append(Group(with_size(groups[0].dims, self.axis, length), groups[0].dtype))
        return tuple(results)

    def inverse(self, inputs: Operands) -> Step:
        return Split(
            self.axis,
            tuple(
                tuple((dims[self.axis], repeat) for dims, _, repeat in groups)
                for groups in self.members(inputs)
            ),
        )

    def __str__(self) -> str:
        return f"join on axis {self.axis}"


@dataclass(frozen=True)
class Split(Step):
    """Cut operand i into `pieces[i]`, a run of (length, repeat) pairs."""

    axis: int
    pieces: tuple[tuple[tuple[int, int], ...], ...]

    @property
    def lengths(self) -> list[list[int]]:
        """For each operand, the length of every piece."""
        return [[size for size, repeat in cuts for _ in range(repeat)] for cuts in self.pieces]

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

    def __str__(self) -> str:
        return f"cast to {listed(map(type_name, dict.fromkeys(self.dtypes)))}"


def _shapes(operands: Operands) -> tuple[Dims, ...]:
    return tuple(group.dims for group in operands)
