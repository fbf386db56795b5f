"""Whether writing to `out` would disturb its own items or an input's."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from restride.adapters.mappings import mapped_twice, may_be_mapped
from restride.engines.binding import native_for
from restride.engines.moves import Strided
from restride.engines.views import view_of
from restride.settings import current_settings

Array = NDArray[Any]
_SMALL = 256 << 10
"""Below this many bytes a temporary costs less than reading the process's memory maps."""


def overlaps_itself(array: Strided) -> bool:
    if 0 in array.dims:
        return False
    # NumPy solves this from the strides alone, so the address may be anything.
    view = view_of(1 << 62, 0, array.dims, array.strides, np.dtype((np.void, array.dtype.itemsize)))
    while view.ndim:
        if np.shares_memory(view[:1], view[1:]):
            return True
        view = view[0, ...]
    return False


def check_apart(outs: Sequence[Array]) -> None:
    if len(outs) > 1 and _overlap_each_other(outs):
        raise ValueError("the arrays of out overlap each other; give each its own memory")


def _overlap_each_other(outs: Sequence[Array]) -> bool:
    """Arrays that interleave, such as blocks of columns, lie apart modulo one of their strides."""
    groups = [[out for out in outs if out.size]]
    strides = Counter(abs(stride) for out in groups[0] for stride in out.strides if stride)
    periods = sorted([stride for stride, _ in strides.most_common(8)], reverse=True)
    for period in 1 << 64, *periods:
        groups = [part for group in groups for part in _meeting(group, period) if len(part) > 1]
    return any(np.shares_memory(*pair) for group in groups for pair in combinations(group, 2))


def _meeting(outs: list[Array], period: int) -> list[list[Array]]:
    """Group the arrays so that those of different groups share no address modulo `period`."""
    origin, spans = min([byte_bounds(out)[0] for out in outs], default=0), []
    for out in outs:
        start = (byte_bounds(out)[0] - origin) % period
        axes = zip(out.shape, out.strides, strict=True)
        reach = sum([(size - 1) * abs(stride) for size, stride in axes if stride % period])
        spans.append((start, start + reach + out.itemsize, out))
    groups: list[list[Array]] = []
    end = 0
    for start, stop, out in sorted(spans, key=lambda span: span[0]):
        if start >= end:
            groups.append([])
        groups[-1].append(out)
        end = max(end, stop)
    return groups if end <= period else [outs]


def may_overlap(
    out: Array, sources: tuple[Array, ...], widest_item: int, *, maybe_mapped: bool | None = None
) -> bool:
    """Whether `out` may share memory with a source, directly or through two maps of one file.

    `maybe_mapped` is for callers who know better than the arrays' bases do.
    """
    if len(sources) > 16 and (engine := native_for(current_settings())):
        low, high = byte_bounds(out)
        if engine.any_within(sources, low - widest_item + 1, high):
            return True
    elif any([np.may_share_memory(out, source) for source in sources]):
        return True
    if maybe_mapped is None:
        maybe_mapped = may_be_mapped(out) and any(map(may_be_mapped, sources))
    if not maybe_mapped:
        return False
    if out.nbytes < _SMALL:
        return True
    return mapped_twice(out, sources)
