"""Join many arrays into one."""

from collections.abc import Iterable
from functools import lru_cache
from operator import index
from typing import Any, Never, SupportsIndex, get_args

from numpy import array, ascontiguousarray, concatenate, ndarray

from restride.dispatch.adapter import DEFAULTS, Array, Arrays, Options
from restride.dispatch.registry import adapter_for
from restride.dispatch.shortcuts import are_tiny, wide_concat
from restride.native.tuning import FEW_TINY_OPERANDS
from restride.plans.axes import as_axis
from restride.plans.casting import Casting
from restride.plans.fill import Fill
from restride.plans.joins import Block, Concat, Side, Stack
from restride.plans.orders import Order
from restride.plans.transposes import MoveAxis
from restride.public.calls import as_operands, one_out, options, refuse_keywords, run, traceable
from restride.public.transposes import permutation

MAX_DEPTH = 64

_concat_request = lru_cache(maxsize=64)(Concat)


@lru_cache(maxsize=64)
def _stack_request(axis: int, pad: Any, pad_to: Any, pad_side: Side) -> Stack:
    """Cache only integer pads. Others can be equal and yet differ, as 0.0 and -0.0 do."""
    if pad_side not in get_args(Side):
        raise ValueError(f"pad_side must be one of {get_args(Side)}, got {pad_side!r}")
    if pad is None and (pad_to is not None or pad_side != "right"):
        raise TypeError("pad_to= and pad_side= need a value to fill with; pass pad=0")
    return Stack(axis, None if pad is None else Fill(pad), pad_to, pad_side)


@traceable
def concat(
    arrays: Iterable[Array],
    axis: SupportsIndex | str | None = 0,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
    **torch_keywords: Never,
) -> Array:
    """Join arrays along an existing axis or, with `axis=None`, flatten and join them.

    The operands may differ in strides and dtype. Their library chooses the common dtype, unless
    `dtype` is given. The keywords are those of `transpose`.
    """
    if torch_keywords:
        refuse_keywords("concat", torch_keywords, "pass axis=")
    is_default = out is dtype is scale is offset is None and order == "C" and casting == "same_kind"
    given = DEFAULTS if is_default else Options(one_out(out), dtype, casting, order)
    if is_default and (type(arrays) is list or type(arrays) is tuple) and arrays:
        if (cls := type(arrays[0])) is not ndarray:
            if (result := adapter_for(cls).quick_join(arrays, axis, False)) is not None:
                return result
        elif len(arrays) <= FEW_TINY_OPERANDS and are_tiny(arrays):
            try:
                # NumPy's result follows the operands' order.
                return ascontiguousarray(concatenate(arrays, axis))  # type: ignore[arg-type]
            except (TypeError, ValueError, OverflowError):
                pass  # The request below words the error better.
        elif (result := wide_concat(arrays, axis)) is not None:
            return result

    request = _concat_request(None if axis is None else as_axis(axis))
    return run(request, as_operands(arrays, "concat"), given, scale, offset)[0]


@traceable
def stack(
    arrays: Iterable[Array],
    axis: SupportsIndex | str = 0,
    *,
    pad: Any = None,
    pad_to: Any = None,
    pad_side: Side = "right",
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
    **torch_keywords: Never,
) -> Array:
    """Join arrays of one shape along a new axis.

    Args:
        pad: Let the shapes differ, and fill each axis up to the largest size with this value.
        pad_to: Fill up to this size of the operands' first axis instead, or to one size for each
            of their axes, where None is the largest. An operand that is longer is an error.
        pad_side: "left" puts the padding before the items. The other keywords are those of
            `transpose`.
    """
    if torch_keywords:
        refuse_keywords("stack", torch_keywords, "pass axis=")
    given = options(None if out is None else (out,), dtype, casting, order)
    if not (type(arrays) is list or type(arrays) is tuple) or not arrays:
        arrays = as_operands(arrays, "stack")
    cls = type(arrays[0])
    if given is DEFAULTS and pad is pad_to is scale is offset is None and pad_side == "right":
        if cls is not ndarray:
            if (result := adapter_for(cls).quick_join(arrays, axis, True)) is not None:
                return result
        elif len(arrays) <= FEW_TINY_OPERANDS and are_tiny(arrays):
            try:
                stacked = array(arrays, order="C")
                # `np.array` promotes a pair at a time, which can widen more than `np.stack` does.
                if stacked.dtype == arrays[0].dtype:
                    axes = permutation(MoveAxis, stacked.ndim, (0,), (as_axis(axis),))
                    return stacked.transpose(axes).copy() if axis else stacked
            except (TypeError, ValueError, OverflowError):
                pass  # The request below words the error better.
    return run(stack_request(axis, pad, pad_to, pad_side), tuple(arrays), given, scale, offset)[0]


def stack_request(axis: SupportsIndex | str, pad: Any, pad_to: Any, pad_side: Side) -> Stack:
    is_plain = (pad is None or type(pad) is int) and type(pad_side) is str
    make = _stack_request if is_plain else _stack_request.__wrapped__
    return make(as_axis(axis), pad, None if pad_to is None else _padded_sizes(pad_to), pad_side)


def _padded_sizes(pad_to: Any) -> Any:
    try:
        if isinstance(pad_to, list | tuple):
            return tuple([None if size is None else index(size) for size in pad_to])
        return index(pad_to)
    except TypeError:
        raise TypeError(
            f"pad_to must be a size, or a size or None for each axis, got {pad_to!r}"
        ) from None


@traceable
def block(
    nested_lists: Any,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
) -> Array:
    """Assemble an array from nested lists of blocks, in one pass, as `np.block` does.

    The innermost lists join along the last axis, those around them along the one before, and so
    on. The keywords are those of `transpose`.
    """
    blocks, list_lengths = _flattened(nested_lists)
    given = options(one_out(out), dtype, casting, order)
    return run(Block(list_lengths), blocks, given, scale, offset)[0]


def _flattened(nested: Any) -> tuple[Arrays, tuple[tuple[int, ...], ...]]:
    """The blocks in order, and `Block.list_lengths`."""
    level = [nested]
    lengths: list[tuple[int, ...]] = []
    while any(issubclass(cls, list | tuple) for cls in set(map(type, level))):
        for number, item in enumerate(level):
            if not (isinstance(item, list) and item):
                where = f"item {number} at depth {len(lengths)}"
                if isinstance(item, tuple):
                    raise TypeError(f"{where} is a tuple; only lists can arrange blocks")
                if isinstance(item, list):
                    raise ValueError(f"{where} is an empty list; every list needs a block")
                raise ValueError(f"{where} is a block among lists; nest all blocks equally deep")
        if len(lengths) == MAX_DEPTH:
            raise ValueError(f"the lists are nested more than {MAX_DEPTH} deep")
        lengths.append(tuple(map(len, level)))
        level = [child for item in level for child in item]
    return tuple(level), tuple(reversed(lengths))
