"""Regions: strided parts of a source, placed in the coordinates of a logical array."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from restride.moves.moves import Loop, Operation, merged
from restride.plans.axes import kept_axes, with_size
from restride.plans.operands import Dims


class NotStridedError(Exception):
    """A step's result cannot be described by a few regions, as when two tilings do not nest."""


class AxisLoop(NamedTuple):
    """A loop that advances the source by `stride` and coordinate `axis` by `step`.

    Those of one axis nest like the digits of a number: the finer never add up to a coarser step.
    """

    extent: int
    stride: int
    axis: int
    step: int


class Region(NamedTuple):
    address: int
    start: Dims
    loops: tuple[AxisLoop, ...]
    operation: Operation

    def shifted(self, axis: int, distance: int) -> "Region":
        return self._replace(start=with_size(self.start, axis, self.start[axis] + distance))

    def flipped(self, axis: int, length: int) -> "Region":
        """As it lies once the first `length` items of the axis, which hold it, are reversed."""
        along = [loop for loop in self.loops if loop.axis == axis]
        address = self.address + sum([(loop.extent - 1) * loop.stride for loop in along])
        last = self.start[axis] + sum([(loop.extent - 1) * loop.step for loop in along])
        loops = [x._replace(stride=-x.stride) if x.axis == axis else x for x in self.loops]
        start = with_size(self.start, axis, length - 1 - last)
        return Region(address, start, tuple(loops), self.operation)

    def permuted(self, axes: Sequence[int]) -> "Region":
        start = tuple([self.start[axis] for axis in axes])
        loops = [
            AxisLoop(extent, stride, axes.index(axis), step)
            for extent, stride, axis, step in self.loops
        ]
        return Region(self.address, start, tuple(loops), self.operation)

    def placed(self, strides: Sequence[int]) -> tuple[int, list[Loop]]:
        """The region's offset and loops within an array of these strides."""
        offset = sum([index * stride for index, stride in zip(self.start, strides, strict=True)])
        loops = [Loop(x.extent, x.stride, x.step * strides[x.axis]) for x in self.loops]
        return offset, loops

    def clipped(self, axis: int, low: int, high: int) -> Iterator["Region"]:
        """Regions that cover the part of this one whose coordinate lies in [low, high)."""
        loops = [loop for loop in self.loops if loop.axis == axis]
        first = self.start[axis]
        last = first + sum([(loop.extent - 1) * loop.step for loop in loops])
        if low <= first and last < high:
            yield self
        elif low <= last and first < high and low < high:
            # Turns `begin` to `end` of the coarsest loop lie wholly inside. The turn on either
            # side of those may lie partly inside, and is clipped in its finer loops.
            top = max(loops, key=lambda loop: loop.step)
            finer_reach = last - first - (top.extent - 1) * top.step
            begin = max(0, -((first - low) // top.step))
            end = min(top.extent, (high - 1 - first - finer_reach) // top.step + 1)
            if begin < end:
                yield self._narrowed(top, begin, end)
            edges = sorted([begin - 1, end])
            for cut in edges[1:] if begin - 1 == end else edges:
                if 0 <= cut < top.extent:
                    yield from self._narrowed(top, cut, cut + 1).clipped(axis, low, high)

    def _narrowed(self, loop: AxisLoop, begin: int, end: int) -> "Region":
        loops = [other for other in self.loops if other is not loop]
        if end - begin > 1:
            loops.append(loop._replace(extent=end - begin))
        region = self._replace(address=self.address + begin * loop.stride, loops=tuple(loops))
        return region.shifted(loop.axis, begin * loop.step)

    def reshaped(self, old: Dims, new: Dims) -> Iterator["Region"]:
        if (places := kept_axes(old, new)) is not None:
            moved = {places[axis]: index for axis, index in enumerate(self.start) if axis in places}
            loops = [loop._replace(axis=places[loop.axis]) for loop in self.loops]
            start = tuple([moved.get(axis, 0) for axis in range(len(new))])
            yield Region(self.address, start, tuple(loops), self.operation)
            return
        offset, flat_loops = self.placed(_weights(old))
        flats = [_Flat(self.address, offset, merged(flat_loops))]
        weights = _weights(new)
        for weight in reversed(weights):
            flats = [piece for flat in flats for piece in _without_carries(flat, weight)]
        for address, offset, inner in flats:
            start = tuple(
                [offset // weight % size for weight, size in zip(weights, new, strict=True)]
            )
            loops = []
            for extent, stride, flat_step in inner:
                axis = next(axis for axis, weight in enumerate(weights) if weight <= flat_step)
                loops.append(AxisLoop(extent, stride, axis, flat_step // weights[axis]))
            yield Region(address, start, tuple(loops), self.operation)


def block_loops(dims: Sequence[int], strides: Sequence[int]) -> tuple[AxisLoop, ...]:
    """The loops of a plain rectangular block."""
    return tuple(
        [AxisLoop(size, strides[axis], axis, 1) for axis, size in enumerate(dims) if size > 1]
    )


def _weights(dims: Dims) -> list[int]:
    """The strides of C order, in elements."""
    return [prod(dims[axis + 1 :]) for axis in range(len(dims))]


class _Flat(NamedTuple):
    """A region in a flattened array: the loops' destinations count elements."""

    address: int
    offset: int
    loops: tuple[Loop, ...]


def _without_carries(flat: _Flat, row: int) -> list[_Flat]:
    """Cut `flat` so that each loop either stays within a row or steps by whole rows."""
    within = [loop for loop in flat.loops if loop.destination % row]
    reach = sum([(loop.extent - 1) * loop.destination for loop in within])
    if flat.offset % row + reach < row:
        return [flat]
    crossing = max(within, key=lambda loop: loop.destination)
    extent, stride, step = crossing
    if row % step or flat.offset % step + reach >= extent * step:
        raise NotStridedError
    per_row = row // step
    head = min(extent, -(flat.offset // step) % per_row)
    rows, tail = (extent - head) // per_row, (extent - head) % per_row
    others = [loop for loop in flat.loops if loop is not crossing]
    parts = [
        (0, [Loop(head, stride, step)]),
        (head, [Loop(rows, stride * per_row, row), Loop(per_row, stride, step)]),
        (extent - tail, [Loop(tail, stride, step)]),
    ]
    return [
        _Flat(
            flat.address + first * stride,
            flat.offset + first * step,
            (*others, *(loop for loop in loops if loop.extent > 1)),
        )
        for first, loops in parts
        if loops[0].extent
    ]
