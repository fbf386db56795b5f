"""Requests that join many arrays into one."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, product
from math import prod
from operator import sub
from typing import Literal, NamedTuple

from restride.plans.axes import with_size, wrap_axis
from restride.plans.casting import Casting
from restride.plans.encodings import BYTES
from restride.plans.fill import Fill
from restride.plans.operands import Dims, DType, Group, Operands, one_by_one
from restride.plans.plan import Plan, Planned, Request
from restride.plans.steps import Join, Pad, Reshape, Step

STRING_OVERHEAD = 16
Side = Literal["left", "right"]


class Summary(NamedTuple):
    """All that the size of a join depends on, however many unlike operands it has."""

    operands: int
    items: int
    smallest: Dims
    largest: Dims
    totals: Dims
    """The least, the greatest and the sum of the sizes on each axis."""

    @property
    def extremes(self) -> Operands:
        """Two operands that can be joined only if all of them can."""
        return Group(self.smallest, BYTES), Group(self.largest, BYTES)

    def short_axes(self, padded: Dims) -> list[int]:
        """Those on which some operand falls short of these sizes."""
        return [axis for axis, size in enumerate(self.smallest) if size != padded[axis]]


class Joining(Request):
    """A join of operands that can be placed one group at a time, each after the last."""

    promotes = True

    @abstractmethod
    def joined(self, summary: Summary) -> tuple[int, Dims] | None:
        """The result's axis along which the operands follow each other, if any, and its sizes."""

    def part_of(self, result: Dims) -> Request:
        """The request that makes, of some operands, their stretch of this result."""
        return self


@dataclass(frozen=True)
class Concat(Joining):
    axis: int | None = 0

    def joined(self, summary: Summary) -> tuple[int, Dims]:
        if self.axis is None:
            return 0, (summary.items,)
        self.steps(summary.extremes)  # It raises if the sizes disagree.
        axis = self.axis % len(summary.largest)
        return axis, with_size(summary.largest, axis, summary.totals[axis])

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        if self.axis is None:
            flatten = Reshape(tuple((prod(group.dims),) for group in operands))
            return flatten, Join(0, (len(operands),))
        if not operands[0].dims:
            raise ValueError("operand 0 has rank 0 and cannot be concatenated; use stack")
        axis = wrap_axis(self.axis, len(operands[0].dims))
        _check_joinable(list(_numbered(operands)), axis)
        return (Join(axis, (len(operands),)),)


@dataclass(frozen=True)
class Stack(Joining):
    axis: int = 0
    pad: Fill | None = None
    pad_to: tuple[int | None, ...] | int | None = None
    """The padded size of each axis, or of the first. None stands for the operands' largest."""
    pad_side: Side = "right"

    def with_fills(self, change: Callable[[Fill], Fill]) -> Request:
        return self if self.pad is None else replace(self, pad=change(self.pad))

    def joined(self, summary: Summary) -> tuple[int, Dims]:
        if self.pad is None:
            self.steps(summary.extremes)  # It raises if the sizes disagree.
        dims = self._padded(summary.largest)
        axis = wrap_axis(self.axis, len(dims) + 1)
        return axis, (*dims[:axis], summary.operands, *dims[axis:])

    def part_of(self, result: Dims) -> Request:
        dims = with_size(result, self.axis % len(result))
        return self if self.pad is None else replace(self, pad_to=dims)

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        first = operands[0].dims
        axis = wrap_axis(self.axis, len(first) + 1)
        for number, dims in _numbered(operands):
            if len(dims) != len(first) or (self.pad is None and dims != first):
                remedy = "pass pad= to pad them" if len(dims) == len(first) else "ranks must agree"
                raise ValueError(
                    f"operand {number} has shape {dims} but operand 0 has shape {first}; {remedy}"
                )
        steps: list[Step] = []
        if self.pad is not None:
            self.pad.check(operands[0].dtype)
            every = zip(*(group.dims for group in operands), strict=True)
            first = self._padded(tuple(map(max, every)), operands)
            if self.pad_to is not None or any(group.dims != first for group in operands):
                starts = tuple([tuple(map(sub, first, group.dims)) for group in operands])
                is_left = self.pad_side == "left"
                steps.append(Pad((first,) * len(operands), self.pad, starts if is_left else None))
        new_axis = Reshape(((*first[:axis], 1, *first[axis:]),) * len(operands))
        return *steps, new_axis, Join(axis, (len(operands),))

    def _padded(self, largest: Dims, operands: Operands = ()) -> Dims:
        """The sizes that every operand is padded to. `operands` serve only to word an error."""
        wanted = self.pad_to
        if wanted is None:
            return largest
        if not isinstance(wanted, tuple):
            wanted = wanted, *[None] * (len(largest) - 1)
        if len(wanted) != len(largest):
            raise ValueError(
                f"pad_to={self.pad_to} does not match operands of rank {len(largest)}; "
                "give a size or None for each of their axes"
            )
        for axis, size in enumerate(wanted):
            if size is not None and largest[axis] > size:
                number = next((n for n, dims in _numbered(operands) if dims[axis] > size), 0)
                raise ValueError(
                    f"operand {number} is longer on axis {axis} than pad_to={self.pad_to} allows; "
                    f"cut it first, or pad to {largest[axis]} or more"
                )
        return tuple(
            [own if size is None else size for own, size in zip(largest, wanted, strict=True)]
        )


@dataclass(frozen=True)
class Block(Request):
    list_lengths: tuple[tuple[int, ...], ...]
    """The length of every list at each depth of the nesting, innermost first."""

    promotes = True

    def plan(
        self, operands: Operands, dtype: DType | None = None, casting: Casting = "unsafe"
    ) -> Plan:
        # A group of like operands may straddle two lists.
        return super().plan(one_by_one(operands), dtype, casting)

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        rank = max(len(self.list_lengths), *(len(group.dims) for group in operands))
        steps: list[Step] = [
            Reshape(tuple((1,) * (rank - len(group.dims)) + group.dims for group in operands))
        ]
        first_leaves = list(range(len(operands)))
        for depth, lengths in enumerate(self.list_lengths):
            axis = rank - 1 - depth
            operands = steps[-1].results(operands)
            blocks = zip(first_leaves, (group.dims for group in operands), strict=True)
            lists = [list(islice(blocks, length)) for length in lengths]
            for members in lists:
                _check_joinable(members, axis, "the block from operand" if depth else "operand")
            first_leaves = [members[0][0] for members in lists]
            steps.append(Join(axis, lengths))
        return tuple(steps)


def joining_of(request: Request) -> Joining | None:
    """The request itself if it is one, or the concat that a finished plan was made for."""
    if isinstance(request, Planned):
        match request.finished.without_casts().steps:
            case [Join(axis, [_])]:
                return Concat(axis)
            case [Reshape(shapes), Join(0, [_])] if {len(dims) for dims in shapes} == {1}:
                return Concat(None)
    return request if isinstance(request, Joining) else None


def sample_positions(rows: int, columns: int) -> list[int]:
    """The nine flat positions at which a matrix of strings is sampled, repeats included."""
    if not rows * columns:
        return []
    picks = product((0, rows // 2, rows - 1), (0, columns // 2, columns - 1))
    return [row * columns + column for row, column in picks]


def string_cost(sampled_lengths: Iterable[int]) -> int:
    """XLA's estimate of what a variable-length string costs, from the samples of all operands."""
    lengths = list(sampled_lengths)
    return STRING_OVERHEAD + sum(lengths) // max(1, len(lengths))


def _numbered(operands: Operands) -> Iterator[tuple[int, Dims]]:
    number = 0
    for group in operands:
        yield number, group.dims
        number += group.repeat


def _check_joinable(members: list[tuple[int, Dims]], axis: int, noun: str = "operand") -> None:
    first_number, first = members[0]
    others = with_size(first, axis)
    for number, dims in members:
        if len(dims) != len(first) or with_size(dims, axis) != others:
            raise ValueError(
                f"{noun} {number} has shape {dims} but {noun} {first_number} has shape {first}; "
                f"they must agree in rank and on every axis but {axis}"
            )
