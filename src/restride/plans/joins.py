"""Requests that join many arrays into one."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from math import prod

from restride.plans.axes import with_size, wrap_axis
from restride.plans.fill import Fill
from restride.plans.operands import Dims, DType, Operands, one_by_one
from restride.plans.plan import Plan, Request
from restride.plans.steps import Join, Pad, Reshape, Step


@dataclass(frozen=True)
class Concat(Request):
    axis: int | None = 0
    promotes = True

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
class Stack(Request):
    axis: int = 0
    pad: Fill | None = None
    promotes = True

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        first = operands[0].dims
        axis = wrap_axis(self.axis, len(first) + 1)
        for number, dims in _numbered(operands):
            if len(dims) != len(first) or (dims != first and self.pad is None):
                remedy = "pass pad= to pad them" if len(dims) == len(first) else "ranks must agree"
                raise ValueError(
                    f"operand {number} has shape {dims} but operand 0 has shape {first}; {remedy}"
                )
        steps: list[Step] = []
        if self.pad is not None:
            self.pad.check(operands[0].dtype)
            if any(group.dims != first for group in operands):
                first = tuple(map(max, zip(*(group.dims for group in operands), strict=True)))
                steps.append(Pad((first,) * len(operands), self.pad))
        new_axis = Reshape(((*first[:axis], 1, *first[axis:]),) * len(operands))
        return *steps, new_axis, Join(axis, (len(operands),))


@dataclass(frozen=True)
class Block(Request):
    list_lengths: tuple[tuple[int, ...], ...]
    """The length of every list at each depth of the nesting, innermost first."""

    promotes = True

    def plan(self, operands: Operands, dtype: DType | None = None) -> Plan:
        # A group of like operands may straddle two lists.
        return super().plan(one_by_one(operands), dtype)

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
