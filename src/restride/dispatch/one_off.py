"""Leave a call that has no template, and is not worth one, to the library's own function.

Planning would take longer than the move, so nothing is checked beforehand. Whatever the library
refuses goes the usual way, which either does it or words the error.
"""

from collections.abc import Callable, Sequence
from math import prod
from operator import mul
from typing import Any

import numpy as np

from restride import native
from restride.dispatch.adapter import DEFAULTS, Array, Arrays, Options, PlainAdapter
from restride.moves.symbols import LIMIT
from restride.native import tuning
from restride.plans.casting import check_casts, is_number
from restride.plans.gathers import Take
from restride.plans.joins import Concat, Stack
from restride.plans.operands import Dims, DType, Group, total_bytes
from restride.plans.plan import Plan, Request
from restride.plans.rearrangements import Rearrange
from restride.plans.scaling import Scaling, working_dtype
from restride.plans.splices import Flip, PadBy, Repeat, Roll, Tile
from restride.plans.splits import SplitBy, Unstack
from restride.plans.steps import Reshape
from restride.plans.transposes import Copy, MoveAxis, SwapAxes, Transpose
from restride.portable.steps import Namespace

Values = Sequence[tuple[Array, Dims]]
"""For each result, an array or a view of its items in C order, and its sizes."""

_REFUSALS = TypeError, ValueError, IndexError, OverflowError, RuntimeError
_NUMPYS_NO_AXIS = -(1 << 31)
"""NumPy reads this axis as None."""


def one_off(
    adapter: PlainAdapter,
    request: Request,
    arrays: Arrays,
    options: Options,
    dtypes: tuple[Any, ...],
    dtype: Any,
    scaling: Scaling | None,
) -> Arrays | None:
    """`dtypes` are the operands' distinct ones, and `dtype` the results'. None if it cannot."""
    source, result = adapter.numpy_dtype(dtypes[0]), adapter.numpy_dtype(dtype)
    first = arrays[0]
    is_usual = options.out is None and options.order == "C" and len(dtypes) == 1 and first.ndim
    if not (is_usual and _suits(request, source, result, scaling)):
        return None
    if not adapter.suits_own_functions(arrays):
        return None
    try:
        if options is not DEFAULTS:
            check_casts((Group((), source),), result, options.casting)
        results: Arrays
        if type(first) is np.ndarray:
            results = native.loaded.in_our_memory(_made, adapter, request, arrays, dtype)
        else:
            results = _made(adapter, request, arrays, dtype)
        if scaling:
            _scale(adapter.views(results) or (), scaling)
    except _REFUSALS:
        return None
    return results or None


def _made(adapter: PlainAdapter, request: Request, arrays: Arrays, dtype: Any) -> Arrays:
    library = adapter.executor(arrays)
    if function := _FUNCTIONS.get(type(request)):
        values = function(library.xp, request, arrays)
    else:
        values = _by_steps(library, request.plan((adapter.group_of(arrays[0]),)), arrays)
    if not values or _is_long(adapter, *values[0], len(values)):
        return ()
    return tuple([_new(adapter, x, dims, dtype, arrays[0]) for x, dims in values])


def _suits(request: Any, source: DType, result: DType, scaling: Scaling | None) -> bool:
    """Whether moving, then casting and then scaling gives just what the kernels would."""
    cls = type(request)
    if not ((cls in _FUNCTIONS or cls in _BY_STEPS) and is_number(source)):
        return False
    if cls is Stack and request.pad is not None:
        return False
    if cls is PadBy and request.fills != PadBy.fills:  # torch would not keep the bits of a NaN.
        return False
    if getattr(request, "axis", None) == _NUMPYS_NO_AXIS:
        return False
    if source is result and not scaling:
        return True
    if cls is PadBy or source.kind == "c" or not is_number(result):
        return False
    return not scaling or (result.kind == "f" and result == working_dtype(source, result))


def _is_long(adapter: PlainAdapter, x: Array, dims: Dims, count: int) -> bool:
    """Whether the library would take longer to copy such views than we to plan for them."""
    if count * prod(dims) < tuning.ONE_OFF_ITEMS:
        return False
    (view,) = adapter.views((x,)) or ()
    has_rows = view.strides[-1:] == (view.itemsize,) and view.shape[-1] >= tuning.WIDE_ROW
    return not (has_rows or view.flags.c_contiguous) or count * view.nbytes > tuning.TRACE_FROM


def _new(adapter: PlainAdapter, x: Array, dims: Dims, dtype: Any, operand: Array) -> Array:
    """`x` itself if it will do as a result, and else a copy."""
    if x.dtype is dtype and x.shape == dims and (own := adapter.as_result(x, operand)) is not None:
        return own
    result = adapter.empty(dims, dtype, prod(dims) * dtype.itemsize)
    place = result if x.shape == dims else result.reshape(x.shape)
    if type(place) is np.ndarray and x.dtype is not dtype:
        adapter.host.cast(place, np.asarray(x))
    else:
        place[...] = x
    return result


def _scale(results: Arrays, scaling: Scaling) -> None:
    for step, factor in zip((np.multiply, np.add), scaling, strict=True):
        for x in () if factor is None else results:
            values = np.asarray(factor)
            if not is_number(values.dtype) or values.dtype.kind == "c":
                raise TypeError
            values = values.astype(x.dtype, copy=False)
            with np.errstate(all="ignore"):
                step(x, values, out=x)


def _by_steps(library: Namespace, plan: Plan, arrays: Arrays) -> Values:
    if total_bytes(plan.outputs) > tuning.TRACE_FROM:
        return ()
    every = [dims for dims, _, repeat in plan.outputs for _ in range(repeat)]
    if plan.steps and type(plan.steps[-1]) is Reshape:  # It might copy.
        plan = Plan(plan.inputs, plan.steps[:-1])
    return [*zip(library.run(plan, arrays), every, strict=True)]


def _whole(x: Array) -> Values:
    return ((x, x.shape),)


def _permuted(xp: Any, request: Any, arrays: Arrays) -> Values:
    axes = getattr(request, "axes", None) or request.permutation(arrays[0].ndim)
    return _whole(xp.permute_dims(arrays[0], axes))


def _rolled(xp: Any, request: Roll, arrays: Arrays) -> Values:
    """Given no axes, torch would roll along all of them together."""
    if request.axes == () or max(map(abs, request.shifts), default=LIMIT) >= LIMIT:
        return ()
    return _whole(xp.roll(arrays[0], request.shifts, axis=request.axes))


def _tiled(xp: Any, request: Tile, arrays: Arrays) -> Values:
    (x,) = arrays
    rank = max(x.ndim, len(request.repetitions))
    times = (1,) * (rank - len(request.repetitions)) + request.repetitions
    dims = (1,) * (rank - x.ndim) + tuple(x.shape)
    if min(times) < 1:
        return ()
    # Each axis gets a new one before it, along which it is broadcast.
    once = [size for own in dims for size in (1, own)]
    often = [size for pair in zip(times, dims, strict=True) for size in pair]
    return ((xp.broadcast_to(x.reshape(once), often), tuple(map(mul, times, dims))),)


def _repeated(xp: Any, request: Repeat, arrays: Arrays) -> Values:
    if not 0 < request.times * arrays[0].nbytes <= tuning.TRACE_FROM:
        return ()
    return _whole(xp.repeat(arrays[0], request.times, axis=request.axis))


def _taken(xp: Any, request: Take, arrays: Arrays) -> Values:
    (x,) = arrays
    axis = request.axis
    # NumPy would first copy the whole of a view.
    if len(request.dims) != 1 or not x.nbytes or (xp is np and not x.flags.c_contiguous):
        return ()
    slice_bytes = x.itemsize if axis is None else x.nbytes // x.shape[axis]
    if slice_bytes * request.dims[0] > tuning.TRACE_FROM:
        return ()
    return _whole(xp.take(x, request.indices, axis=axis))


_FUNCTIONS: dict[type, Callable[[Any, Any, Arrays], Values]] = {
    Copy: lambda _, __, arrays: _whole(arrays[0]),
    Transpose: _permuted,
    SwapAxes: _permuted,
    MoveAxis: _permuted,
    Concat: lambda xp, request, arrays: _whole(xp.concat(arrays, axis=request.axis)),
    Stack: lambda xp, request, arrays: _whole(xp.stack(arrays, axis=request.axis)),
    Flip: lambda xp, request, arrays: _whole(xp.flip(arrays[0], axis=request.axes)),
    Roll: _rolled,
    Tile: _tiled,
    Repeat: _repeated,
    Take: _taken,
}
"""The requests that the array API standard has a function for."""
_BY_STEPS = frozenset({SplitBy, Unstack, Rearrange, PadBy})
