"""NumPy's arrays, and whatever `np.asarray` takes: lists, scalars, images, buffers."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.adapters import ndarray
from restride.adapters.base import Adapter, Array, Arrays, Options
from restride.adapters.registry import refuse_labelled
from restride.plans.operands import Group
from restride.plans.plan import Request

_NESTS = list, tuple, deque


class NumPyAdapter(Adapter):
    name = "NumPy"

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        if isinstance(arrays[0], str) and not request.promotes:
            raise TypeError("a str is not an array; load a file first, as with np.load")
        return ndarray.apply(request, tuple(map(plain_array, arrays)), options)

    def group_of(self, array: Array) -> Group:
        array = plain_array(array)
        return Group(array.shape, array.dtype)

    def explain(self, request: Request, arrays: Arrays, options: Options) -> list[str]:
        return ndarray.explain(request, tuple(map(plain_array, arrays)), options)

    def writable_view(self, out: Array) -> NDArray[Any]:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be an array, got {type(out).__name__}")
        return plain_array(out)


def plain_array(value: Any) -> NDArray[Any]:
    """`np.asarray`, but refusing whatever that would lose or merely wrap."""
    if type(value) is np.ndarray:
        return value
    refuse_labelled(type(value))
    array: NDArray[Any] = np.asarray(value)
    level = [value]
    for _ in range(array.ndim + 1):
        kinds = set(map(type, level))
        for kind in kinds:
            _check_kind(kind, array.dtype == object)
        if not any(issubclass(kind, _NESTS) for kind in kinds):
            break
        level = [item for nest in level if isinstance(nest, _NESTS) for item in nest]
    return array


def _check_kind(kind: type, among_objects: bool) -> None:
    refuse_labelled(kind)
    if issubclass(kind, np.ndarray) and kind not in (np.ndarray, np.memmap):
        raise TypeError(
            f"a {kind.__name__} may hold more than its bytes; "
            "pass np.asarray(x) to move those alone"
        )
    # NumPy reads a mapping that is not a dict as the list of its keys.
    if issubclass(kind, Mapping):
        raise TypeError(f"a {kind.__name__} is not an array; for dicts, see restride.tree")
    is_array = hasattr(kind, "__array__") or hasattr(kind, "__array_interface__")
    if among_objects and not (is_array or issubclass(kind, (*_NESTS, str, bytes, float, bool))):
        raise TypeError(
            f"a {kind.__name__} is not an array; load or convert its data first, "
            "or pass np.asarray(x, dtype=object) to move objects"
        )


ADAPTER = NumPyAdapter()
