"""Blocks that are long runs of bytes in both a source and a destination."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restride.engines.moves import Strided, major_to_minor
from restride.grids import Box, grid, long_runs
from restride.plans.operands import Dims

WRITE_BIAS = 4
"""How much longer than a read run a written one should be: a partial page costs more to write."""


class Runs(NamedTuple):
    """The bytes of a block, in the order in which they lie, from the lowest of them."""

    starts: NDArray[np.int64]
    length: int


def blocks(source: Strided, destination: Strided, most_items: int) -> Iterator[Box]:
    """Cover two arrays of one shape, in the destination's order. The first block is the largest."""
    read, written = major_to_minor(source.strides), major_to_minor(destination.strides)
    extents = long_runs(source.dims, [(read, WRITE_BIAS), (written, 1)], most_items)
    return grid(source.dims, extents, written)


def runs(array: Strided, extents: Dims, gap: int = 0) -> Runs:
    """Of a block of `array`. A run goes on over gaps of up to `gap` bytes."""
    starts, length = np.zeros(1, np.int64), array.dtype.itemsize
    for axis in reversed(major_to_minor(array.strides)):
        stride = abs(array.strides[axis])
        if stride <= length + gap:
            length += (extents[axis] - 1) * stride
        else:
            starts = np.add.outer(np.arange(extents[axis]) * stride, starts).ravel()
    return Runs(starts, length)


def layout_of(array: NDArray[Any]) -> Strided:
    return Strided(array.shape, array.dtype, array.strides)
