"""Reorder the axes of one array."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Never, SupportsIndex

from numpy import ndarray

from restride.dispatch.adapter import DEFAULTS, Array, Options
from restride.dispatch.registry import adapter_for
from restride.dispatch.shortcuts import PLAIN_DTYPES, are_tiny
from restride.native.tuning import TINY_ITEMS
from restride.plans.axes import NamedAxes, as_axis, as_named_axes
from restride.plans.casting import Casting
from restride.plans.orders import Order
from restride.plans.transposes import AxisOrder, Copy, MoveAxis, SwapAxes, Transpose
from restride.public.calls import one_out, options, refuse_keywords, run, traceable
from restride.settings import current_settings

_REVERSAL, _COPY = Transpose(), Copy()


@lru_cache(maxsize=256, typed=True)
def _transpose_request(*axes: Any) -> Transpose:
    """Raises `TypeError` for all but plain integers, since a tensor might change in the cache."""
    if not set(map(type, axes)) <= {int}:
        raise TypeError
    return Transpose(axes)


@traceable
def transpose(
    x: Array,
    axes: NamedAxes | None = None,
    *torch_axes: Never,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
    **torch_keywords: Never,
) -> Array:
    """Copy `x` with its axes permuted: axis i of the result is axis `axes[i]` of `x`.

    Args:
        x: An array of NumPy, torch, JAX, dask, xarray or any array-API library, a dataset of h5py
            or zarr, or an array-like.
        axes: Every axis, once, by number or with xarray by name. The default reverses them.
        out: Where to write the result. It must have the result's shape and dtype.
        dtype: Cast to this dtype, in the same pass.
        casting: NumPy's rule for which casts are allowed.
        order: The result's order in memory: "C", "F", or "K" to keep that of `x`.
        scale: Multiply by this number, or array that broadcasts to the result, in the same pass.
        offset: And then add this. An integer result is rounded and saturates.

    Returns:
        `out`, or else new memory of the same library as `x`. It is never a view.
    """
    if torch_axes:
        named = ", ".join(map(str, (axes, *torch_axes)))
        raise TypeError(
            f"transpose takes all axes as one tuple, as in transpose(x, ({named})); "
            "to exchange two of them as torch does, call swapaxes(x, a, b)"
        )
    if torch_keywords:
        refuse_keywords("transpose", torch_keywords, "pass axes=, or call swapaxes(x, a, b)")
    if out is dtype is scale is offset is None and order == "C" and casting == "same_kind":
        given = DEFAULTS
        if type(x) is not ndarray:
            if (result := adapter_for(type(x)).quick_transpose(x, axes)) is not None:
                return result
        elif (
            x.size <= TINY_ITEMS and x.dtype in PLAIN_DTYPES and current_settings().engine == "auto"
        ):
            try:
                return x.transpose(axes).copy()  # type: ignore[arg-type]
            except (TypeError, ValueError):
                pass  # The request below words the error better.
    else:
        given = Options(one_out(out), dtype, casting, order)
    try:
        request = _transpose_request(*axes) if type(axes) is tuple else None
    except TypeError:
        request = None
    request = request or (_REVERSAL if axes is None else Transpose.of(axes))
    return run(request, (x,), given, scale, offset)[0]


permute_dims = transpose


@traceable
def swapaxes(
    x: Array,
    a: SupportsIndex | str,
    b: SupportsIndex | str,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
) -> Array:
    """Copy `x` with two axes exchanged. The keywords are those of `transpose`."""
    given = options(one_out(out), dtype, casting, order)
    return _reordered(x, given, scale, offset, SwapAxes, as_axis(a), as_axis(b))


@traceable
def moveaxis(
    x: Array,
    source: NamedAxes,
    destination: NamedAxes,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
) -> Array:
    """Copy `x` with some axes moved and the rest in order. See `transpose` for keywords."""
    given = options(one_out(out), dtype, casting, order)
    source, destination = as_named_axes(source), as_named_axes(destination)
    return _reordered(x, given, scale, offset, MoveAxis, source, destination)


@traceable
def copy(
    x: Array,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
) -> Array:
    """Make any view dense: sliced, flipped or broadcast. The keywords are those of `transpose`."""
    given = options(one_out(out), dtype, casting, order)
    if given is DEFAULTS and scale is offset is None and are_tiny((x,)):
        return x.copy()
    return run(_COPY, (x,), given, scale, offset)[0]


def _reordered(
    x: Array, given: Options, scale: Any, offset: Any, cls: Callable[..., AxisOrder], *fields: Any
) -> Array:
    if given is DEFAULTS and type(x) is ndarray:
        return transpose(x, permutation(cls, x.ndim, *fields), scale=scale, offset=offset)
    return run(cls(*fields), (x,), given, scale, offset)[0]


@lru_cache(maxsize=256)
def permutation(cls: Callable[..., AxisOrder], rank: int, *fields: Any) -> tuple[int, ...]:
    return cls(*fields).permutation(rank)
