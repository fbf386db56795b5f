"""Hops for any shape, in at most four copies of each byte.

A slab is a stretch of memory that fits the scratch and is a box of indices. The array is cut into
old slabs as it lies, and into new slabs as it will lie; a piece is what one of each has in
common. Like the row and column passes of Catanzaro, Keller and Garland (2014), each pass works
within one kind of slab. But slabs are thick, so pieces are long and their sizes need no common
factor:

1. Each old slab is sorted, so that every piece is one span of bytes.
2. For each new slab in turn, its pieces are gathered in the scratch, the bytes that are in its
   way move to the holes which that leaves, and it is written to its place.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from restride.inplace.hops import SCRATCH, Hop, Spans, spans_of
from restride.inplace.permutation import Permutation
from restride.moves.blocking import Box, grid
from restride.moves.moves import Move
from restride.plans.axes import with_size
from restride.plans.operands import Dims


class _Slabs(NamedTuple):
    boxes: list[Box]
    cut_axes: Dims
    """The leading axes. A slab has a range of the last of them, and one index of each other."""


class _Fragment(NamedTuple):
    """Part of a piece: where it is bound, and where it lies for now."""

    slab: int
    gathered_at: int
    place: int
    length: int

    def cut(self, length: int) -> tuple["_Fragment", "_Fragment"]:
        slab, gathered_at, place, whole = self
        rest = _Fragment(slab, gathered_at + length, place + length, whole - length)
        return _Fragment(slab, gathered_at, place, length), rest


def slab_hops(permutation: Permutation, capacity: int) -> Iterator[Hop]:
    old_order = tuple(range(len(permutation.dims)))
    old, new = (_cut(permutation, order, capacity) for order in (old_order, permutation.axes))
    sorted_order = (*new.cut_axes, *(axis for axis in old_order if axis not in new.cut_axes))

    spread = [axis for axis in sorted_order if old.boxes[0].extents[axis] > 1]
    shift = 0
    if spread != sorted(spread):
        shift = permutation.bytes_in(old.boxes[0].extents)
        yield from _sort_old_slabs(permutation, old, sorted_order)

    fragments = _pieces(permutation, old, new, shift)
    for number, box in enumerate(new.boxes):
        start = box.offset(permutation.new_strides)
        stop = start + permutation.bytes_in(box.extents)
        own = [fragment for fragment in fragments if fragment.slab == number]
        yield Hop(spans_of((f.place, f.gathered_at, f.length) for f in own), 0, SCRATCH)
        others = [fragment for fragment in fragments if fragment.slab != number]
        fragments, evictions = _evict(others, own, stop)
        yield Hop(evictions, 0, 0)
        yield Hop(tuple(_placing(permutation, box.extents, old, sorted_order)), SCRATCH, start)


def _cut(permutation: Permutation, order: Dims, capacity: int) -> _Slabs:
    strides = permutation.strides(permutation.dims, order)
    depth = next(depth for depth, axis in enumerate(order) if strides[axis] <= capacity)
    extents = list(permutation.dims)
    for axis in order[: depth + 1]:
        extents[axis] = max(1, capacity // strides[axis])
    return _Slabs(list(grid(permutation.dims, extents, order)), order[: depth + 1])


def _sort_old_slabs(permutation: Permutation, old: _Slabs, order: Dims) -> Iterator[Hop]:
    """The first and largest slab goes round to the end, so each other can move into a hole."""
    strides = permutation.old_strides
    shift = permutation.bytes_in(old.boxes[0].extents)
    for box in old.boxes:
        move = permutation.move(box.extents, strides, permutation.strides(box.extents, order))
        start = box.offset(strides)
        yield Hop((move,), start, start - shift if start else SCRATCH)
    yield Hop(spans_of([(0, 0, shift)]), SCRATCH, permutation.nbytes - shift)


def _pieces(permutation: Permutation, old: _Slabs, new: _Slabs, shift: int) -> list[_Fragment]:
    """They lie by old slab and then by new, and are gathered by new slab and then by old."""
    # Axes: old slab, new slab, corner or extents, and the array's axis.
    olds, news = np.array(old.boxes)[:, None], np.array(new.boxes)
    starts = np.maximum(olds[..., 0, :], news[..., 0, :])
    stops = np.minimum(olds.sum(axis=-2), news.sum(axis=-2))
    lengths = (stops - starts).clip(0).prod(axis=-1) * permutation.item.itemsize
    places = (lengths.cumsum().reshape(lengths.shape) - lengths - shift) % permutation.nbytes
    gathered_at = lengths.cumsum(axis=0) - lengths
    found = lengths.nonzero()
    _, new_slabs = found
    columns = new_slabs, gathered_at[found], places[found], lengths[found]
    return list(map(_Fragment, *(column.tolist() for column in columns)))


def _evict(
    fragments: Sequence[_Fragment], vacated: Sequence[_Fragment], stop: int
) -> tuple[list[_Fragment], Spans]:
    """Move what lies before `stop` to the holes after it. Returns all fragments, and the moves."""
    in_the_way, settled = _divided(fragments, stop)
    _, holes = _divided(vacated, stop)
    holes.sort(key=lambda hole: hole.place)
    # Pairing them in order lands many in their own slab, from which they are not evicted again.
    in_the_way.sort()
    spans = []
    while in_the_way:
        length = min(in_the_way[-1].length, holes[-1].length)
        fragment, hole = _take(in_the_way, length), _take(holes, length)
        spans.append((fragment.place, hole.place, length))
        settled.append(_Fragment(fragment.slab, fragment.gathered_at, hole.place, length))
    return settled, spans_of(spans)


def _divided(fragments: Sequence[_Fragment], place: int) -> tuple[list[_Fragment], list[_Fragment]]:
    before: list[_Fragment] = []
    after: list[_Fragment] = []
    for fragment in fragments:
        straddles = 0 < place - fragment.place < fragment.length
        for part in fragment.cut(place - fragment.place) if straddles else (fragment,):
            (before if part.place < place else after).append(part)
    return before, after


def _take(stack: list[_Fragment], length: int) -> _Fragment:
    taken, rest = stack.pop().cut(length)
    if rest.length:
        stack.append(rest)
    return taken


def _placing(permutation: Permutation, extents: Dims, old: _Slabs, order: Dims) -> Iterator[Move]:
    """From a new slab's gathered pieces to its place. One move takes all pieces of one size."""
    axis = old.cut_axes[-1]
    gathered, new = permutation.strides(extents), permutation.new_strides
    within = [other for other in order if other >= axis]
    # Where the old slabs' axis is outermost within the pieces, they run on as one.
    leads = next(other for other in within if other == axis or extents[other] > 1) == axis
    step = extents[axis] if leads else old.boxes[0].extents[axis]
    count, remainder = divmod(extents[axis], step)
    for start, width, repeat in (0, step, count), (count * step, remainder, 1):
        if width and repeat:
            piece = with_size(extents, axis, width)
            strides = gathered[:axis] + permutation.strides(piece, within)[axis:]
            move = permutation.move(
                (repeat, *piece), (step * gathered[axis], *strides), (step * new[axis], *new)
            )
            yield move._replace(source=start * gathered[axis], destination=start * new[axis])
