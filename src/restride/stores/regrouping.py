"""Which parts of the operands make up a box of the result.

Splitting the axes of both into *fine* ones leaves a plain permutation between them. A box of either
is a few boxes of fine axes, each of which is a view of it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, product
from math import prod
from operator import add, mul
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

    def views(self, box: Box, array: Any) -> Iterator[tuple[Box, Any]]:
        """The fine boxes of a box, each with its view of the array that holds that box."""
        ranges = zip(box.corner, box.extents, self.groups, strict=True)
        for pieces in product(
            *[list(_pieces(start, start + n, sizes)) for start, n, sizes in ranges]
        ):
            fine = Box(*[tuple(chain(*side)) for side in zip(*pieces, strict=True)] or [(), ()])
            part = None if array is None else self.around(fine).relative_to(box).of(array)
            yield fine, part if part is None else part.reshape(fine.extents)

    def around(self, fine: Box) -> Box:
        """The smallest box of the array that holds a fine one."""
        corner, extents, sides = [], [], zip(*fine, strict=True)
        for sizes in self.groups:
            first = last = 0
            for size, (start, extent) in zip(sizes, sides, strict=False):
                first, last = first * size + start, last * size + start + extent - 1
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
        sides = zip(fine, within, strict=True)
        return Box(
            *[
                tuple(
                    [own[new] if old is None else side[old] for new, old in enumerate(self.origins)]
                )
                for side, own in sides
            ]
        )

    def arranged(self, values: Any) -> Any:
        """A view with the source's fine axes, as one that broadcasts to the result's."""
        permuted = values.transpose([old for old in self.origins if old is not None])
        return permuted[(*[None if old is None else slice(None) for old in self.origins], ...)]

    def needs(self, box: Box) -> Box:
        """The smallest box of the source that holds all of this one of the result."""
        parts = [
            self.source.around(self.in_source(fine)) for fine, _ in self.result.views(box, None)
        ]
        corner = [min(starts) for starts in zip(*[part.corner for part in parts], strict=True)]
        ends = [max(ends) for ends in zip(*[map(add, *part) for part in parts], strict=True)]
        return Box(
            tuple(corner), tuple([end - start for start, end in zip(corner, ends, strict=True)])
        )

    def result_order(self, order: Sequence[int]) -> list[int]:
        """The result's axes, by how far apart a step along each lies in a source of this order."""
        ranks = [
            (order.index(axis), n)
            for axis, sizes in enumerate(self.source.groups)
            for n in range(len(sizes))
        ]
        ends = accumulate(map(len, self.result.groups))
        lasts = [
            self.origins[end - 1] if sizes else None
            for end, sizes in zip(ends, self.result.groups, strict=True)
        ]
        return sorted(
            range(len(lasts)),
            key=lambda axis: (-1, 0) if (old := lasts[axis]) is None else ranks[old],
        )


def regrouping_of(plan: Plan) -> Regrouping | None:
    """None unless the plan only joins, casts and rearranges, into one result that has items."""
    plan = plan.without_casts()
    steps, operands = list(plan.steps), [group.dims for group in one_by_one(plan.inputs)]
    new_axis, axis, joined = None, 0, 0
    match steps:
        case [Join(axis, [_]), *_]:
            joined = 1
        case [Reshape(shapes), Join(axis, [_]), *_] if all(
            (*group.dims[:axis], 1, *group.dims[axis:]) == dims
            for group, dims in zip(plan.inputs, shapes, strict=True)
        ):
            new_axis, joined = axis, 2
            operands = [(*dims[:axis], 1, *dims[axis:]) for dims in operands]
    source, *others = one_by_one(plan.stages[joined])
    if others or len(one_by_one(plan.outputs)) != 1 or not all(plan.outputs[0].dims):
        return None
    starts = accumulate([dims[axis] for dims in operands[:-1]], initial=0)
    zeros = (0,) * len(source.dims)
    windows = [
        Box(with_size(zeros, axis, start) if start else zeros, dims)
        for start, dims in zip(starts, operands, strict=True)
    ]

    # Axes of size 1 are left out, so that only a real split or merge counts as one.
    split = sizes = _long(source.dims)
    origins: list[int | None] = list(range(len(split)))
    shape, is_merged = source.dims, False
    for step, (result,) in zip(steps[joined:], plan.stages[joined + 1 :], strict=True):
        places = [axis for axis, size in enumerate(shape) if size != 1]
        if isinstance(step, Reshape) and kept_axes(shape, result.dims) is not None:
            pass
        elif is_merged:
            return None
        elif isinstance(step, Reshape):
            is_untouched = origins == list(range(len(split)))
            if is_untouched and Grouping.of(shape, _long(result.dims)):
                split = sizes = _long(result.dims)
                origins = list(range(len(split)))
            else:
                is_merged = True
        elif isinstance(step, Permute):
            origins, sizes = (
                [origins[places.index(old)] for old in step.axes if old in places],
                _long(result.dims),
            )
        elif isinstance(step, Splice) and shape[step.axis] == 1:
            if (sizes := _long(result.dims)) != _long(shape):
                origins.insert(len(_long(shape[: step.axis])), None)
        else:
            return None
        shape = result.dims
    before, after = Grouping.of(source.dims, split), Grouping.of(shape, sizes)
    return (
        Regrouping(tuple(windows), new_axis, before, after, tuple(origins))
        if before is not None and after is not None
        else None
    )


def _long(dims: Dims) -> Dims:
    return tuple([size for size in dims if size != 1])
