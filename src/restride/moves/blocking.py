"""Cut an index space into boxes of one size, but for those at its far edges."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from operator import add, mul, sub
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restride.moves.moves import Strided, major_to_minor
from restride.plans.operands import Dims

WRITE_BIAS = 4
"""How much longer than a read span a written one should be: a partial page costs more to write."""


class Box(NamedTuple):
    corner: Dims
    extents: Dims

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple([slice(start, start + size) for start, size in zip(*self, strict=True)])

    def of(self, array: Any) -> Any:
        return array[(*self.slices, ...)]

    def moved_by(self, corner: Dims) -> "Box":
        return Box(tuple(map(add, self.corner, corner)), self.extents)

    def overlap(self, other: "Box") -> "Box | None":
        corner = tuple(map(max, self.corner, other.corner))
        ends = map(add, self.corner, self.extents)
        other_ends = map(add, other.corner, other.extents)
        extents = tuple(map(sub, map(min, ends, other_ends), corner))
        return Box(corner, extents) if all([extent > 0 for extent in extents]) else None

    def relative_to(self, other: "Box") -> "Box":
        return Box(tuple(map(sub, self.corner, other.corner)), self.extents)

    def offset(self, strides: Sequence[int]) -> int:
        return sum(map(mul, self.corner, strides))


def box_at(corner: Dims, dims: Dims, extents: Sequence[int]) -> Box:
    sides = zip(corner, dims, extents, strict=True)
    return Box(corner, tuple([min(extent, size - start) for start, size, extent in sides]))


def grid(dims: Dims, extents: Sequence[int], order: Sequence[int] | None = None) -> Iterator[Box]:
    """The boxes that cover `dims`. `order` lists the axes from slowest-varying to fastest."""
    order = order or range(len(dims))
    places = [order.index(axis) for axis in range(len(dims))]
    for starts in product(*[range(0, dims[axis], extents[axis]) for axis in order]):
        yield box_at(tuple([starts[place] for place in places]), dims, extents)


def long_spans(
    dims: Dims,
    sides: Sequence[tuple[Sequence[int], int]],
    most_items: int,
    least: Sequence[int] | None = None,
) -> list[int]:
    """The extents of a box whose spans are as long as can be on every side.

    A side is its axes from major to minor, and how much an item counts towards its spans. The
    extents are multiples of `least`, where they are not whole axes.
    """
    least = least or [1] * len(dims)
    extents = list(least)

    def span_end(order: Sequence[int], weight: int) -> tuple[int, int]:
        """The weighted length of the spans, and the axis that ends them."""
        depth = max(depth for depth, axis in enumerate(order) if extents[axis] < dims[axis])
        return weight * prod(extents[axis] for axis in order[depth:]), order[depth]

    while (items := prod(extents)) < prod(dims):
        _, axis = min(span_end(*side) for side in sides)
        grown = min(2 * extents[axis], most_items // (items // extents[axis]))
        grown = dims[axis] if grown >= dims[axis] else grown - grown % least[axis]
        if grown <= extents[axis]:
            break
        extents[axis] = grown
    return extents


def spans(array: Strided, extents: Dims, gap: int = 0) -> tuple[NDArray[np.int64], int]:
    """The starts of a block's spans, from the lowest, and their length. They bridge small gaps."""
    starts, length = np.zeros(1, np.int64), array.dtype.itemsize
    for axis in reversed(major_to_minor(array.strides)):
        stride = abs(array.strides[axis])
        if stride <= length + gap:
            length += (extents[axis] - 1) * stride
        else:
            starts = np.add.outer(np.arange(extents[axis]) * stride, starts).ravel()
    return starts, length
