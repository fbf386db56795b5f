"""Copy to and from memory maps without reading any part of a file twice.

The kernels' own order suits caches. On a file it would touch a few lines of every page, and come
back for the rest after the page had been dropped.
"""

import mmap
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from restride.engines.runs import blocks, layout_of, runs

Array = NDArray[Any]

BLOCK = 128 << 20
"""The most bytes in a block. The page cache must hold one from each side."""
REQUEST = 128 << 10
"""Linux reads no more than a device's read-ahead for one piece of advice; this is its default."""


def is_mapped(array: Array) -> bool:
    return _map_of(array) is not None


def _map_of(array: Array) -> mmap.mmap | None:
    owner: object = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return owner if isinstance(owner, mmap.mmap) else None


def copy_in_blocks(source: Array, destination: Array, copy: Callable[[Array, Array], None]) -> None:
    most_items = BLOCK // max(source.itemsize, destination.itemsize)
    for box in blocks(layout_of(source), layout_of(destination), most_items):
        pair = source[box.slices], destination[box.slices]
        for block in pair:
            _request_pages(block)
        copy(*pair)


def _request_pages(block: Array) -> None:
    """Ask for exactly the block's pages. Left to faults, the system also reads all around them."""
    if (mapping := _map_of(block)) is None or not hasattr(mmap, "MADV_WILLNEED"):
        return
    lowest = byte_bounds(block)[0] - np.frombuffer(mapping, np.uint8).ctypes.data
    starts, length = runs(layout_of(block), block.shape, gap=mmap.PAGESIZE)
    with suppress(OSError):  # It is only advice.
        for start in starts.tolist():
            first, stop = (lowest + start) & -mmap.PAGESIZE, lowest + start + length
            for page in range(first, stop, REQUEST):
                mapping.madvise(mmap.MADV_WILLNEED, page, min(REQUEST, stop - page))
