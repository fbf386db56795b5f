"""Move an array by an einops pattern."""

import re
from functools import lru_cache
from numbers import Integral
from operator import index
from typing import Any, SupportsIndex

from restride.dispatch.adapter import Array
from restride.plans.casting import Casting
from restride.plans.orders import Order
from restride.plans.rearrangements import Rearrange, RearrangeList
from restride.public.calls import as_operands, one_out, options, run, traceable


@traceable
def rearrange(
    x: Any,
    pattern: str,
    /,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
    **sizes: SupportsIndex,
) -> Array:
    """Split, reorder, repeat and merge axes in one pass, in the notation of einops.

    Args:
        x: An array, or a list of arrays of one shape, over which the pattern's first axis runs.
        pattern: Such as "b c (h p) (w q) -> b (h w) (p q c)". Axes that only the result has repeat
            the input.
        sizes: Those of the axes that the shape does not tell, such as `p=16`. The other keywords
            are those of `transpose`.
    """
    is_list = isinstance(x, list | tuple)
    request = request_for(pattern, sizes, is_list)
    if not (out is dtype is scale is offset is None and casting == "same_kind" and order == "C"):
        given = {
            "out": out,
            "dtype": dtype,
            "casting": casting,
            "order": order,
            "scale": scale,
            "offset": offset,
        }
        _refuse_clashes(pattern, given)
    arrays = as_operands(x, "rearrange") if is_list else (x,)
    return run(request, arrays, options(one_out(out), dtype, casting, order), scale, offset)[0]


def request_for(pattern: str, sizes: dict[str, Any], is_list: bool = False) -> Rearrange:
    if not isinstance(pattern, str):
        raise TypeError(f"pattern must be text such as 'h w c -> c h w', got {pattern!r}")
    try:
        values = tuple(map(index, sizes.values()))
    except TypeError:
        raise TypeError(f"the sizes of axes must be integers, got {sizes}") from None
    return _request(pattern, tuple(sizes), values, is_list)


@lru_cache(maxsize=256)
def _request(pattern: str, names: Any, sizes: Any, is_list: bool) -> Rearrange:
    return (RearrangeList if is_list else Rearrange)(pattern, names, sizes)


def _refuse_clashes(pattern: str, keywords: dict[str, Any]) -> None:
    """einops would take `scale=2` for the size of an axis with that name."""
    for name, value in keywords.items():
        if name in pattern and isinstance(value, Integral) and name in re.findall(r"\w+", pattern):
            raise ValueError(
                f"{name}= is one of restride's keywords, so rename the pattern's axis {name}"
            )
