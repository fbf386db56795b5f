"""Requests that lay runs of an axis end to end: flips, rolls, tilings, repeats and pads."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Literal, TypeVar, get_args

from restride.plans.axes import with_size, wrap_axis, wrap_distinct_axes
from restride.plans.fill import ZERO, Fill
from restride.plans.operands import Dims, Group, Operands
from restride.plans.plan import Request
from restride.plans.steps import Cycle, Cycles, Executor, Pad, Parts, Reshape, Run, Step

Mode = Literal["constant", "edge", "reflect", "symmetric", "wrap"]
Pair = TypeVar("Pair")


@dataclass(frozen=True)
class Splice(Step):
    """Make an axis anew from runs of its items. Unless it `permutes`, some are read twice."""

    axis: int
    cycles: Cycles
    permutes: bool = False

    @property
    def repeats_items(self) -> bool:
        return not self.permutes

    @property
    def copies(self) -> bool:
        return len(self.cycles) > 1

    def results(self, inputs: Operands) -> Operands:
        ((dims, dtype, _),) = inputs
        length = sum([cycle.period * cycle.times for cycle in self.cycles])
        return (Group(with_size(dims, self.axis, length), dtype),)

    def apply(self, executor: Executor, groups: list[Parts], inputs: Operands) -> list[Parts]:
        return [executor.splice(groups[0], inputs[0], self.axis, self.cycles)]

    def batched(self, inputs: Operands, size: int) -> tuple[Step, ...]:
        return (replace(self, axis=self.axis + 1),)

    def inverse(self, inputs: Operands) -> Step:
        if not self.permutes:
            raise ValueError("the plan has no inverse: it repeats items")
        position = 0
        placed = []
        for run in [run for cycle in self.cycles for run in cycle.runs]:
            placed.append((run.start, Cycle((run._replace(start=position),))))
            position += run.length
        placed.sort(key=lambda pair: pair[0])
        return replace(self, cycles=tuple([cycle for _, cycle in placed]))

    def __str__(self) -> str:
        return f"{'reorder' if self.permutes else 'repeat items of'} axis {self.axis}"


def repeated(axis: int, length: int, times: int) -> Splice:
    """The whole axis, several times over."""
    return Splice(axis, (Cycle((Run(0, length),), times),))


def _reordered(axis: int, *runs: Run) -> Splice:
    """For runs that hold each item of the axis once."""
    return Splice(axis, tuple([Cycle((run,)) for run in runs]), permutes=True)


@dataclass(frozen=True)
class Flip(Request):
    axes: Dims | None = None

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        dims = operands[0].dims
        axes = range(len(dims)) if self.axes is None else wrap_distinct_axes(self.axes, len(dims))
        return tuple([_reordered(axis, Run(0, dims[axis], backwards=True)) for axis in axes])


@dataclass(frozen=True)
class Roll(Request):
    shifts: Dims
    axes: Dims | None = None
    has_sizes = True

    def with_sizes(self, change: Callable[[int], int]) -> Request:
        return Roll(tuple(map(change, self.shifts)), self.axes)

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        dims = operands[0].dims
        if self.axes is None:
            flat = Group((prod(dims),), operands[0].dtype)
            rolls = Roll(self.shifts, (0,)).steps((flat,))
            return (Reshape((flat.dims,)), *rolls, Reshape((dims,))) if len(dims) != 1 else rolls
        shifts, axes = self.shifts, self.axes
        if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
            raise ValueError(f"shift {shifts} does not match axis {axes}; give one for each axis")
        totals = [0] * len(dims)
        for number in range(len(axes) if len(shifts) == 1 else len(shifts)):
            totals[wrap_axis(axes[number % len(axes)], len(dims))] += shifts[number % len(shifts)]
        return tuple(
            _reordered(axis, Run(size - cut, cut), Run(0, size - cut))
            for axis, (size, shift) in enumerate(zip(dims, totals, strict=True))
            if size and (cut := shift % size)
        )


@dataclass(frozen=True)
class Tile(Request):
    repetitions: Dims
    has_sizes = True

    def with_sizes(self, change: Callable[[int], int]) -> Request:
        return Tile(tuple(map(change, self.repetitions)))

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        if any([times < 0 for times in self.repetitions]):
            raise ValueError(f"repetitions cannot be negative, got {self.repetitions}")
        dims = operands[0].dims
        steps: list[Step] = []
        if (missing := len(self.repetitions) - len(dims)) > 0:
            dims = (1,) * missing + dims
            steps.append(Reshape((dims,)))
        for axis, times in enumerate(self.repetitions, len(dims) - len(self.repetitions)):
            if times != 1:
                steps.append(repeated(axis, dims[axis], times))
        return tuple(steps)


@dataclass(frozen=True)
class Repeat(Request):
    """Each item, the same number of times."""

    times: int
    axis: int | None = None
    has_sizes = True

    def with_sizes(self, change: Callable[[int], int]) -> Request:
        return Repeat(change(self.times), self.axis)

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        if self.times < 0:
            raise ValueError(f"repeats cannot be negative, got {self.times}")
        dims = operands[0].dims if self.axis is not None else (prod(operands[0].dims),)
        axis = wrap_axis(self.axis or 0, len(dims))
        return (
            Reshape((with_size(dims, axis, dims[axis], 1),)),
            repeated(axis + 1, 1, self.times),
            Reshape((with_size(dims, axis, dims[axis] * self.times),)),
        )


@dataclass(frozen=True)
class PadBy(Request):
    """`widths` and `fills` hold a pair, for before and after, for each axis or for all alike."""

    widths: tuple[Dims, ...]
    mode: Mode = "constant"
    fills: tuple[tuple[Fill, ...], ...] = ((ZERO, ZERO),)
    axes: Dims | None = None
    """Those that the widths are for, if they were named."""
    has_sizes = True

    def with_sizes(self, change: Callable[[int], int]) -> Request:
        widths = tuple([tuple(map(change, pair)) for pair in self.widths])
        return PadBy(widths, self.mode, self.fills, self.axes)

    def with_fills(self, change: Callable[[Fill], Fill]) -> Request:
        return replace(self, fills=tuple([tuple(map(change, pair)) for pair in self.fills]))

    def steps(self, operands: Operands) -> tuple[Step, ...]:
        if self.mode not in get_args(Mode):
            raise ValueError(f"mode must be one of {get_args(Mode)}, got {self.mode!r}")
        if any([width < 0 for pair in self.widths for width in pair]):
            raise ValueError(f"pad_width cannot be negative, got {self.widths}; slice to crop")
        dims, widths = operands[0].dims, self.widths
        if self.axes is not None:
            named = dict(zip(wrap_distinct_axes(self.axes, len(dims)), widths, strict=True))
            widths = tuple([named.get(axis, (0, 0)) for axis in range(len(dims))])
        widths = _for_each_axis(widths, dims, "pad_width")
        if self.mode == "constant":
            return tuple(self._pads(operands[0], widths))
        return tuple(
            Splice(axis, self._cycles(axis, dims[axis], before, after))
            for axis, (before, after) in enumerate(widths)
            if before or after
        )

    def _pads(self, operand: Group, widths: tuple[Dims, ...]) -> Iterator[Pad]:
        dims = operand.dims
        fills = _for_each_axis(self.fills, dims, "constant_values")
        distinct = {fill for pair in fills for fill in pair}
        for fill in distinct:
            fill.check(operand.dtype, "constant_values")
        if len(distinct) == 1:
            padded = tuple([size + sum(pair) for size, pair in zip(dims, widths, strict=True)])
            yield Pad((padded,), distinct.pop(), (tuple([before for before, _ in widths]),))
            return
        # As in NumPy, a corner takes the value of the later axis.
        for axis, (pair, values) in enumerate(zip(widths, fills, strict=True)):
            for width, start, fill in zip(pair, (pair[0], 0), values, strict=True):
                dims = with_size(dims, axis, dims[axis] + width)
                yield Pad((dims,), fill, (with_size((0,) * len(dims), axis, start),))

    def _cycles(self, axis: int, size: int, before: int, after: int) -> Cycles:
        if not size:
            raise ValueError(f"axis {axis} is empty, so only mode='constant' can pad it")
        whole = Run(0, size)
        if self.mode == "edge" or size == 1:
            ends = Cycle((Run(0, 1),), before), Cycle((whole,)), Cycle((Run(size - 1, 1),), after)
            return tuple([cycle for cycle in ends if cycle.times])
        skipped = int(self.mode == "reflect")
        if before + skipped <= size and after + skipped <= size:
            # Dividing, as for wider margins, is more than a compiler can do with symbolic sizes.
            first = Run(skipped, before, backwards=True)
            last = Run(size - skipped - after, after, backwards=True)
            if self.mode == "wrap":
                first, last = Run(size - before, before), Run(0, after)
            return tuple([Cycle((run,)) for run in (first, whole, last) if run.length])
        back = {
            "wrap": (),
            "symmetric": (Run(0, size, backwards=True),),
            "reflect": (Run(1, size - 2, backwards=True),),
        }
        return tuple(_window(Cycle((whole, *back[self.mode])), -before, before + size + after))


def _for_each_axis(pairs: tuple[Pair, ...], dims: Dims, name: str) -> tuple[Pair, ...]:
    if len(pairs) not in (1, len(dims)):
        raise ValueError(
            f"{name} has {len(pairs)} pairs, but the shape {dims} has {len(dims)} axes; "
            "give one (before, after) for each axis, or one for all"
        )
    return pairs * len(dims) if len(pairs) == 1 else pairs


def _window(endless: Cycle, start: int, length: int) -> Iterator[Cycle]:
    """`length` items from `start`, of a cycle that goes on for ever in both directions."""
    period = endless.period
    head = min(length, -start % period)
    yield from _part(endless, start % period, start % period + head)
    if times := (length - head) // period:
        yield Cycle(endless.runs, times)
    yield from _part(endless, 0, (length - head) % period)


def _part(cycle: Cycle, begin: int, end: int) -> Iterator[Cycle]:
    """The items from `begin` to `end` within one period."""
    for start, length, backwards in cycle.runs:
        low, high = max(begin, 0), min(end, length)
        if low < high:
            skipped = length - high if backwards else low
            yield Cycle((Run(start + skipped, high - low, backwards),))
        begin, end = begin - length, end - length
