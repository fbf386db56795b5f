"""A move, its loops and its operation, and how its operands lie in memory."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from math import prod
from typing import Any, Literal, NamedTuple

from restride.moves.symbols import larger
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

    @property
    def is_dense(self) -> bool:
        """In C order."""
        dense = dense_strides(self.dims, range(len(self.dims)), self.dtype.itemsize)
        axes = zip(self.dims, self.strides, dense, strict=True)
        return all(stride == wanted or size == 1 for size, stride, wanted in axes)

    @staticmethod
    def dense(group: Group, order: Sequence[int] | None = None) -> "Strided":
        strides = dense_strides(group.dims, order or range(len(group.dims)), group.dtype.itemsize)
        return Strided(group.dims, group.dtype, strides, group.repeat)


def layout_of(array: Any) -> Strided:
    return Strided(array.shape, array.dtype, array.strides)


def memory_of(arrays: Iterable[Any]) -> tuple[Strided, ...]:
    alike = groupby([(x.shape, x.dtype, x.strides) for x in arrays])
    return tuple([Strided(*layout, len(list(same))) for layout, same in alike])


def dense_strides(dims: Sequence[int], order: Sequence[int], item: int) -> Dims:
    """`order` lists the axes from major to minor."""
    strides = [0] * len(dims)
    for axis in reversed(order):
        strides[axis] = item
        item *= larger(dims[axis], 1)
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

    @property
    def strides(self) -> tuple[int, int]:
        return self.source, self.destination

    def __str__(self) -> str:
        return f"({self.extent}, {_stride_text(self.source)}, {_stride_text(self.destination)})"


def iterations(loops: Iterable[Loop]) -> int:
    """How many times the innermost body runs."""
    return prod([loop.extent for loop in loops])


def is_table(stride: int) -> bool:
    """Whether the stride steps from operand to operand."""
    return not -OPERAND // 2 < stride < OPERAND // 2


def _stride_text(stride: int) -> str:
    return "next operand" if is_table(stride) else str(stride)


class Operation(NamedTuple):
    """What a move does to each item."""

    kind: Literal["copy", "cast", "fill", "pack"]
    source: DType
    destination: DType
    constant: bytes = b""
    """For a fill, the item that takes the place of a source operand."""
    packing: tuple[int, int] = 1, 1
    """How many elements share a byte on each side. The move counts as if each had its own."""
    saturates: bool = False
    """Whether a cast turns what is too large into the largest number."""
    scales: bool = False
    """Whether a cast applies the call's scale and offset."""
    bits: int = 0
    """For integers that are packed into fewer bits than they have. An item is then as many of them
    as fill whole bytes, and `packing` only tells which side is packed."""
    indexed: tuple[int, int] | None = None
    """The size and stride of an axis that the call's indices pick from. Each index then counts as
    an operand, so a loop over the indices is a loop over a table."""

    @staticmethod
    def copy(dtype: DType) -> "Operation":
        return Operation("copy", dtype, dtype)


class Move(NamedTuple):
    """For every index of `loops`, carry one item from the source to the destination."""

    loops: tuple[Loop, ...]
    """Outermost first."""
    source: int
    destination: int
    operation: Operation

    @property
    def nbytes(self) -> int:
        """The bytes written."""
        return iterations(self.loops) * self.operation.destination.itemsize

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
        return Move(merged(forwards), source, destination, self.operation)


def merged(loops: Sequence[tuple[int, int, int]]) -> tuple[Loop, ...]:
    """Drop unit loops, sort by destination stride and fuse neighbours that run on."""
    inner_first: list[Loop] = []
    repeating = [loop for loop in loops if loop[0] != 1]
    for extent, source, destination in sorted(repeating, key=lambda loop: loop[2]):
        if inner_first:
            count, inner_source, inner_destination = inner_first[-1]
            if source == count * inner_source and destination == count * inner_destination:
                inner_first[-1] = Loop(count * extent, inner_source, inner_destination)
                continue
        inner_first.append(Loop(extent, source, destination))
    return tuple(inner_first[::-1])
