"""Whether writing to `out` would disturb its own items or an input's."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from restride.adapters.mappings import is_foreign, mapped_twice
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
    bounds = sorted(byte_bounds(out) for out in outs if out.size)
    if all(before[1] <= after[0] for before, after in pairwise(bounds)):
        return False
    # Evenly spaced like arrays, such as the columns of a matrix, are one array of higher rank.
    gaps = set(np.diff([low for low, _ in bounds]).tolist())
    if len(gaps) == 1 == len({(out.shape, out.strides, out.itemsize) for out in outs}):
        first = outs[0]
        return overlaps_itself(
            Strided((len(outs), *first.shape), first.dtype, (*gaps, *first.strides))
        )
    return any(np.shares_memory(*pair) for pair in combinations(outs, 2))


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
        maybe_mapped = is_foreign(out) and any(map(is_foreign, sources))
    if not maybe_mapped:
        return False
    if out.nbytes < _SMALL:
        return True
    return mapped_twice(out, sources)
