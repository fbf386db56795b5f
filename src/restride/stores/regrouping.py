"""Which parts of the operands make up a box of the result.

Splitting the axes of both into *fine* ones leaves a plain permutation between them. A box of either
is a few boxes of fine axes, each of which is a view of it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, product
from math import prod
from operator import add, mul, sub
from typing import Any, NamedTuple

from restride.moves.blocking import Box
from restride.plans.axes import kept_axes, with_size
from restride.plans.operands import Dims, one_by_one
from restride.plans.plan import Plan
from restride.plans.splices import Splice
from restride.plans.steps import Join, Permute, Reshape


class Grouping(NamedTuple):
    """For each axis of an array, the sizes of the fine axes that it is made of."""

    groups: tuple[Dims, ...]

    @staticmethod
    def of(dims: Dims, fine: Dims) -> "Grouping | None":
        """None unless `dims` merges neighbours among `fine`. Neither has an axis of size 0."""
        groups, left = [], list(fine)
        for size in dims:
            count = [1, *accumulate(left, mul), size].index(size)
            if count > len(left):
                return None
            groups.append(tuple(left[:count]))
            del left[:count]
        return Grouping(tuple(groups))

    def fine_boxes(self, box: Box) -> Iterator[Box]:
        """Those that together make up a box of the array."""
        sides = zip(box.corner, box.extents, self.groups, strict=True)
        along_axes = [list(_pieces(start, start + extent, sizes)) for start, extent, sizes in sides]
        for pieces in product(*along_axes):
            corner = chain(*[corner for corner, _ in pieces])
            extents = chain(*[extents for _, extents in pieces])
            yield Box(tuple(corner), tuple(extents))

    def views(self, box: Box, *arrays: Any) -> Iterator[tuple[Box, list[Any]]]:
        """Each fine box of a box, with its views of arrays that hold the box. None stays None."""
        for fine in self.fine_boxes(box):
            part = self.around(fine).relative_to(box)
            yield fine, [x if x is None else part.of(x).reshape(fine.extents) for x in arrays]

    def around(self, fine: Box) -> Box:
        """The smallest box of the array that holds a fine one."""
        corner, extents = [], []
        sides = zip(fine.corner, fine.extents, strict=True)
        for sizes in self.groups:
            first = last = 0
            for size, (start, extent) in zip(sizes, sides, strict=False):
                first = first * size + start
                last = last * size + start + extent - 1
            corner.append(first)
            extents.append(last + 1 - first)
        return Box(tuple(corner), tuple(extents))


def _pieces(start: int, stop: int, sizes: Dims) -> Iterator[tuple[Dims, Dims]]:
    """The corners and extents of boxes that make up a range of flat indices."""
    if not sizes:
        yield (), ()
        return
    inner = prod(sizes[1:])
    while start < stop:
        row, rows = start // inner, (stop - start) // inner
        if start % inner == 0 and rows:
            yield (row, *[0] * len(sizes[1:])), (rows, *sizes[1:])
            start += rows * inner
        else:
            end = min(stop, (row + 1) * inner)
            for corner, extents in _pieces(start % inner, end - row * inner, sizes[1:]):
                yield (row, *corner), (1, *extents)
            start = end


@dataclass(frozen=True)
class Regrouping:
    """The operands, side by side, make up the *source*, which is then rearranged."""

    windows: tuple[Box, ...]
    """Where each operand lies in the source."""
    new_axis: int | None
    """The source's axis that stacked operands lack."""
    source: Grouping
    result: Grouping
    origins: tuple[int | None, ...]
    """For each fine axis of the result, that of the source, or None if it repeats the items."""

    def in_source(self, fine: Box) -> Box:
        """From the result's fine axes to the source's."""
        axes = sorted((old, new) for new, old in enumerate(self.origins) if old is not None)
        return Box(*[tuple([side[new] for _, new in axes]) for side in fine])

    def in_result(self, fine: Box, within: Box) -> Box:
        """The other way. A repeating axis keeps the extent that it has `within` a box."""
        corner, extents = list(within.corner), list(within.extents)
        for new, old in enumerate(self.origins):
            if old is not None:
                corner[new], extents[new] = fine.corner[old], fine.extents[old]
        return Box(tuple(corner), tuple(extents))

    def arranged(self, values: Any) -> Any:
        """A view with the source's fine axes, as one that broadcasts to the result's."""
        permuted = values.transpose([old for old in self.origins if old is not None])
        return permuted[(*[None if old is None else slice(None) for old in self.origins], ...)]

    def needs(self, box: Box) -> Box:
        """The smallest box of the source that holds all of this one of the result."""
        parts = [self.source.around(self.in_source(fine)) for fine in self.result.fine_boxes(box)]
        starts = [part.corner for part in parts]
        stops = [map(add, part.corner, part.extents) for part in parts]
        corner = tuple(map(min, zip(*starts, strict=True)))
        far_corner = map(max, zip(*stops, strict=True))
        return Box(corner, tuple(map(sub, far_corner, corner)))

    def result_order(self, order: Sequence[int]) -> list[int]:
        """The result's axes, by how far apart a step along each lies in a source of this order."""
        ranks = [
            (order.index(axis), n)
            for axis, sizes in enumerate(self.source.groups)
            for n in range(len(sizes))
        ]
        ends = accumulate(map(len, self.result.groups))
        keys = []
        for end, sizes in zip(ends, self.result.groups, strict=True):
            innermost = self.origins[end - 1] if sizes else None
            keys.append((-1, 0) if innermost is None else ranks[innermost])
        return sorted(range(len(keys)), key=keys.__getitem__)


def regrouping_of(plan: Plan) -> Regrouping | None:
    """None unless the plan only joins, casts and rearranges, into one result that has items."""
    plan = plan.without_casts()
    steps = list(plan.steps)
    operands = [group.dims for group in one_by_one(plan.inputs)]
    new_axis = None
    axis = joining_steps = 0
    match steps:
        case [Join(axis, [_]), *_]:
            joining_steps = 1
        case [Reshape(shapes), Join(axis, [_]), *_] if all(
            with_new_axis(group.dims, axis, 1) == dims
            for group, dims in zip(plan.inputs, shapes, strict=True)
        ):
            new_axis = axis
            joining_steps = 2
            operands = [with_new_axis(dims, axis, 1) for dims in operands]
    source, *others = one_by_one(plan.stages[joining_steps])
    if others or len(one_by_one(plan.outputs)) != 1 or not all(plan.outputs[0].dims):
        return None
    starts = accumulate([dims[axis] for dims in operands[:-1]], initial=0)
    zeros = (0,) * len(source.dims)
    windows = [
        Box(with_size(zeros, axis, start) if start else zeros, dims)
        for start, dims in zip(starts, operands, strict=True)
    ]

    # Axes of size 1 are left out, so that only a real split or merge counts as one.
    source_fine = result_fine = _without_ones(source.dims)
    origins: list[int | None] = list(range(len(source_fine)))
    dims = source.dims
    is_merged = False
    stages = plan.stages[joining_steps + 1 :]
    for step, (result,) in zip(steps[joining_steps:], stages, strict=True):
        sizes = _without_ones(result.dims)
        if isinstance(step, Reshape) and kept_axes(dims, result.dims) is not None:
            pass
        elif is_merged:
            return None
        elif isinstance(step, Reshape):
            is_untouched = origins == list(range(len(source_fine)))
            if is_untouched and Grouping.of(dims, sizes):
                source_fine = result_fine = sizes
                origins = list(range(len(sizes)))
            else:
                is_merged = True
        elif isinstance(step, Permute):
            places = [axis for axis, size in enumerate(dims) if size != 1]
            origins = [origins[places.index(old)] for old in step.axes if old in places]
            result_fine = sizes
        elif isinstance(step, Splice) and dims[step.axis] == 1:
            if sizes != _without_ones(dims):
                origins.insert(len(_without_ones(dims[: step.axis])), None)
            result_fine = sizes
        else:
            return None
        dims = result.dims
    before, after = Grouping.of(source.dims, source_fine), Grouping.of(dims, result_fine)
    if before is None or after is None:
        return None
    return Regrouping(tuple(windows), new_axis, before, after, tuple(origins))


def with_new_axis(values: Dims, new_axis: int | None, value: int) -> Dims:
    """From an operand's axes to the source's, which has one more if the operands are stacked."""
    return values if new_axis is None else (*values[:new_axis], value, *values[new_axis:])


def _without_ones(dims: Dims) -> Dims:
    return tuple([size for size in dims if size != 1])
