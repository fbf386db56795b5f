"""The values that a program reads as it runs, and that no decision depends on."""

from collections.abc import Collection
from functools import lru_cache
from math import prod
from struct import unpack_from
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restride import native
from restride.dispatch.adapter import Array, PlainAdapter
from restride.memory.allocation import empty
from restride.moves.moves import LINE
from restride.moves.symbols import LIMIT
from restride.native import tuning
from restride.native.layouts import NO_TABLE, GroupRecord, table_of
from restride.plans.casting import is_number
from restride.plans.gathers import Take, check_index_range
from restride.plans.operands import Dims, DType
from restride.plans.plan import Request
from restride.plans.scaling import Scaling
from restride.settings import current_settings

_NO_SCALE, _NO_OFFSET = np.array(1.0), np.array(-0.0)
"""Adding +0.0 would not keep the sign of a zero."""
MOST_REPEATED = 1 << 60
"""Beyond any memory, but short of where NumPy's sum of the counts would overflow."""
_ENDLESS = 1 << 56
_WORD_BYTES = 8
_SIZES_START = 1 + len(GroupRecord._fields)
"""The word of a table of layouts at which the first group's sizes start."""


class _Variation(NamedTuple):
    """How a call's factors vary. `axis` counts from the end, and is 0 if they are single values."""

    rank: int
    axis: int
    size: int


class _FactorTable(NamedTuple):
    """How the kernels find an item's factor from its address. See `BindingsRecord`."""

    dims: Dims
    """The number of periods, of factors in each, and of copies of each factor."""
    words: Dims
    """The record's fields from `axis_bytes` to `limit`."""
    strides: Dims


def without_sizes(request: Request) -> tuple[Request, bytearray]:
    """The request that stands for all of its kind, and a table of this one's own sizes."""
    generic, sizes = request.unsized
    table = _table_of_sizes(sizes)
    return (request, NO_TABLE) if table is None else (generic, table)


@lru_cache(maxsize=64)
def _table_of_sizes(sizes: Dims) -> bytearray | None:
    fits = len(sizes) <= 4 * tuning.MOST_GROUPS and all([abs(size) < LIMIT for size in sizes])
    return table_of(sizes) if fits else None


def indices_at(adapter: PlainAdapter, engine: Any, request: Take, x: Array) -> int | None:
    """The address of the request's indices, once checked. None if they are not plain memory."""
    if not (found := adapter.read(engine, (request.indices,))):
        return None
    length = prod(x.shape) if request.axis is None else x.shape[request.axis]
    count = prod(request.dims)
    address: int = engine.checked_indices(found[0], count, length)
    if count and not address:
        check_index_range(int(request.indices.min()), int(request.indices.max()), length)
        raise IndexError("the indices changed while they were being checked")
    return address


def factor_words(
    engine: Any, scaling: Scaling, results: Any, workings: Collection[DType], copies: bool
) -> tuple[list[int], object] | None:
    """A `BindingsRecord` from `origin` on, and what must outlive it.

    `results` is what `read_operands` says of them. None if the kernels cannot apply these factors.
    Unless it `copies`, the record may point into the factors themselves.
    """
    scale = _NO_SCALE if scaling.scale is None else np.asarray(scaling.scale)
    offset = _NO_OFFSET if scaling.offset is None else np.asarray(scaling.offset)
    variation = _variation(scale.shape, scale.dtype, offset.shape, offset.dtype)
    if not (variation and results):
        return None
    addresses, layouts, _, _ = results
    if not (found := _table_for(bytes(layouts), variation)):
        return None
    dims, words, strides = found
    periods, count, _ = dims
    places = [0] * 4  # Of the scales and offsets in 32 bits, and then in 64.
    tables = []
    for working in workings:
        for number, factor in enumerate((scale, offset), 2 if working.itemsize == 8 else 0):
            if periods == 1 and factor.size == count:
                table = np.array(factor, working, order="C", copy=copies or None)
            else:
                table = np.empty(dims, working)
                table[...] = factor.reshape(-1, 1)
            places[number] = engine.address_of(table)
            tables.append(table)
    origin = unpack_from("q", addresses, _WORD_BYTES)[0] if count != 1 else 0
    return [origin, *words, *places, *strides], tables


@lru_cache(maxsize=256)
def _variation(
    scale: Dims, scale_dtype: DType, offset: Dims, offset_dtype: DType
) -> _Variation | None:
    """None unless the factors are real, and vary along one axis at most."""
    if not all([is_number(dtype) and dtype.kind != "c" for dtype in (scale_dtype, offset_dtype)]):
        return None
    sizes = [*enumerate(scale, -len(scale)), *enumerate(offset, -len(offset))]
    long = {(axis, size) for axis, size in sizes if size != 1} or {(0, 1)}
    return _Variation(max(len(scale), len(offset)), *long.pop()) if len(long) == 1 else None


@lru_cache(maxsize=64)
def _table_for(layouts: bytes, variation: _Variation) -> _FactorTable | None:
    """None if the results' addresses do not tell which factor applies."""
    least_rank, axis, count = variation
    words = memoryview(layouts).cast("q").tolist()
    length = words[0] // _WORD_BYTES
    if length == 1:  # There are no results.
        return None
    repeat, _, item, rank = GroupRecord(*words[1:_SIZES_START])
    end = _SIZES_START + 2 * rank
    dims, strides = words[_SIZES_START : end - rank], words[end - rank : end]
    if rank < least_rank:
        return None
    if count == 1:
        return _FactorTable((1, 1, 1), (0, _ENDLESS, 1, 1), ())
    is_one_result = repeat == 1 and length == end
    if not (is_one_result and count) or dims[axis] != count:
        return None

    # An item's place tells its index only if the strides are positive, and each spans the shorter.
    reach, run = item, strides[axis]
    outer = []
    for stride, size in sorted(zip(strides, dims, strict=True)):
        if size > 1:
            if stride < reach:
                return None
            reach += (size - 1) * stride
            if stride > run:
                outer.append(stride)
    axis_bytes = run * count
    skipped = () if all([stride % axis_bytes == 0 for stride in outer]) else tuple(outer[::-1])
    if not 0 < axis_bytes <= tuning.FACTOR_PERIOD or run % item:
        return _FactorTable((1, count, 1), (axis_bytes, run, count, count), skipped)
    # An entry for each item, and twice as many as a vector takes, since it may start anywhere.
    spread = run // item
    periods = -(-LINE // (count * spread))
    entries = periods * count * spread
    return _FactorTable(
        (2 * periods, count, spread), (axis_bytes, item, entries, _ENDLESS), skipped
    )


def repeated_indices(counts: NDArray[Any]) -> NDArray[np.int64]:
    """Each position among the counts, as many times as its count says."""
    dense = np.asarray(counts, np.int64, "C")
    engine = native.loaded and native.engine_for(current_settings())
    total = engine.total_count(dense) if engine else -1
    if total >= 0:
        indices = empty((total + engine.SPARE_INDICES,), dense.dtype, total * dense.itemsize)
        engine.list_repeats(dense, indices)
        return indices[:total]
    counts = counts.copy()  # NumPy would overrun its result if another thread raised a count.
    if counts.size and counts.min() < 0:
        raise ValueError(f"repeats cannot be negative, got {counts.min()}")
    if counts.sum(dtype=float) >= MOST_REPEATED:
        raise ValueError(f"the repeats add up to {counts.sum(dtype=float):.3g}, beyond any memory")
    return np.arange(len(counts)).repeat(counts.astype(np.intp))
