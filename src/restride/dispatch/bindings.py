"""The values that a program reads as it runs, and that no decision depends on."""

from collections.abc import Collection
from functools import lru_cache
from math import prod
from struct import unpack_from
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride import native
from restride.dispatch.adapter import Array, PlainAdapter
from restride.memory.allocation import empty
from restride.moves.moves import LINE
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
_ENDLESS = 1 << 56


def without_sizes(request: Request) -> tuple[Request, bytearray]:
    """The request that stands for all of its kind, and a table of this one's own sizes."""
    generic, sizes = request.unsized
    table = _table_of_sizes(sizes)
    return (request, NO_TABLE) if table is None else (generic, table)


@lru_cache(maxsize=64)
def _table_of_sizes(sizes: Dims) -> bytearray | None:
    fits = len(sizes) <= 4 * tuning.MOST_GROUPS and all([abs(size) < 1 << 62 for size in sizes])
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
    along = _one_axis(scale.shape, scale.dtype, offset.shape, offset.dtype)
    if not (along and results and (found := _table_for(bytes(results[1]), along))):
        return None
    dims, words, outer = found
    places, tables = [0] * 4, []
    for working in workings:
        for number, factor in enumerate((scale, offset), 2 * (working.itemsize == 8)):
            if dims[0] == 1 and factor.size == dims[1]:
                table = np.array(factor, working, order="C", copy=copies or None)
            else:
                table = np.empty(dims, working)
                table[...] = factor.reshape(-1, 1)
            places[number] = engine.address_of(table)
            tables.append(table)
    origin = unpack_from("q", results[0], 8)[0] if dims[1] != 1 else 0
    return [origin, *words, *places, *outer], tables


@lru_cache(maxsize=256)
def _one_axis(
    scale: Dims, scale_dtype: DType, offset: Dims, offset_dtype: DType
) -> tuple[int, int, int] | None:
    """The factors' rank, the axis that they vary along, counted from the end, and its size."""
    if not all([is_number(dtype) and dtype.kind != "c" for dtype in (scale_dtype, offset_dtype)]):
        return None
    sizes = [*enumerate(scale, -len(scale)), *enumerate(offset, -len(offset))]
    long = {(axis, size) for axis, size in sizes if size != 1} or {(0, 1)}
    return (max(len(scale), len(offset)), *long.pop()) if len(long) == 1 else None


@lru_cache(maxsize=64)
def _table_for(layouts: bytes, along: tuple[int, int, int]) -> tuple[Dims, Dims, Dims] | None:
    """Its periods, factors and copies of each; the words up to `limit`; and the strides."""
    (least_rank, axis, count), words = along, memoryview(layouts).cast("q").tolist()
    if words[0] == 8:
        return None
    repeat, _, item, rank = GroupRecord(*words[1:5])
    dims, strides = words[5 : 5 + rank], words[5 + rank : 5 + 2 * rank]
    if rank < least_rank:
        return None
    if count == 1:
        return (1, 1, 1), (0, _ENDLESS, 1, 1), ()
    is_one = repeat == 1 and words[0] == 8 * (5 + 2 * rank)
    if not (is_one and count) or dims[axis] != count:
        return None

    # An item's place tells its index only if the strides are positive, and each spans the shorter.
    reach, run, outer = item, strides[axis], []
    for stride, size in sorted(zip(strides, dims, strict=True)):
        if size > 1:
            if stride < reach:
                return None
            reach += (size - 1) * stride
            outer += [stride] * (stride > run)
    skipped = () if all([stride % (run * count) == 0 for stride in outer]) else (*outer[::-1],)
    if not 0 < run * count <= tuning.FACTOR_PERIOD or run % item:
        return (1, count, 1), (run * count, run, count, count), skipped
    # An entry for each item, and twice as many as a vector takes, since it may start anywhere.
    spread = run // item
    periods = -(-LINE // (count * spread))
    return (
        (2 * periods, count, spread),
        (run * count, item, periods * count * spread, _ENDLESS),
        skipped,
    )


def repeated_indices(counts: NDArray[Any]) -> NDArray[np.int64]:
    """Each position among the counts, as many times as its count says."""
    given, counts = counts, np.asarray(counts, np.int64, "C")
    engine = native.loaded and native.engine_for(current_settings())
    total = engine.total_count(counts) if engine else -1
    if total >= 0:
        spare = empty((total + engine.SPARE_INDICES,), counts.dtype, total * counts.itemsize)
        engine.list_repeats(counts, spare)
        return spare[:total]
    given = given.copy()  # NumPy would overrun its result, were another thread to raise one.
    if counts.size and given.min() < 0:
        raise ValueError(f"repeats cannot be negative, got {given.min()}")
    if given.sum(dtype=float) >= 1 << 60:
        raise ValueError(f"the repeats add up to {given.sum(dtype=float):.3g}, beyond any memory")
    return np.arange(len(given)).repeat(given.astype(np.intp))
