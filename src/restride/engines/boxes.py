"""Boxes: strided regions of a source, placed in the coordinates of a logical array."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

from restride.engines.moves import Loop, merged
from restride.plans.axes import with_size
from restride.plans.operands import Dims, DType


class NotStridedError(Exception):
    """No few boxes describe the reshaped array, as when two tilings do not nest."""


class Digit(NamedTuple):
    """A loop that advances the source by `stride` and coordinate `axis` by `step`.

    The digits of one axis nest like those of a number: the finer never add up to a coarser step.
    """

    extent: int
    stride: int
    axis: int
    step: int


class Box(NamedTuple):
    address: int
    start: Dims
    digits: tuple[Digit, ...]
    dtype: DType
    constant: bytes | None = None

    def shifted(self, axis: int, distance: int) -> "Box":
        return self._replace(start=with_size(self.start, axis, self.start[axis] + distance))

    def permuted(self, axes: Sequence[int]) -> "Box":
        start = tuple([self.start[axis] for axis in axes])
        digits = [
            Digit(extent, stride, axes.index(axis), step)
            for extent, stride, axis, step in self.digits
        ]
        return Box(self.address, start, tuple(digits), self.dtype, self.constant)

    def placed(self, strides: Sequence[int]) -> tuple[int, list[Loop]]:
        """The box's offset and loops within an array of these strides."""
        offset = sum([index * stride for index, stride in zip(self.start, strides, strict=True)])
        return offset, [
            Loop(extent, stride, step * strides[axis]) for extent, stride, axis, step in self.digits
        ]

    def clipped(self, axis: int, low: int, high: int) -> Iterator["Box"]:
        """Boxes that cover the part of this one whose coordinate lies in [low, high)."""
        digits = [digit for digit in self.digits if digit.axis == axis]
        first = self.start[axis]
        last = first + sum([(digit.extent - 1) * digit.step for digit in digits])
        if low <= first and last < high:
            yield self
        elif low <= last and first < high and low < high:
            top = max(digits, key=lambda digit: digit.step)
            finer_reach = last - first - (top.extent - 1) * top.step
            begin = max(0, -((first - low) // top.step))
            end = min(top.extent, (high - 1 - first - finer_reach) // top.step + 1)
            if begin < end:
                yield self._narrowed(top, begin, end)
            for cut in sorted({begin - 1, end}):
                if 0 <= cut < top.extent:
                    yield from self._narrowed(top, cut, cut + 1).clipped(axis, low, high)

    def _narrowed(self, digit: Digit, begin: int, end: int) -> "Box":
        digits = [other for other in self.digits if other is not digit]
        if end - begin > 1:
            digits.append(digit._replace(extent=end - begin))
        box = self._replace(address=self.address + begin * digit.stride, digits=tuple(digits))
        return box.shifted(digit.axis, begin * digit.step)

    def reshaped(self, old: Dims, new: Dims) -> Iterator["Box"]:
        offset, loops = self.placed(_weights(old))
        flats = [_Flat(self.address, offset, merged(loops))]
        weights = _weights(new)
        for weight in sorted(set(weights)):
            flats = [piece for flat in flats for piece in _without_carries(flat, weight)]
        for address, offset, flat_loops in flats:
            start = tuple(
                [offset // weight % size for weight, size in zip(weights, new, strict=True)]
            )
            digits = []
            for extent, stride, flat_step in flat_loops:
                axis = next(axis for axis, weight in enumerate(weights) if weight <= flat_step)
                digits.append(Digit(extent, stride, axis, flat_step // weights[axis]))
            yield Box(address, start, tuple(digits), self.dtype, self.constant)


def block_digits(dims: Sequence[int], strides: Sequence[int]) -> tuple[Digit, ...]:
    """The digits of a plain rectangular block."""
    return tuple(
        [Digit(size, strides[axis], axis, 1) for axis, size in enumerate(dims) if size > 1]
    )


def _weights(dims: Dims) -> list[int]:
    return [prod(dims[axis + 1 :]) for axis in range(len(dims))]


class _Flat(NamedTuple):
    """A box in a flattened array: the loops' destinations count elements."""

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
    rows, tail = divmod(extent - head, per_row)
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
