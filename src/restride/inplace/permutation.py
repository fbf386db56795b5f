"""What an in-place transpose has to do, in its simplest terms."""

from collections.abc import Sequence
from math import gcd, prod
from typing import NamedTuple

import numpy as np

from restride.moves.moves import Loop, Move, Operation, Strided, merged
from restride.plans.operands import Dims, DType, Group

WIDEST_ITEM = 16
"""Wider items become an axis of their own, so that even one of them can be cut."""


class Permutation(NamedTuple):
    """Of a C-ordered array. No axis has size 1, and no two stay neighbours."""

    dims: Dims
    axes: Dims
    item: DType

    @staticmethod
    def of(dims: Dims, axes: Dims, itemsize: int) -> "Permutation":
        width = gcd(itemsize, WIDEST_ITEM)
        whole = Permutation((*dims, itemsize // width), (*axes, len(dims)), np.dtype(f"V{width}"))
        loops = whole.move(whole.dims, whole.old_strides, whole.new_strides).loops
        old_order = sorted(loops, key=lambda loop: -loop.source)
        sizes = tuple(loop.extent for loop in old_order)
        return Permutation(sizes, tuple(map(old_order.index, loops)), whole.item)

    @property
    def nbytes(self) -> int:
        return self.bytes_in(self.dims)

    @property
    def old_strides(self) -> Dims:
        return self.strides(self.dims)

    @property
    def new_strides(self) -> Dims:
        """Where each of the old axes steps to in the result."""
        return self.strides(self.dims, self.axes)

    def bytes_in(self, extents: Sequence[int]) -> int:
        return prod(extents) * self.item.itemsize

    def strides(self, extents: Dims, order: Sequence[int] | None = None) -> Dims:
        """Of a dense box whose axes lie in `order`."""
        return Strided.dense(Group(extents, self.item), order).strides

    def move(self, extents: Dims, source: Dims, destination: Dims) -> Move:
        """Carries a box from one set of strides to another."""
        loops = merged(list(map(Loop, extents, source, destination)))
        return Move(loops, 0, 0, Operation.copy(self.item))
