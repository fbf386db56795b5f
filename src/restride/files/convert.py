"""Rewrite a `.npy` file within a memory budget."""

import os
from contextlib import ExitStack
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from restride.dispatch.numpy_arrays import ADAPTER as NUMPY
from restride.files.atomic import whole_or_absent
from restride.files.npy import NpyFile, check_storable, create_npy, open_npy
from restride.limits import byte_count
from restride.memory.stores import copy_in_blocks
from restride.moves.blocking import Box
from restride.plans.axes import AxesLike, inverse_permutation
from restride.plans.casting import Casting
from restride.plans.operands import Dims, DType, Group
from restride.plans.transposes import Copy, Transpose
from restride.plans.values import first_misfit
from restride.settings import config
from restride.shapes.checks import abridge
from restride.threads import import_late

DEFAULT_MEMORY = "256MB"
LEAST_MEMORY = 1000
"""A smaller budget is a number whose unit was forgotten."""
SLAB = 4 << 20
FEWEST_BLOCKS = 8
SMALLEST_BLOCK = 16 << 20
"""Even within a larger budget a file is cut this finely, so that reads and writes overlap."""


def convert(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    axes: AxesLike | None = None,
    *,
    order: Literal["C", "F"] = "C",
    dtype: Any = None,
    casting: Casting = "same_kind",
    memory: float | str = DEFAULT_MEMORY,
    overwrite: bool = False,
    progress: bool | None = None,
) -> None:
    """Copy a `.npy` file of any size, with its axes permuted or in another order or dtype.

    The destination appears only once it is complete.

    Args:
        source: The file to read.
        destination: The file to write. With `overwrite`, it may be `source`.
        axes: As for `transpose`, except that the default keeps them as they are.
        order: The destination's order: "C" or "F".
        dtype: Cast to this dtype.
        casting: NumPy's rule for which casts are allowed. Unless it is "unsafe", a value that
            does not fit `dtype` is an error. Rounding to a float is not.
        memory: The most that the buffers may take, in bytes or as text such as "1.5GB".
        overwrite: Whether to replace a file that exists.
        progress: Whether to show a bar. The default does if standard error is a terminal.
    """
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', got {order!r}")
    budget = byte_count(memory)
    # The source is closed before the output takes its name, since Windows cannot replace it open.
    with ExitStack() as naming, open_npy(Path(source)) as old:
        _check_destination(destination, old)
        rank = len(old.layout.dims)
        axes = tuple(range(rank)) if axes is None else Transpose.of(axes).permutation(rank)
        old.transpose(axes)
        items = Group(old.layout.dims, old.layout.dtype)
        dtype = Copy().numpy_plan((items,), dtype, casting).outputs[0].dtype
        check_storable(dtype)
        if casting != "unsafe":
            _refuse_numbers_as_text(items.dtype, dtype)
        if budget < (least := max(LEAST_MEMORY, items.dtype.itemsize + 2 * dtype.itemsize)):
            raise ValueError(
                f"memory of {budget} bytes is too little; allow at least {least}, "
                f"or give a unit as in {DEFAULT_MEMORY}"
            )
        output = whole_or_absent(Path(destination), overwrite, os.fstat(old.file.fileno()))
        with create_npy(naming.enter_context(output), items.dims, dtype, order == "F") as new:
            # NumPy calls casts to finer units of time, or from bytes to text, safe. They can fail.
            is_exact = np.can_cast(items.dtype, dtype, "equiv") or (
                items.dtype.kind in "biufcU" and np.can_cast(items.dtype, dtype)
            )
            checked_axes = None if casting == "unsafe" or is_exact else axes
            if new.layout.nbytes:
                _copy_items(old, new, budget, progress, checked_axes)


def _check_destination(destination: str | os.PathLike[str], old: NpyFile) -> None:
    if os.fspath(destination).endswith((os.sep, "/")):
        raise ValueError(f"{destination} names a folder; name the file to write")
    if os.path.exists(destination) and os.path.samefile(old.path, destination):
        if old.spare_bytes:
            raise ValueError(
                f"{old.path} holds {old.spare_bytes} more bytes after its array, which replacing "
                "it would lose; write to another file"
            )
    elif (suffix := Path(destination).suffix).lower() not in ("", ".npy"):
        raise ValueError(f"convert writes .npy files, not {suffix}; end the output's name in .npy")


def _refuse_numbers_as_text(old: DType, new: DType) -> None:
    """NumPy allows this, but `U8` and `S32` are more often XLA's integers typed in capitals."""
    for old_name, new_name in zip(old.names or (), new.names or (), strict=False):
        _refuse_numbers_as_text(old[old_name].base, new[new_name].base)
    if old.kind in "biufc" and new.kind in "SUV":
        raise TypeError(
            f"{new} holds text or raw bytes, not numbers; name a type such as uint8 or int32, "
            "or pass casting='unsafe' to allow it"
        )


def _copy_items(
    old: NpyFile, new: NpyFile, budget: int, progress: bool | None, checked_axes: Dims | None
) -> None:
    """With `checked_axes`, by which `old` was transposed, a value that does not fit raises."""
    old_size, new_size = old.layout.dtype.itemsize, new.layout.dtype.itemsize
    count = prod(old.layout.dims)
    # A cast that NumPy runs, or that is checked, makes temporaries of the slab.
    slab_size = 2 * (old_size + new_size)
    slab_items = max(1, min(SLAB // old_size, budget // (8 * slab_size), count))
    enough = max(count // FEWEST_BLOCKS, SMALLEST_BLOCK // new_size, 1)
    most_items = min(max(1, (budget - slab_items * slab_size) // (2 * new_size)), enough, count)
    old.buffers = [np.empty(slab_items * old_size, np.uint8)]
    # Zeroed, because a cast skips a record's gaps, which must not show stale memory.
    new.buffers = [np.zeros(most_items * new_size, np.uint8) for _ in range(2)]

    def copy(slab: Box, values: NDArray[Any], place: NDArray[Any]) -> None:
        if checked_axes is not None and (misfit := first_misfit(values, place.dtype)) is not None:
            index = [slab.corner[axis] + misfit[axis] for axis in inverse_permutation(checked_axes)]
            raise ValueError(
                f"{old.path} holds {abridge(values[misfit])} at index {tuple(index)}, which does "
                f"not fit {place.dtype}; choose a wider dtype, or pass casting='unsafe' to allow it"
            )
        NUMPY.inner(Copy(), (values,), (place,))
        bar.update(place.nbytes)

    hidden = None if progress is None else not progress
    bar = import_late("tqdm").tqdm(
        total=new.layout.nbytes, unit="B", unit_scale=True, disable=hidden
    )
    with bar, config(threads=1):  # Writing takes longest, so it must not have to share its CPU.
        copy_in_blocks(old, new, most_items, copy)
