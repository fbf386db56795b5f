"""Cutting an array into pieces for parallel work, as XLA's CPU backend does."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import prod

from .arrays import Shape, as_array_shape
from .checks import INT64_MAX, ShapeError, abridge, integer, integers
from .tiling import Dims, ravel, unravel, within


@dataclass(frozen=True)
class Partition:
    """A grid of pieces that covers an array, made by `partition`. `x[pieces[i]]` is piece i.

    Attributes:
        dims: The array's logical sizes.
        axes: The logical dimensions that are cut, slowest-varying first.
        counts: The number of pieces along each of `axes`.
        even: Whether a remainder is spread over the first pieces, instead of going to the last.
    """

    dims: Dims
    axes: Dims
    counts: Dims
    even: bool

    def bounds(self, piece: int) -> tuple[tuple[int, int], ...]:
        """The piece's (start, size) along each of `axes`."""
        piece = integer(piece, "piece")
        total = len(self)
        if not -total <= piece < total:
            raise IndexError(f"piece {piece} is out of range for a partition of {total} pieces")
        positions = unravel(piece % total, self.counts)
        return tuple(map(self._span, self.axes, self.counts, positions))

    def locate(self, index: Iterable[int] | int) -> int:
        """The number of the piece that holds the element at `index`."""
        index = integers(index, "index")
        if not within(index, self.dims):
            raise IndexError(f"index {abridge(index)} is out of bounds for sizes {self.dims}")
        positions = [
            bisect_right(range(count), index[axis], key=partial(self._start, axis, count)) - 1
            for axis, count in zip(self.axes, self.counts, strict=True)
        ]
        return ravel(positions, self.counts)

    def _start(self, axis: int, count: int, position: int) -> int:
        step, remainder = divmod(self.dims[axis], count)
        return position * step + (min(position, remainder) if self.even else 0)

    def _span(self, axis: int, count: int, position: int) -> tuple[int, int]:
        start = self._start(axis, count, position)
        stop = self._start(axis, count, position + 1) if position + 1 < count else self.dims[axis]
        return start, stop - start

    def __getitem__(self, piece: int) -> tuple[slice, ...]:
        slices = [slice(0, size) for size in self.dims]
        for axis, (start, size) in zip(self.axes, self.bounds(piece), strict=True):
            slices[axis] = slice(start, start + size)
        return tuple(slices)

    def __len__(self) -> int:
        return prod(self.counts)

    def __iter__(self) -> Iterator[tuple[slice, ...]]:
        return map(self.__getitem__, range(len(self)))

    def _repr_svg_(self) -> str:
        from .pictures import draw_svg

        return draw_svg(self)


def partition(
    shape: Shape | str | tuple[int, ...] | list[int],
    target: int | None = None,
    *,
    counts: Iterable[int] | None = None,
    even: bool = False,
) -> Partition:
    """Cut an array into at most `target` pieces along its slowest-varying dimensions.

    Args:
        shape: A shape or its text, whose layout gives the order, or the sizes of a row-major array.
        target: The most pieces to make. Fewer result where the sizes allow no better.
        counts: In place of `target`, the number of pieces along each leading physical dimension.
        even: Spread each remainder, so that sizes differ by at most one. Otherwise the last piece
            takes all of it, as in XLA.
    """
    if isinstance(shape, tuple | list):
        sizes = dims = integers(shape, "shape")
        order = tuple(range(len(dims)))
    else:
        array = as_array_shape(shape)
        tiling = array.tiling()
        dims, order, sizes = array.dims, tiling.order, tiling.dims
    if not dims or min(dims) < 1:
        raise ShapeError(
            f"cannot partition sizes {abridge(dims)}: "
            "it takes at least one dimension, and every size at least 1"
        )

    if target is not None and counts is None:
        counts = _assign_counts(sizes, integer(target, "target"))
    elif counts is not None and target is None:
        counts = _checked_counts(sizes, integers(counts, "counts"))
    else:
        raise TypeError("partition takes either a target number of pieces or counts=")
    return Partition(dims, order[: len(counts)], counts, bool(even))


def _assign_counts(sizes: Dims, target: int) -> Dims:
    if target < 1:
        raise ShapeError(f"the target must be at least 1 piece, got {target}")
    taken, available = 1, sizes[0]
    while available < target and taken < len(sizes):
        available *= sizes[taken]
        taken += 1
    target = min(target, available)

    # XLA truncates a floating-point root, so 64 over three dimensions starts from 3 and not 4.
    root = int(target ** (1.0 / taken))
    counts = [min(size, root) for size in sizes[:taken]]
    total = prod(counts)
    for position, count in enumerate(counts):
        others = total // count
        counts[position] = max(count, min(sizes[position], target // others))
        total = others * counts[position]
    return tuple(counts)


def _checked_counts(sizes: Dims, counts: Dims) -> Dims:
    if not 1 <= len(counts) <= len(sizes):
        raise ShapeError(f"give from 1 to {len(sizes)} counts, got {len(counts)}")
    for count, size in zip(counts, sizes, strict=False):
        if not 1 <= count <= size:
            raise ShapeError(f"a dimension of size {size} gives 1 to {size} pieces, not {count}")
    if prod(counts) > INT64_MAX:
        raise ShapeError(f"counts {abridge(counts)} give 2^63 pieces or more")
    return counts
