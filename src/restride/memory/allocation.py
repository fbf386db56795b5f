"""New NumPy arrays, which are aligned and recycled from the size at which that matters."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride import native
from restride.moves.moves import LINE
from restride.plans.axes import inverse_permutation
from restride.plans.operands import Dims, DType
from restride.settings import current_settings, idle_memory_limit, limit_idle_memory

ALIGNED_FROM = 64 << 10


def empty(dims: Dims, dtype: DType, nbytes: int, axes: Dims | None = None) -> NDArray[Any]:
    """`axes` lists the axes from major to minor, if they are not in C order."""
    if axes is not None:
        stored = empty(tuple(map(dims.__getitem__, axes)), dtype, nbytes)
        return stored.transpose(inverse_permutation(axes))
    if nbytes < ALIGNED_FROM:
        return np.empty(dims, dtype)
    if engine := native.engine_for(current_settings()):
        new = engine.null_objects if dtype.kind == "O" else np.empty
        aligned: NDArray[Any] = engine.in_our_memory(new, dims, dtype)
        return aligned
    if dtype.hasobject:
        return np.empty(dims, dtype)
    memory = np.empty(nbytes + LINE, np.uint8)
    return np.ndarray(dims, dtype, memory, -memory.ctypes.data % LINE)


def allocating(function: Callable[..., Any], nbytes: int, *arguments: Any) -> NDArray[Any] | None:
    """NumPy's own result of so many bytes, in memory like that of `empty`. None if it cannot be."""
    result: NDArray[Any] | None = (
        function(*arguments)
        if nbytes < ALIGNED_FROM
        else native.loaded and native.loaded.in_our_memory(function, *arguments)
    )
    return result


def release_memory() -> None:
    """Give all the memory of freed results back to the system."""
    if native.loaded:
        native.loaded.keep_at_most(0)


def set_idle_memory(limit: float | str | None) -> None:
    """Lower the most memory of freed results that the process keeps for later ones.

    Args:
        limit: Bytes, or text such as "64MB". Zero keeps nothing, and None restores the default.
    """
    limit_idle_memory(limit)
    if native.loaded:
        native.loaded.keep_at_most(idle_memory_limit())
