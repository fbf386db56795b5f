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
    """Whether `out` is apart from every input. If so, its library is told of the coming write.

    `meets` says whether their addresses overlap. Two maps of one file may alias even if not.
    """
    check_apart(views)
    if meets:
        return False
    borrowed = [(x, view) for x, view in zip(out, views, strict=True) if not view.flags.owndata]
    mapped = [view for x, view in borrowed if adapter_for(type(x)).may_be_mapped(x)]
    sources = adapter.views(tuple(filter(adapter.may_be_mapped, arrays))) if mapped else ()
    if sources and may_alias(mapped, sources):
        return False
    for x, _ in borrowed:
        adapter_for(type(x)).will_write(x)
    return True
