"""Whether writing to `out` would disturb its own items or an input's."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from restride.memory.mapped import mapped_twice
from restride.memory.views import view_of
from restride.moves.moves import Strided

Array = NDArray[Any]
_SMALL = 256 << 10
"""Below this many bytes a temporary costs less than reading the process's memory maps."""
_ANY_ADDRESS = 1 << 62
"""For a view that is never read."""
_ADDRESS_SPACE = 1 << 64
_MOST_PERIODS = 8


def check_distinct_items(out: Strided) -> None:
    reach = out.dtype.itemsize
    axes = zip(out.dims[::-1], out.strides[::-1], strict=True)
    for size, stride in sorted([(n, abs(step)) for n, step in axes if n != 1], key=lambda x: x[1]):
        if stride < reach and 0 not in out.dims:
            break
        reach += (size - 1) * stride
    else:
        return
    # Strides that do not nest may still miss each other. NumPy solves that from them alone.
    dims, strides = ([*map(int, numbers)] for numbers in (out.dims, out.strides))
    view = view_of(_ANY_ADDRESS, 0, dims, strides, np.dtype((np.void, out.dtype.itemsize)))
    while view.ndim:
        if np.shares_memory(view[:1], view[1:]):
            raise ValueError("out overlaps itself, so its items cannot differ; drop out=")
        view = view[0, ...]


def check_apart(outs: Sequence[Array]) -> None:
    if len(outs) > 1 and _overlap_each_other(outs):
        raise ValueError("the arrays of out overlap each other; give each its own memory")


def _overlap_each_other(outs: Sequence[Array]) -> bool:
    """Arrays that interleave, such as blocks of columns, lie apart modulo one of their strides."""
    groups = [[out for out in outs if out.size]]
    strides = Counter(abs(stride) for out in groups[0] for stride in out.strides if stride)
    periods = sorted([stride for stride, _ in strides.most_common(_MOST_PERIODS)], reverse=True)
    for period in _ADDRESS_SPACE, *periods:
        groups = [part for group in groups for part in _meeting(group, period) if len(part) > 1]
    return any(np.shares_memory(*pair) for group in groups for pair in combinations(group, 2))


def _meeting(outs: list[Array], period: int) -> list[list[Array]]:
    """Group the arrays so that those of different groups share no address modulo `period`."""
    origin = min([byte_bounds(out)[0] for out in outs], default=0)
    spans = []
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


def may_alias(outs: Sequence[Array], sources: Sequence[Array]) -> bool:
    """Whether arrays at different addresses may be two maps of the same bytes of a file."""
    return sum([out.nbytes for out in outs]) < _SMALL or mapped_twice(outs, sources)
