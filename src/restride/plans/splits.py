"""Requests that cut one array into many."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby, pairwise

from restride.plans.axes import with_size, wrap_axis
from restride.plans.operands import Operands, listed
from restride.plans.plan import Request
from restride.plans.steps import Pieces, Reshape, Split, Step


@dataclass(frozen=True)
class SplitBy(Request):
    """Split by exactly one of `count`, `sizes` and `at`."""

    axis: int = 0
    count: int | None = None
    sizes: tuple[int, ...] | None = None
    at: tuple[int, ...] | None = None
    uneven: bool = False

    @property
    def has_sizes(self) -> bool:  # type: ignore[override]
        return self.count is None

    def with_sizes(self, change: Callable[[int], int]) -> Request:
        sizes, at = (each and tuple(map(change, each)) for each in (self.sizes, self.at))
        return SplitBy(self.axis, self.count, sizes, at, self.uneven)

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        if (self.count, self.sizes, self.at).count(None) != 2:
            raise TypeError("split takes exactly one of count=, sizes= and at=")
        axis = wrap_axis(self.axis, len(operands[0].dims))
        length = operands[0].dims[axis]
        if self.count is not None:
            return (Split(axis, (self._equal_pieces(length, self.count),)),)
        sizes = _sizes_between(self.at, length) if self.at is not None else self.sizes
        if not sizes or min(sizes) < 0 or sum(sizes) != length:
            raise ValueError(
                f"sizes ({listed(sizes or ())}) must be lengths that add up to {length}, "
                f"the size of axis {axis}"
            )
        pieces = tuple((size, len(list(same))) for size, same in groupby(sizes))
        return (Split(axis, (pieces,)),)

    def _equal_pieces(self, length: int, count: int) -> Pieces:
        if count < 1:
            raise ValueError(f"count must be at least 1, got {count}")
        size, longer = length // count, length % count  # A symbolic length has no divmod.
        if not longer:
            return ((size, count),)
        if not self.uneven:
            raise ValueError(
                f"count={count} does not divide {length}, the size of axis {self.axis}; "
                "pass uneven=True to make the first pieces longer by one"
            )
        return (size + 1, longer), (size, count - longer)


def _sizes_between(cuts: tuple[int, ...], length: int) -> tuple[int, ...]:
    bounds = [0, *(min(cut, length) if cut >= 0 else max(cut + length, 0) for cut in cuts), length]
    if any(stop < start for start, stop in pairwise(bounds)):
        raise ValueError(f"at=({listed(cuts)}) must be in ascending order")
    return tuple(stop - start for start, stop in pairwise(bounds))


@dataclass(frozen=True)
class Unstack(Request):
    axis: int = 0

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        dims = operands[0].dims
        axis = wrap_axis(self.axis, len(dims))
        pieces = ((1, dims[axis]),)
        return Split(axis, (pieces,)), Reshape((with_size(dims, axis),))
