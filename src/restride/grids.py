"""Cut an index space into boxes of one size, but for those at its far edges."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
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


def long_runs(dims: Dims, sides: Sequence[tuple[Sequence[int], int]], most_items: int) -> list[int]:
    """The extents of a box whose runs are as long as can be on every side.

    A side is its axes from major to minor, and how much an item counts towards its runs.
    """
    extents = [1] * len(dims)

    def run_end(order: Sequence[int], weight: int) -> tuple[int, int]:
        """The weighted length of the runs, and the axis that ends them."""
        depth = max(depth for depth, axis in enumerate(order) if extents[axis] < dims[axis])
        return weight * prod(extents[axis] for axis in order[depth:]), order[depth]

    while (items := prod(extents)) < prod(dims):
        _, axis = min(run_end(*side) for side in sides)
        grown = min(2 * extents[axis], dims[axis], most_items // (items // extents[axis]))
        if grown <= extents[axis]:
            break
        extents[axis] = grown
    return extents
