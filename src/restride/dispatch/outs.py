"""The memory of `out=`, and whether a call may write straight into it."""

from typing import Any

import numpy as np

from restride.dispatch.adapter import Arrays, PlainAdapter
from restride.dispatch.registry import adapter_for
from restride.memory.overlap import check_apart, may_alias


def writable_views(out: Arrays) -> Arrays:
    views = tuple(
        [x if type(x) is np.ndarray else adapter_for(type(x)).writable_view(x) for x in out]
    )
    if not all([view.flags.writeable for view in views]):
        raise ValueError("out is read-only; pass a writable array, or drop out=")
    return views


def claim(adapter: PlainAdapter, arrays: Arrays, out: Arrays, views: Any, meets: bool) -> bool:
    """Announce the write to `out`, unless it may overlap an input. `meets` is by address alone."""
    check_apart(views)
    if meets:
        return False
    borrowed = [pair for pair in zip(out, views, strict=True) if not pair[1].flags.owndata]
    mapped = [view for x, view in borrowed if adapter_for(type(x)).may_be_mapped(x)]
    sources = adapter.views(tuple(filter(adapter.may_be_mapped, arrays))) if mapped else ()
    if sources and may_alias(mapped, sources):
        return False
    for x, _ in borrowed:
        adapter_for(type(x)).will_write(x)
    return True
