"""Rewrite a `.npy` file within a memory budget."""

import os
from math import prod
from pathlib import Path
from typing import Any, Literal

from restride.adapters.ndarray import empty_bytes
from restride.files.atomic import whole_or_absent
from restride.files.blocks import blocks
from restride.files.npy import NpyFile, check_storable, create_npy, open_npy
from restride.files.sizes import byte_count
from restride.forking import import_late
from restride.plans.axes import AxesLike, as_axes
from restride.plans.casting import Casting, check_casts, common_dtype
from restride.plans.operands import Group
from restride.plans.transposes import Transpose
from restride.public.transposes import copy

DEFAULT_MEMORY = "256MB"
LEAST_MEMORY = 1000
"""A smaller budget is a number whose unit was forgotten."""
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
    memory: int | str = DEFAULT_MEMORY,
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
    budget = byte_count(memory)
    with open_npy(Path(source)) as old:
        if axes is not None:
            old = old.transposed(Transpose(as_axes(axes)).permutation(len(old.layout.dims)))
        items = Group(old.layout.dims, old.layout.dtype)
        dtype = items.dtype if dtype is None else common_dtype((items,), dtype)
        check_storable(dtype)
        check_casts((items,), dtype, casting)
        if budget < (least := max(LEAST_MEMORY, items.dtype.itemsize + dtype.itemsize)):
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
    """One buffer is read into while the other is written from."""
    old_size, new_size = old.layout.dtype.itemsize, new.layout.dtype.itemsize
    count = prod(old.layout.dims)
    enough = max(count // FEWEST_BLOCKS, SMALLEST_BLOCK // new_size, 1)
    most_items = min(budget // (old_size + new_size), enough, count)
    incoming, outgoing = empty_bytes(most_items * old_size), empty_bytes(most_items * new_size)

    bar = import_late("tqdm").tqdm(
        total=new.layout.nbytes,
        unit="B",
        unit_scale=True,
        disable=None if progress is None else not progress,
    )
    with bar, import_late("concurrent.futures.thread").ThreadPoolExecutor(1) as writer:
        writing = writer.submit(outgoing.fill, 0)  # A record's gaps must not show stale memory.
        for box in blocks(old.layout, new.layout, most_items):
            old.read(box, incoming)
            writing.result()
            block = new.block_in(outgoing, box)
            copy(old.block_in(incoming, box), out=block, dtype=block.dtype, casting="unsafe")
            writing = writer.submit(new.write, box, outgoing)
            bar.update(block.nbytes)
        writing.result()
