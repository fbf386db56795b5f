"""Join many arrays into one."""

from collections.abc import Iterable
from functools import lru_cache
from operator import index
from typing import Any, Never, SupportsIndex

from numpy import array, ascontiguousarray, concatenate, ndarray

from restride.adapters.base import DEFAULTS, Array, Arrays, Options, Order
from restride.adapters.ragged import FEWEST_OPERANDS, concat_ragged, stack_ragged
from restride.adapters.registry import adapter_for
from restride.plans.casting import Casting
from restride.plans.fill import Fill
from restride.plans.joins import Block, Concat, Stack
from restride.plans.transposes import MoveAxis
from restride.public.calls import (
    are_tiny,
    as_operands,
    one_out,
    options,
    refuse_keywords,
    run,
)
from restride.public.dynamo import traceable
from restride.public.transposes import permutation

MAX_DEPTH = 64

_concat_request = lru_cache(maxsize=64)(Concat)
_stack_request = lru_cache(maxsize=64)(Stack)


@traceable
def concat(
    arrays: Iterable[Array],
    axis: SupportsIndex | None = 0,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    **torch_keywords: Never,
) -> Array:
    """Join arrays along an existing axis or, with `axis=None`, flatten and join them.

    The operands may differ in strides and dtype. Their library chooses the common dtype, unless
    `dtype` is given. The keywords are those of `transpose`.
    """
    if torch_keywords:
        refuse_keywords("concat", torch_keywords, "pass axis=")
    is_default = out is dtype is None and order == "C" and casting == "same_kind"
    given = DEFAULTS if is_default else Options(one_out(out), dtype, casting, order)
    if is_default and (type(arrays) is list or type(arrays) is tuple) and arrays:
        if (kind := type(arrays[0])) is not ndarray:
            if (result := adapter_for(kind).quick_join(arrays, axis, False)) is not None:
                return result
        elif len(arrays) < FEWEST_OPERANDS and are_tiny(arrays):
            try:
                # NumPy's result follows the operands' order.
                return ascontiguousarray(concatenate(arrays, axis))
            except (TypeError, ValueError, OverflowError):
                pass  # The request below words the error better.

    operands = as_operands(arrays, "concat")
    axis = None if axis is None else index(axis)
    if len(operands) >= FEWEST_OPERANDS and axis is not None and type(operands[0]) is ndarray:
        result = concat_ragged(operands, axis, given)
        if result is not None:
            return result
    return run(_concat_request(axis), operands, given)[0]


@traceable
def stack(
    arrays: Iterable[Array],
    axis: SupportsIndex = 0,
    *,
    pad: Any = None,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    **torch_keywords: Never,
) -> Array:
    """Join arrays of one shape along a new axis.

    With `pad`, the shapes may differ: that value fills the end of each axis up to the largest
    size. The other keywords are those of `transpose`.
    """
    if torch_keywords:
        refuse_keywords("stack", torch_keywords, "pass axis=")
    given = options(None if out is None else (out,), dtype, casting, order)
    if type(arrays) is not list or not arrays:
        arrays = as_operands(arrays, "stack")
    kind = type(arrays[0])
    if given is DEFAULTS and pad is None:
        if kind is not ndarray:
            if (result := adapter_for(kind).quick_join(arrays, axis, True)) is not None:
                return result
        elif len(arrays) < FEWEST_OPERANDS and are_tiny(arrays):
            try:
                stacked = array(arrays, order="C")
                # `np.array` promotes a pair at a time, which can widen more than `np.stack` does.
                if stacked.dtype == arrays[0].dtype:
                    axes = permutation(MoveAxis, stacked.ndim, (0,), (index(axis),))
                    return stacked.transpose(axes).copy() if axis else stacked
            except (TypeError, ValueError, OverflowError):
                pass  # The request below words the error better.
    operands = tuple(arrays)
    if pad is None:
        return run(_stack_request(index(axis)), operands, given)[0]
    request = Stack(index(axis), fill := Fill(pad))
    result = stack_ragged(operands, fill, given) if kind is ndarray and axis == 0 else None
    return run(request, operands, given)[0] if result is None else result


@traceable
def block(
    nested_lists: Any,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
) -> Array:
    """Assemble an array from nested lists of blocks, in one pass, as `np.block` does.

    The innermost lists join along the last axis, those around them along the one before, and so
    on. The keywords are those of `transpose`.
    """
    blocks, list_lengths = _flattened(nested_lists)
    return run(Block(list_lengths), blocks, options(one_out(out), dtype, casting, order))[0]


def _flattened(nested: Any) -> tuple[Arrays, tuple[tuple[int, ...], ...]]:
    level = [nested]
    lengths: list[tuple[int, ...]] = []
    while any(isinstance(item, list | tuple) for item in level):
        for number, item in enumerate(level):
            where = f"item {number} at depth {len(lengths)}"
            if isinstance(item, tuple):
                raise TypeError(f"{where} is a tuple; only lists can arrange blocks")
            if not isinstance(item, list):
                raise ValueError(f"{where} is a block among lists; nest all blocks equally deep")
            if not item:
                raise ValueError(f"{where} is an empty list; every list needs a block")
        if len(lengths) == MAX_DEPTH:
            raise ValueError(f"the lists are nested more than {MAX_DEPTH} deep")
        lengths.append(tuple(map(len, level)))
        level = [child for item in level for child in item]
    return tuple(level), tuple(reversed(lengths))
