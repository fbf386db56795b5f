"""Cut an index space into boxes of one size, but for those at its far edges."""

from collections.abc import Iterator, Sequence
from itertools import product
from operator import mul
from typing import NamedTuple

from restride.plans.operands import Dims


class Box(NamedTuple):
    corner: Dims
    extents: Dims

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(slice(start, start + size) for start, size in zip(*self, strict=True))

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
