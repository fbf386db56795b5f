"""Cut one array into many."""

from collections.abc import Sequence
from operator import index
from typing import Any, Never, SupportsIndex

from restride.dispatch.adapter import Array, Arrays
from restride.plans.casting import Casting
from restride.plans.orders import Order
from restride.plans.splits import SplitBy, Unstack
from restride.public.calls import many_outs, options, refuse_keywords, run, traceable


@traceable
def split(
    x: Array,
    *ambiguous: Never,
    axis: SupportsIndex = 0,
    count: SupportsIndex | None = None,
    sizes: Sequence[SupportsIndex] | None = None,
    at: Sequence[SupportsIndex] | None = None,
    uneven: bool = False,
    out: Sequence[Array] | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
    **torch_keywords: Never,
) -> Arrays:
    """Cut `x` along an axis into pieces that each own their memory.

    Args:
        count: Make this many equal pieces. With `uneven=True` it need not divide the axis, and
            the first pieces are longer by one.
        sizes: Or make pieces of these lengths.
        at: Or cut before these indices.
        out: One array for each piece. The other keywords are those of `transpose`.
    """
    if ambiguous:
        raise TypeError(
            "NumPy and torch read split's second argument differently; "
            "name it as count=, sizes= or at="
        )
    if torch_keywords:
        refuse_keywords("split", torch_keywords, "pass axis=")
    count = None if count is None else index(count)
    request = SplitBy(
        index(axis), count, _integers(sizes, "sizes"), _integers(at, "at"), bool(uneven)
    )
    return run(request, (x,), options(many_outs(out), dtype, casting, order), scale, offset)


@traceable
def unstack(
    x: Array,
    *,
    axis: SupportsIndex = 0,
    out: Sequence[Array] | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
    **torch_keywords: Never,
) -> Arrays:
    """Copy each slice of `x` along an axis into an array of its own. See `split`."""
    if torch_keywords:
        refuse_keywords("unstack", torch_keywords, "pass axis=")
    given = options(many_outs(out), dtype, casting, order)
    return run(Unstack(index(axis)), (x,), given, scale, offset)


def _integers(values: Sequence[SupportsIndex] | None, name: str) -> tuple[int, ...] | None:
    try:
        return None if values is None else tuple(map(index, values))
    except TypeError:
        raise TypeError(f"{name} must be a sequence of integers, got {values!r}") from None
