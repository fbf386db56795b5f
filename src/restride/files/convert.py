"""Rewrite a `.npy` file within a memory budget."""

import os
from contextvars import copy_context
from itertools import cycle
from math import prod
from operator import add
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from restride.adapters.ndarray import copy_block
from restride.engines.moves import major_to_minor
from restride.engines.runs import blocks
from restride.files.atomic import whole_or_absent
from restride.files.npy import Buffer, NpyFile, check_storable, create_npy, open_npy
from restride.files.sizes import byte_count
from restride.forking import import_late
from restride.grids import Box, grid, long_runs
from restride.plans.axes import AxesLike
from restride.plans.casting import Casting, check_casts, common_dtype
from restride.plans.operands import Group
from restride.plans.transposes import Transpose
from restride.settings import config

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
        casting: NumPy's rule for which casts are allowed.
        memory: The most that the buffers may take, in bytes or as text such as "1.5GB".
        overwrite: Whether to replace a file that exists.
        progress: Whether to show a bar. The default does if standard error is a terminal.
    """
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', got {order!r}")
    if os.fspath(destination).endswith(os.sep):
        raise ValueError(f"{destination} names a folder; name the file to write")
    budget = byte_count(memory)
    with open_npy(Path(source)) as old:
        if (
            old.spare_bytes
            and os.path.exists(destination)
            and os.path.samefile(source, destination)
        ):
            raise ValueError(
                f"{source} holds {old.spare_bytes} more bytes after its array, which replacing it "
                "would lose; write to another file"
            )
        if axes is not None:
            old = old.transposed(Transpose.of(axes).permutation(len(old.layout.dims)))
        items = Group(old.layout.dims, old.layout.dtype)
        dtype = items.dtype if dtype is None else common_dtype((items,), dtype)
        check_storable(dtype)
        check_casts((items,), dtype, casting)
        if budget < (least := max(LEAST_MEMORY, items.dtype.itemsize + 2 * dtype.itemsize)):
            raise ValueError(
                f"memory of {budget} bytes is too little; allow at least {least}, "
                f"or give a unit as in {DEFAULT_MEMORY}"
            )
        with (
            whole_or_absent(Path(destination), overwrite) as temporary,
            create_npy(temporary, items.dims, dtype, order == "F") as new,
        ):
            if new.layout.nbytes:
                _copy_items(old, new, budget, progress)


def _copy_items(old: NpyFile, new: NpyFile, budget: int, progress: bool | None) -> None:
    """One block is assembled while the one before it is written."""
    old_size, new_size = old.layout.dtype.itemsize, new.layout.dtype.itemsize
    count = prod(old.layout.dims)
    # A cast that NumPy runs makes temporaries of the slab.
    slab_size = old_size + 2 * new_size
    slab_items = max(1, min(SLAB // old_size, budget // (8 * slab_size), count))
    incoming = np.empty(slab_items * old_size, np.uint8)
    enough = max(count // FEWEST_BLOCKS, SMALLEST_BLOCK // new_size, 1)
    most_items = min(max(1, (budget - slab_items * slab_size) // (2 * new_size)), enough, count)
    # Zeroed, because a cast skips a record's gaps, which must not show stale memory.
    buffers = cycle([np.zeros(most_items * new_size, np.uint8) for _ in range(2)])

    bar = import_late("tqdm").tqdm(
        total=new.layout.nbytes,
        unit="B",
        unit_scale=True,
        disable=None if progress is None else not progress,
    )
    with bar, import_late("concurrent.futures.thread").ThreadPoolExecutor(1) as writer:
        writing = None
        for box, outgoing in zip(blocks(old.layout, new.layout, most_items), buffers, strict=False):
            block = new.block_in(outgoing, box)
            _read_block(old, box, incoming, block)
            if writing:
                writing.result()
            writing = writer.submit(copy_context().run, new.write, box, outgoing)
            bar.update(block.nbytes)
        if writing:
            writing.result()


def _read_block(old: NpyFile, box: Box, incoming: Buffer, block: NDArray[Any]) -> None:
    """In slabs, which are rearranged while they are in the cache."""
    order = major_to_minor(old.layout.strides)
    extents = long_runs(box.extents, [(order, 1)], incoming.size // old.layout.dtype.itemsize)
    for part in grid(box.extents, extents, order):
        slab = Box(tuple(map(add, box.corner, part.corner)), part.extents)
        old.read(slab, incoming)
        # Writing takes longer than all this, so it must not have to share its CPU.
        with config(threads=1):
            target = block[part.slices] if block.ndim else block
            copy_block(old.block_in(incoming, slab), target)
