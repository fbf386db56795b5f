"""Requests that reorder the axes of one array."""

from abc import abstractmethod
from dataclasses import dataclass

from restride.plans.axes import NamedAxes, as_named_axes, wrap_axis, wrap_distinct_axes
from restride.plans.operands import Operands
from restride.plans.plan import Request
from restride.plans.steps import Permute, Step


class AxisOrder(Request):
    @abstractmethod
    def permutation(self, rank: int) -> tuple[int, ...]:
        """For each axis of the result, the axis of the input."""

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        rank = len(operands[0].dims)
        axes = self.permutation(rank)
        return () if axes == tuple(range(rank)) else (Permute(axes),)


@dataclass(frozen=True)
class Copy(AxisOrder):
    def permutation(self, rank: int) -> tuple[int, ...]:
        return tuple(range(rank))


@dataclass(frozen=True)
class Transpose(AxisOrder):
    axes: tuple[int, ...] | None = None

    @staticmethod
    def of(axes: NamedAxes | None) -> "Transpose":
        return Transpose(None if axes is None else as_named_axes(axes))

    def permutation(self, rank: int) -> tuple[int, ...]:
        if self.axes is None:
            return tuple(reversed(range(rank)))
        if len(self.axes) != rank:
            raise ValueError(
                f"axes {self.axes} do not match an array of rank {rank}; "
                "name every axis, or use swapaxes or moveaxis"
            )
        return wrap_distinct_axes(self.axes, rank)


@dataclass(frozen=True)
class SwapAxes(AxisOrder):
    first: int
    second: int

    def permutation(self, rank: int) -> tuple[int, ...]:
        first, second = wrap_axis(self.first, rank), wrap_axis(self.second, rank)
        axes = list(range(rank))
        axes[first], axes[second] = second, first
        return tuple(axes)


@dataclass(frozen=True)
class MoveAxis(AxisOrder):
    source: tuple[int, ...]
    destination: tuple[int, ...]

    def permutation(self, rank: int) -> tuple[int, ...]:
        if len(self.source) != len(self.destination):
            raise ValueError(
                f"source {self.source} and destination {self.destination} "
                "must name the same number of axes"
            )
        source = wrap_distinct_axes(self.source, rank)
        placed = dict(zip(wrap_distinct_axes(self.destination, rank), source, strict=True))
        others = (axis for axis in range(rank) if axis not in source)
        return tuple(placed[slot] if slot in placed else next(others) for slot in range(rank))
