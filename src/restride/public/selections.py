"""Pick, reorder, repeat and pad the items along an array's axes."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from math import prod
from operator import index
from typing import Any, Never, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from restride.dispatch.adapter import DEFAULTS, Array, Options
from restride.dispatch.bindings import repeated_indices
from restride.dispatch.registry import adapter_for
from restride.plans.axes import SYMBOLIC_SIZES, AxesLike, as_axes, as_size, as_sizes, wrap_axis
from restride.plans.casting import Casting
from restride.plans.fill import Fill
from restride.plans.gathers import Take
from restride.plans.operands import Dims
from restride.plans.orders import Order
from restride.plans.plan import Request
from restride.plans.splices import Flip, Mode, PadBy, Repeat, Roll, Tile
from restride.plans.values import has_masked_items
from restride.public.calls import one_out, options, refuse_keywords, run, traceable


@lru_cache(maxsize=256)
def _cached_request(make: Callable[..., Request], *fields: Any) -> Request:
    return make(*fields)


def _request(make: Callable[..., Request], *fields: Any) -> Request:
    try:
        return _cached_request(make, *fields)
    except TypeError:  # A compiler's symbolic size cannot be a key.
        return make(*fields)


@traceable
def take(
    x: Array,
    indices: Any,
    axis: SupportsIndex | None = None,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
    **torch_keywords: Never,
) -> Array:
    """The slices of `x` at `indices` along an axis or, with `axis=None`, its items in C order.

    The axes of `indices` take that axis' place. Negative indices count from the end, and one that
    is out of range raises `IndexError`. The keywords are those of `transpose`.
    """
    if torch_keywords:
        refuse_keywords("take", torch_keywords, "pass axis=")
    adapter = adapter_for(type(x))
    given = options(one_out(out), dtype, casting, order)
    is_plain = given is DEFAULTS and scale is offset is None
    if is_plain and (result := adapter.quick_take(x, indices, axis)) is not None:
        return result
    indices = adapter.as_indices(indices)
    request = Take(None if axis is None else index(axis), tuple(indices.shape), indices)
    return run(request, (x,), given, scale, offset)[0]


@traceable
def flip(
    x: Array,
    axis: AxesLike | None = None,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
    **torch_keywords: Never,
) -> Array:
    """Copy `x` with some axes reversed, by default all. The keywords are those of `transpose`."""
    if torch_keywords:
        refuse_keywords("flip", torch_keywords, "pass axis=")
    request = _request(Flip, None if axis is None else as_axes(axis))
    return _selected(request, x, options(one_out(out), dtype, casting, order), scale, offset)


@traceable
def roll(
    x: Array,
    shift: AxesLike,
    axis: AxesLike | None = None,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
    **torch_keywords: Never,
) -> Array:
    """Copy `x` with its items shifted along some axes. What passes the end comes in at the start.

    With `axis=None` they are shifted in C order. The keywords are those of `transpose`.
    """
    if torch_keywords:
        refuse_keywords("roll", torch_keywords, "pass axis=")
    request = _request(Roll, as_sizes(shift, "shift"), None if axis is None else as_axes(axis))
    return _selected(request, x, options(one_out(out), dtype, casting, order), scale, offset)


def _selected(request: Request, x: Array, given: Options, scale: Any, offset: Any) -> Array:
    is_plain = type(x) is not np.ndarray and given is DEFAULTS and scale is offset is None
    if is_plain and (result := adapter_for(type(x)).quick_select(request, x)) is not None:
        return result
    return run(request, (x,), given, scale, offset)[0]


@traceable
def tile(
    x: Array,
    repetitions: AxesLike,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
) -> Array:
    """Repeat the whole of `x` along its last axes, and along new first ones if it has too few.

    The keywords are those of `transpose`.
    """
    request = _request(Tile, as_sizes(repetitions, "repetitions"))
    return run(request, (x,), options(one_out(out), dtype, casting, order), scale, offset)[0]


@traceable
def repeat(
    x: Array,
    repeats: Any,
    axis: SupportsIndex | None = None,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
    **torch_keywords: Never,
) -> Array:
    """Repeat each slice of `x` along an axis or, with `axis=None`, each item in C order.

    `repeats` is one count for all, or a count for each. The keywords are those of `transpose`.
    """
    if torch_keywords:
        refuse_keywords("repeat", torch_keywords, "pass axis=")
    given = options(one_out(out), dtype, casting, order)
    axis = None if axis is None else index(axis)
    if type(repeats) is int or type(repeats) in SYMBOLIC_SIZES:
        return run(_request(Repeat, repeats, axis), (x,), given, scale, offset)[0]
    adapter = adapter_for(type(x))
    counts = _counts(repeats)
    if counts.shape in ((), (1,)):
        return run(_request(Repeat, counts.item(), axis), (x,), given, scale, offset)[0]
    dims = adapter.group_of(x).dims
    length = prod(dims) if axis is None else dims[wrap_axis(axis, len(dims))]
    if counts.shape != (length,):
        raise ValueError(
            f"repeats has shape {counts.shape}, but there are {length} items to repeat; "
            "give one count for each, or one for all"
        )
    is_plain = given is DEFAULTS and scale is offset is None
    if is_plain and (result := adapter.quick_repeat(x, counts, axis)) is not None:
        return result
    indices = repeated_indices(counts)
    request = Take(axis, indices.shape, adapter.as_indices(indices))
    return run(request, (x,), given, scale, offset)[0]


def _counts(repeats: Any) -> NDArray[Any]:
    if has_masked_items(repeats):
        raise ValueError("some repeats are masked; pass repeats.filled(0)")
    counts = adapter_for(type(repeats)).to_numpy(repeats, "repeats")
    if counts.dtype == object:
        counts = np.array(as_axes(counts.tolist(), "repeats"))
    if counts.size and counts.dtype.kind not in "iu":
        raise TypeError(f"repeats must be integers that fit 64 bits, got {counts.dtype}")
    return counts


@traceable
def pad(
    x: Array,
    pad_width: Any,
    mode: Mode = "constant",
    constant_values: Any = 0,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
) -> Array:
    """Copy `x` with margins around it, as `np.pad` does. They may be wider than `x`.

    Args:
        pad_width: One width, one pair `(before, after)`, a pair for each axis, or a dict of either
            by axis.
        mode: "constant"; "edge" repeats the last item; "reflect" mirrors about it, and "symmetric"
            about the edge; "wrap" goes on from the other side.
        constant_values: For "constant": one value, or pairs as for `pad_width`. The other keywords
            are those of `transpose`.
    """
    axes = None
    if isinstance(pad_width, Mapping):
        axes = as_axes(list(pad_width))
        pad_width = [each if _is_sequence(each) else (each,) for each in pad_width.values()]
    try:
        widths = tuple([(as_size(a), as_size(b)) for a, b in _pairs(pad_width, "pad_width")])
    except TypeError:
        raise TypeError(f"pad_width must hold integers, got {pad_width!r}") from None
    # Cache only integers. Other values can be equal and yet differ, as 0.0 and -0.0 do.
    fields = widths, mode, constant_values, axes
    request = (
        _request(_pad_request, *fields) if type(constant_values) is int else _pad_request(*fields)
    )
    return run(request, (x,), options(one_out(out), dtype, casting, order), scale, offset)[0]


def _pad_request(widths: tuple[Dims, ...], mode: Mode, values: Any, axes: Dims | None) -> PadBy:
    fills = tuple([(Fill(a), Fill(b)) for a, b in _pairs(values, "constant_values")])
    if mode != "constant" and fills != PadBy.fills:
        raise ValueError(f"mode={mode!r} uses no constant_values; drop one of them")
    return PadBy(widths, mode, fills, axes)


def _pairs(value: Any, name: str) -> list[Sequence[Any]]:
    """NumPy's forms: `n`, `(n,)`, `(before, after)`, or one of the last two for each axis."""
    if not _is_sequence(value):
        return [(value, value)]
    rows = list(value) if all(map(_is_sequence, value)) else [value]
    if any([len(row) not in (1, 2) or any(map(_is_sequence, row)) for row in rows]):
        raise ValueError(
            f"{name} must be one number, (before, after), or such a pair for each axis; "
            f"got {value!r}"
        )
    return [(row[0], row[-1]) for row in rows]


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "ndim", 0))
