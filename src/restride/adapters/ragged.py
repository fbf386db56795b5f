"""Concats of dense NumPy arrays of differing lengths, with no Python work for each operand."""

from functools import lru_cache
from itertools import chain
from math import prod
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.adapters.allocation import empty_function
from restride.adapters.base import DEFAULTS, Arrays, Options
from restride.adapters.ndarray import HOST
from restride.adapters.overlap import may_overlap
from restride.engines.binding import native_for
from restride.engines.passes import Pass
from restride.plans.axes import with_size
from restride.plans.fill import Fill
from restride.settings import Isa, current_settings

FEWEST_OPERANDS = 16
"""Fewer are worth a plan, which can choose a better kernel."""


def concat_ragged(arrays: Arrays, axis: int, options: Options) -> NDArray[Any] | None:
    """The result, or None where a plan is the better route, or has an error to report."""
    first, settings = arrays[0], current_settings()
    # NumPy holds float64 equal to None, so the dtype cannot be compared with the rest.
    is_default = options.dtype is None and (options.casting, options.order) == ("same_kind", "C")
    if not is_default:
        return None
    dtype = first.dtype
    is_canonical = dtype.isnative and not dtype.hasobject and dtype.names is None
    if not (is_canonical and -first.ndim <= axis < first.ndim):
        return None
    engine = native_for(settings)
    if engine is None or engine.run_end(arrays, 0) == len(arrays):
        return None

    axis %= first.ndim
    rows, slice_bytes = prod(first.shape[:axis]), prod(first.shape[axis + 1 :]) * dtype.itemsize
    starts = np.empty(len(arrays) + 1, np.int64)
    row_bytes = engine.row_starts(arrays, axis, slice_bytes, starts)
    if row_bytes <= 0 or not rows:
        return None
    dims = with_size(first.shape, axis, row_bytes // slice_bytes)
    if options.out is None:
        result = empty_function(rows * row_bytes, dtype, settings)(dims, dtype)
    else:
        (result,) = options.out
        fits = type(result) is np.ndarray and (result.shape, result.dtype) == (dims, dtype)
        if not (fits and result.flags.c_contiguous and result.flags.writeable):
            return None
        if may_overlap(result, arrays, dtype.itemsize):
            return None
    program = _program(engine, len(arrays), rows, row_bytes, settings.isa)
    program.run((*arrays, starts), (result,), HOST)
    return result


def stack_ragged(arrays: Arrays, pad: Fill, options: Options) -> NDArray[Any] | None:
    """Stack sequences that differ only in length, as a concat of each and its padding."""
    first = arrays[0]
    if len(arrays) < FEWEST_OPERANDS or set(map(type, arrays)) != {np.ndarray} or not first.ndim:
        return None
    if options is not DEFAULTS or len({(x.shape[1:], x.ndim, x.dtype) for x in arrays}) > 1:
        return None
    lengths = list(map(len, arrays))
    dims = max(lengths), *first.shape[1:]
    pad.check(first.dtype)
    padding = np.full(dims, pad.item(first.dtype))
    tails = {length: padding[length:] for length in set(lengths)}
    parts = chain.from_iterable(zip(arrays, map(tails.__getitem__, lengths), strict=True))
    joined = concat_ragged(tuple(parts), 0, options)
    if joined is not None:
        joined.resize((len(arrays), *dims), refcheck=False)  # The same size, so only a reshape.
    return joined


@lru_cache(maxsize=64)
def _program(engine: ModuleType, count: int, rows: int, row_bytes: int, isa: Isa) -> Pass:
    program: Pass = engine.ragged_program(count, rows, row_bytes, isa)
    return program
