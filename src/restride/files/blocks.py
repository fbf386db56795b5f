"""Blocks that are long runs of bytes in both a source and a destination."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restride.engines.moves import Strided
from restride.grids import Box, grid
from restride.plans.operands import Dims

WRITE_BIAS = 4
"""How much longer than a read run a written one should be: a partial page costs more to write."""


class Runs(NamedTuple):
    """The bytes of a block, in the order in which they lie, from the lowest of them."""

    starts: list[int]
    length: int


def major_to_minor(array: Strided) -> list[int]:
    return sorted(range(len(array.dims)), key=lambda axis: -abs(array.strides[axis]))


def blocks(source: Strided, destination: Strided, most_items: int) -> Iterator[Box]:
    """Cover two arrays of one shape, in the destination's order. The first block is the largest."""
    dims = source.dims
    extents = [1] * len(dims)
    growing = [(major_to_minor(source), WRITE_BIAS), (major_to_minor(destination), 1)]

    def run_end(order: list[int], weight: int) -> tuple[int, int]:
        """The weighted length of the runs, and the axis that ends them."""
        depth = max(depth for depth, axis in enumerate(order) if extents[axis] < dims[axis])
        return weight * prod(extents[axis] for axis in order[depth:]), order[depth]

    while (items := prod(extents)) < prod(dims):
        _, axis = min(run_end(*side) for side in growing)
        grown = min(2 * extents[axis], dims[axis], most_items // (items // extents[axis]))
        if grown <= extents[axis]:
            break
        extents[axis] = grown
    return grid(dims, extents, major_to_minor(destination))


def runs(array: Strided, extents: Dims, gap: int = 0) -> Runs:
    """Of a block of `array`. A run goes on over gaps of up to `gap` bytes."""
    starts, length = np.zeros(1, np.int64), array.dtype.itemsize
    for axis in reversed(major_to_minor(array)):
        stride = abs(array.strides[axis])
        if stride <= length + gap:
            length += (extents[axis] - 1) * stride
        else:
            starts = np.add.outer(np.arange(extents[axis]) * stride, starts).ravel()
    return Runs(starts.tolist(), length)


def layout_of(array: NDArray[Any]) -> Strided:
    return Strided(array.shape, array.dtype, array.strides)
