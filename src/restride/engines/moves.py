"""Moves: boxes of strided loops, the form in which every plan reaches memory."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from restride.plans.operands import Dims, DType, Group, Operands

LINE = 64
"""The bytes in a cache line."""
OPERAND = 1 << 64
"""The distance from one operand to the next. An address is `operand * OPERAND + byte offset`,
so a loop over a table of operands is an ordinary loop with a very long stride."""


def split_address(address: int) -> tuple[int, int]:
    """The operand number and the signed byte offset."""
    operand = (address + OPERAND // 2) // OPERAND
    return operand, address - operand * OPERAND


class Strided(NamedTuple):
    """Consecutive arrays that lie alike in memory. Strides are in bytes."""

    dims: Dims
    dtype: DType
    strides: Dims
    repeat: int = 1

    @property
    def nbytes(self) -> int:
        return self.repeat * prod(self.dims) * self.dtype.itemsize

    @staticmethod
    def dense(group: Group, order: Sequence[int] | None = None) -> "Strided":
        strides = dense_strides(group.dims, order or range(len(group.dims)), group.dtype.itemsize)
        return Strided(group.dims, group.dtype, strides, group.repeat)


def dense_strides(dims: Sequence[int], order: Sequence[int], item: int) -> Dims:
    """`order` lists the axes from major to minor."""
    strides = [0] * len(dims)
    for axis in reversed(order):
        strides[axis] = item
        item *= dims[axis] or 1
    return tuple(strides)


def major_to_minor(strides: Sequence[int]) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


Memory = tuple[Strided, ...]


def operands_of(memory: Memory) -> Operands:
    return tuple([Group(dims, dtype, repeat) for dims, dtype, _, repeat in memory])


class Loop(NamedTuple):
    extent: int
    source: int
    destination: int

    def __str__(self) -> str:
        return f"({self.extent}, {_stride_text(self.source)}, {_stride_text(self.destination)})"


def iterations(loops: Iterable[Loop]) -> int:
    """How many times the innermost body runs."""
    return prod([loop.extent for loop in loops])


def _stride_text(stride: int) -> str:
    return "next operand" if split_address(stride)[0] else str(stride)


class Move(NamedTuple):
    """For every index of `loops`, carry one item from the source to the destination."""

    loops: tuple[Loop, ...]
    """Outermost first."""
    source: int
    destination: int
    source_dtype: DType
    destination_dtype: DType
    constant: bytes | None = None
    """For a fill, the item that takes the place of a source operand."""

    @property
    def items(self) -> int:
        return iterations(self.loops)

    @property
    def nbytes(self) -> int:
        """The bytes written."""
        return self.items * self.destination_dtype.itemsize

    @property
    def casts(self) -> bool:
        return self.source_dtype != self.destination_dtype

    def simplified(self) -> "Move":
        """The same move in the fewest loops, which walk the destination forwards."""
        source, destination = self.source, self.destination
        forwards = []
        for extent, source_stride, stride in self.loops:
            if stride < 0:
                source += (extent - 1) * source_stride
                destination += (extent - 1) * stride
                source_stride, stride = -source_stride, -stride
            forwards.append((extent, source_stride, stride))
        return Move(merged(forwards), source, destination, *self[3:])


def merged(loops: Sequence[tuple[int, int, int]]) -> tuple[Loop, ...]:
    """Drop unit loops, sort by destination stride and fuse neighbours that run on."""
    inner_first: list[Loop] = []
    for extent, source, destination in sorted(loops, key=lambda loop: loop[2]):
        if extent == 1:
            continue
        if inner_first:
            span, inner_source, inner_destination = inner_first[-1]
            if source == span * inner_source and destination == span * inner_destination:
                inner_first[-1] = Loop(span * extent, inner_source, inner_destination)
                continue
        inner_first.append(Loop(extent, source, destination))
    return tuple(inner_first[::-1])
