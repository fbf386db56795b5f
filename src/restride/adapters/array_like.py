"""NumPy's arrays, and whatever `np.asarray` takes: lists, scalars, images, buffers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.adapters import ndarray
from restride.adapters.base import Adapter, Array, Arrays, Options
from restride.plans.operands import Group
from restride.plans.plan import Request


class NumPyAdapter(Adapter):
    name = "NumPy"

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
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
    if isinstance(value, np.ndarray) and type(value) not in (np.ndarray, np.memmap):
        raise TypeError(
            f"a {type(value).__name__} may hold more than its bytes; "
            "pass np.asarray(x) to move those alone"
        )
    if isinstance(value, list | tuple) and any(isinstance(item, np.ndarray) for item in value):
        return np.asarray([plain_array(item) for item in value])
    return np.asarray(value)


ADAPTER = NumPyAdapter()
