"""NumPy's arrays, and whatever `np.asarray` takes: lists, scalars, images, buffers."""

from collections import deque
from collections.abc import Mapping
from itertools import accumulate, chain, pairwise
from math import prod
from operator import countOf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.dispatch import shortcuts
from restride.dispatch.adapter import Array, Arrays, Options
from restride.dispatch.call import Views
from restride.dispatch.inspection import explain
from restride.dispatch.registry import refuse_labelled
from restride.native import tuning
from restride.plans.joins import Concat, Stack, joining_of, sample_positions, string_cost
from restride.plans.operands import Group
from restride.plans.plan import Request
from restride.plans.scaling import Scaling
from restride.plans.transposes import Copy

_NESTS = list, tuple, deque
_NUMBERS = {int, float, bool, complex}
_SCALARS = _NUMBERS | {dtype.type for dtype in shortcuts.PLAIN_DTYPES}
_FLAT_CONCATS = Concat(0), Concat(-1), Concat(None)


class NumPyAdapter(Views):
    quick_take = staticmethod(shortcuts.take)
    quick_repeat = staticmethod(shortcuts.repeat)

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        return super().apply(*_on_arrays(request, arrays), options)

    def apply_scaled(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling
    ) -> Arrays:
        return super().apply_scaled(*_on_arrays(request, arrays), options, scaling)

    def quick_join(self, arrays: Any, axis: Any, stacks: bool) -> Array | None:
        if stacks and type(axis) is int and axis in (0, -1) and len(arrays) <= tuning.TINY_ITEMS:
            return _one_array(arrays)
        return None

    def group_of(self, array: Array) -> Group:
        return super().group_of(plain_array(array))

    def explain(self, request: Request, arrays: Arrays, options: Options) -> list[str]:
        arrays = plain_arrays(arrays)
        lines = explain(self, request, arrays, options) or []
        if isinstance(join := joining_of(request), Concat):
            dtype = self.plan(request, arrays, options).outputs[0].dtype
            cost = _string_cost(arrays, join.axis or 0) if dtype.kind in "OT" else dtype.itemsize
            lines.append(f"  cost: {cost} for each element")
        return lines

    def writable_view(self, out: Array) -> NDArray[Any]:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be an array, got {type(out).__name__}")
        return plain_array(out)


def _on_arrays(request: Request, values: Arrays) -> tuple[Request, Arrays]:
    """Numbers and lists of them are read as one: an array for each takes longer than the join."""
    first = values[0]
    if type(first) is np.ndarray and countOf(map(type, values), np.ndarray) == len(values):
        return request, values
    if isinstance(first, str) and not request.promotes:
        raise TypeError("a str is not an array; load a file first, as with np.load")
    if isinstance(first, list | tuple) and set(map(type, values)) <= {list, tuple}:
        pads = isinstance(request, Stack) and request.pad is not None
        if pads or (request in _FLAT_CONCATS and all(values)):
            flat = _one_array(list(chain.from_iterable(values)))
            if flat is not None:
                # An empty list would otherwise count as float64.
                bounds = pairwise(accumulate(map(len, values), initial=0))
                return request, tuple([flat[a:b] for a, b in bounds]) if pads else (flat,)
    is_plain_stack = isinstance(request, Stack) and request.axis in (0, -1) and request.pad is None
    if is_plain_stack and (flat := _one_array(values)) is not None:
        return Copy(), (flat,)
    return request, plain_arrays(values)


def _one_array(numbers: Any) -> NDArray[Any] | None:
    """None unless they are numbers of one type."""
    if not numbers:
        return None
    cls = type(numbers[0])
    if cls not in _SCALARS or countOf(map(type, numbers), cls) < len(numbers):
        return None
    try:
        return np.fromiter(numbers, cls, len(numbers))
    except OverflowError:
        return None


def plain_array(value: Any) -> NDArray[Any]:
    array: NDArray[Any] = value if type(value) is np.ndarray else plain_arrays((value,))[0]
    return array


def plain_arrays(values: Arrays) -> Arrays:
    """`np.asarray` of each, but refusing whatever that would lose or merely wrap."""
    classes = set(map(type, values))
    for cls in classes:
        refuse_labelled(cls)  # Converting a lazy table would load it.
    arrays = tuple(map(np.asarray, values))
    level: Any = values
    while True:
        for cls in classes - _NUMBERS:
            _check_type(cls, arrays)
        if not (nests := {cls for cls in classes if issubclass(cls, _NESTS)}):
            return arrays
        level = level if nests == classes else [item for item in level if type(item) in nests]
        level = list(chain.from_iterable(level))
        classes = set(map(type, level))


def _check_type(cls: type, arrays: Arrays) -> None:
    refuse_labelled(cls)
    if issubclass(cls, np.ndarray) and cls not in (np.ndarray, np.memmap):
        raise TypeError(
            f"a {cls.__name__} may hold more than its bytes; pass np.asarray(x) to move those alone"
        )
    # NumPy reads a mapping that is not a dict as the list of its keys.
    if issubclass(cls, Mapping):
        raise TypeError(f"a {cls.__name__} is not an array; for dicts, see restride.tree")
    is_array = hasattr(cls, "__array__") or hasattr(cls, "__array_interface__")
    if is_array or issubclass(cls, (*_NESTS, str, bytes)):
        return
    if any(x.dtype == object for x in arrays):
        raise TypeError(
            f"a {cls.__name__} is not an array; load or convert its data first, "
            "or pass np.asarray(x, dtype=object) to move objects"
        )


def _string_cost(arrays: Arrays, axis: int) -> int:
    samples = chain.from_iterable(
        # Given a list, `flat` corrupts long strings of a StringDType.
        map(array.item, sample_positions(prod(array.shape[:axis]), prod(array.shape[axis:])))
        for array in arrays
    )
    encoded = (x.encode(errors="replace") if isinstance(x, str) else x for x in samples)
    return string_cost(len(item) for item in encoded if isinstance(item, bytes))


ADAPTER = NumPyAdapter(Views.host)
