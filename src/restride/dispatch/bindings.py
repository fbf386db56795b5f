"""The values that a program reads as it runs, and that no decision depends on."""

from collections.abc import Collection
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.dispatch.adapter import Array, PlainAdapter
from restride.moves.moves import LINE
from restride.native import tuning
from restride.plans.casting import is_number
from restride.plans.gathers import Take, check_index_range
from restride.plans.operands import Dims, DType
from restride.plans.scaling import Scaling

_NO_SCALE, _NO_OFFSET = np.array(1.0), np.array(-0.0)
"""Adding +0.0 would not keep the sign of a zero."""
_ONE_RUN = 1 << 61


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


class FactorTables:
    """Scale and offset, laid out for `runtime.factors`. It must outlive the call that reads it."""

    def __init__(self, scaling: Scaling) -> None:
        scale, offset = scaling
        self._scale = _NO_SCALE if scale is None else np.asarray(scale)
        self._offset = _NO_OFFSET if offset is None else np.asarray(offset)
        self._along = _one_axis(
            self._scale.shape, self._scale.dtype, self._offset.shape, self._offset.dtype
        )
        self._tables: list[NDArray[Any]] = []

    def words(self, engine: Any, results: Any, workings: Collection[DType]) -> list[int] | None:
        """A `BindingsRecord` from `origin` on. None if the kernels cannot apply these factors."""
        if self._along is None:
            return None
        rank, axis, count = self._along
        if min([result.ndim for result in results], default=rank) < rank:
            return None
        origin, run, spread, periods, outer = 0, _ONE_RUN, 1, 1, list[int]()
        if count != 1:
            result, *others = results
            if others or result.shape[axis] != count or (found := _outer(result, axis)) is None:
                return None
            origin, run, outer, item = (
                engine.address_of(result),
                result.strides[axis],
                found,
                result.itemsize,
            )
            if run == item or (run % item == 0 and run * count <= tuning.FACTOR_PERIOD):
                # An entry for each item, and enough that a vector may start anywhere in a period.
                run, spread = item, run // item
                periods = -(-LINE // (count * spread or 1))

        places = [0, 0]
        for working in workings:
            table = np.empty((2, 2 * periods, count, spread), working)
            table[0], table[1] = self._scale.reshape(-1, 1), self._offset.reshape(-1, 1)
            places[working.itemsize == 8] = engine.address_of(table)
            self._tables.append(table)
        entries = periods * count * spread
        return [origin, run, entries, 2 * entries, *places, *outer]


@lru_cache(maxsize=256)
def _one_axis(
    scale: Dims, scale_dtype: DType, offset: Dims, offset_dtype: DType
) -> tuple[int, int, int] | None:
    """The factors' rank, the axis that they vary along, counted from the end, and its size."""
    if not all([is_number(dtype) and dtype.kind != "c" for dtype in (scale_dtype, offset_dtype)]):
        return None
    long = {
        (axis, n) for dims in (scale, offset) for axis, n in enumerate(dims, -len(dims)) if n != 1
    }
    return None if len(long) > 1 else (max(len(scale), len(offset)), *next(iter(long), (0, 1)))


def _outer(result: NDArray[Any], axis: int) -> list[int] | None:
    """The strides to take off an item's place before the axis' own tells its index.

    None unless the strides are positive and nest.
    """
    if result.flags.forc:
        return []
    reach, strides = result.itemsize, []
    for stride, size in sorted(zip(result.strides, result.shape, strict=True)):
        if size > 1:
            if stride < reach:
                return None
            reach += (size - 1) * stride
            strides.append(stride)
    return [stride for stride in reversed(strides) if stride > result.strides[axis]]
