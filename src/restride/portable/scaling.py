"""Scale and offset as an array library's own arithmetic, in passes of their own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from restride.plans.casting import keeps_values
from restride.plans.fill import ZERO
from restride.plans.operands import DType
from restride.plans.plan import Plan, Request
from restride.plans.scaling import Scaling, is_inexact
from restride.plans.steps import Pad
from restride.portable.steps import Namespace

Array = Any
Mover = Callable[[Request, tuple[Array, ...], DType], Sequence[Array]]
"""Carries out a request, with results of this dtype."""
_LABELS = np.dtype(np.uint8)


def scaled_results(
    library: Namespace,
    move: Mover,
    request: Request,
    plan: Plan,
    arrays: Sequence[Array],
    scaling: Scaling,
) -> tuple[Array, ...]:
    """`plan` is that of the request on these arrays, without the scaling."""
    dtype, xp = plan.outputs[0].dtype, library.xp
    sources = [group.dtype for group in plan.inputs for _ in range(group.repeat)]
    working = {source: library.working_dtype(source, dtype) for source in sources}
    kinds = list(dict.fromkeys(working.values()))
    unpadded = request.with_fills(lambda _: ZERO)
    carrier = sources[0] if len(working) == 1 else np.result_type(*kinds)
    moved = move(unpadded, tuple(arrays), carrier)
    if len(kinds) == 1 and not plan.has(Pad):
        return tuple([_scaled(library, x, scaling, kinds[0], dtype) for x in moved])

    # The same move of labels tells where each item came from, or that it is padding.
    pairs = zip(arrays, sources, strict=True)
    marks = tuple(
        [library.full_like(x, 1 + kinds.index(working[old]), _LABELS) for x, old in pairs]
    )
    (labels,), (result,) = move(unpadded, marks, _LABELS), move(request, marks, dtype)
    for label, kind in enumerate(kinds, 1):
        result = xp.where(labels == label, _scaled(library, moved[0], scaling, kind, dtype), result)
    return (result,)


def _scaled(library: Namespace, x: Array, scaling: Scaling, working: DType, dtype: DType) -> Array:
    x = library.astype(x, working)
    if scaling.scale is not None:
        x = x * library.like(scaling.scale, x)
    if scaling.offset is not None:
        x = x + library.like(scaling.offset, x)
    return library.astype(x, dtype) if is_inexact(dtype) else _rounded(library, x, working, dtype)


def _rounded(library: Namespace, x: Array, working: DType, dtype: DType) -> Array:
    xp, limits = library.xp, np.iinfo(dtype)
    x = xp.round(xp.where(xp.isnan(x), xp.zeros_like(x), x))
    if keeps_values(dtype, working):
        return library.astype(xp.clip(x, float(limits.min), float(limits.max)), dtype)
    # The largest integer is no float, and the nearest float lies beyond it.
    beyond = working.type(limits.max)
    inside = library.astype(
        xp.clip(x, float(limits.min), float(np.nextafter(beyond, -beyond))), dtype
    )
    return xp.where(x >= float(beyond), library.full_like(inside, limits.max, dtype), inside)
