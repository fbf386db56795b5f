"""Hops that keep the shape, such as a square's: blocks trade places along short cycles.

Each byte is copied once, and the first block of each cycle once more, through the cache.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from restride.inplace.hops import SCRATCH, Hop
from restride.inplace.permutation import Permutation
from restride.moves.blocking import box_at, grid
from restride.moves.moves import Move
from restride.plans.operands import Dims

BLOCK = 1 << 20
"""The most bytes in a block. Its scratch should stay in the cache."""
SMALLEST_FILL = 1 / 16
SHORTEST_RUN = 128
"""Blocks that fill less of `BLOCK`, or whose rows have fewer bytes, lose to slabs."""


class _Routes(NamedTuple):
    """A block goes into the scratch and out of it, or straight to its new place."""

    park: Move
    unpark: Move
    across: Move


def block_extents(permutation: Permutation, capacity: int) -> Dims | None:
    """The extents of blocks that the permutation maps onto each other, if good ones exist."""
    dims, axes, _ = permutation
    if tuple(dims[axis] for axis in axes) != dims:
        return None
    capacity = min(capacity, BLOCK)
    extents = list(dims)
    # The axes of a cycle must be cut alike. Outer ones go first, which keeps the rows long.
    for cycle in sorted({_cycle(axes, axis) for axis in axes}, key=max):
        while permutation.bytes_in(extents) > capacity and (side := extents[min(cycle)]) > 1:
            next_lower_power = 1 << ((side - 1).bit_length() - 1)
            for axis in cycle:
                extents[axis] = next_lower_power
    last_cut = max((axis for axis in axes if extents[axis] < dims[axis]), default=0)
    is_good = (
        permutation.bytes_in(extents) >= capacity * SMALLEST_FILL
        and permutation.bytes_in(extents[last_cut:]) >= SHORTEST_RUN
    )
    return tuple(extents) if is_good else None


def _cycle(axes: Dims, first: int) -> frozenset[int]:
    cycle = [first]
    while axes[cycle[-1]] != first:
        cycle.append(axes[cycle[-1]])
    return frozenset(cycle)


def swap_hops(permutation: Permutation, extents: Dims) -> Iterator[Hop]:
    dims, axes, _ = permutation
    old, new = permutation.old_strides, permutation.new_strides

    @cache
    def routes(block: Dims) -> _Routes:
        parked = permutation.strides(block, axes)
        return _Routes(
            park=permutation.move(block, old, parked),
            unpark=permutation.move(block, parked, new),
            across=permutation.move(block, old, new),
        )

    moved: set[Dims] = set()
    for first in grid(dims, extents):
        if first.corner in moved:
            continue
        cycle = [first]
        while (corner := tuple([cycle[-1].corner[axis] for axis in axes])) != first.corner:
            moved.add(corner)
            cycle.append(box_at(corner, dims, extents))
        yield Hop((routes(first.extents).park,), first.offset(old), SCRATCH)
        for block in reversed(cycle[1:]):
            yield Hop((routes(block.extents).across,), block.offset(old), block.offset(new))
        yield Hop((routes(first.extents).unpark,), SCRATCH, first.offset(new))
