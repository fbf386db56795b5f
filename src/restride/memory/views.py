"""NumPy arrays over memory that is known only by its address."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.plans.operands import DType


def view_of(
    operand: Any,
    offset: int,
    dims: Sequence[int],
    strides: Sequence[int],
    dtype: DType,
    owner: Any = None,
) -> NDArray[Any]:
    """An array over memory given as an array or an address. It keeps only `owner` alive."""
    address = operand if isinstance(operand, int) else operand.ctypes.data
    interface = {
        "version": 3,
        "data": (address + offset, False),
        "shape": tuple(dims),
        "strides": tuple(strides),
        "typestr": f"V{dtype.itemsize}",
        "descr": [("", f"V{dtype.itemsize}")],  # NumPy 2.1.0 crashes without it.
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner)).view(dtype)


def owner_of(view: Any) -> Any:
    """The `owner` that `view_of` was given."""
    while isinstance(view, np.ndarray):
        view = view.base
    return view.owner
