"""Scale and offset as an array library's own arithmetic, in passes of their own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from restride.plans.fill import ZERO
from restride.plans.operands import DType
from restride.plans.plan import Plan, Request
from restride.plans.scaling import Scaling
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
    dtype = plan.outputs[0].dtype
    sources = [group.dtype for group in plan.inputs for _ in range(group.repeat)]
    working = {source: library.working_dtype(source, dtype) for source in sources}
    distinct = list(dict.fromkeys(working.values()))
    is_uniform = len(distinct) == 1 and not plan.has(Pad)
    pairs = zip(arrays, sources, strict=True)
    if not is_uniform and all(map(_is_single, scaling)):
        # Single factors are the same everywhere, so they can be applied before the move.
        scaled = tuple([library.scaled(x, scaling, working[old], dtype) for x, old in pairs])
        return tuple(move(request, scaled, dtype))
    unpadded = request.with_fills(lambda _: ZERO)
    carrier = sources[0] if len(working) == 1 else np.result_type(*distinct)
    moved = move(unpadded, tuple(arrays), carrier)
    if is_uniform:
        return tuple([library.scaled(x, scaling, distinct[0], dtype) for x in moved])

    # The same move of labels tells each item's working dtype, or with 0 that it is padding.
    marks = tuple(
        [library.full_like(x, 1 + distinct.index(working[old]), _LABELS) for x, old in pairs]
    )
    (labels,) = move(unpadded, marks, _LABELS)
    (result,) = move(request, marks, dtype)  # Only its padding is kept.
    for label, own in enumerate(distinct, 1):
        result = library.where(
            labels == label, library.scaled(moved[0], scaling, own, dtype), result
        )
    return (result,)


def _is_single(factor: Any) -> bool:
    return getattr(factor, "shape", ()) == () and not isinstance(factor, list | tuple)
