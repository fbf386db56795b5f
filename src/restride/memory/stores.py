"""Copy between arrays that may exceed memory, without reading any part of a file twice.

The kernels' own order suits caches. On a file it would touch a few lines of every page, and come
back for the rest after the page had been dropped.
"""

import mmap
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from restride.memory.mapped import map_of
from restride.moves.blocking import Box, blocks, spans
from restride.moves.moves import Strided, layout_of
from restride.threads import Team

Array = NDArray[Any]

REQUEST = 128 << 10
"""Linux reads no more than a device's read-ahead for one piece of advice; this is its default."""


class Store(Protocol):
    layout: Strided

    def read(self, box: Box) -> Iterator[tuple[Box, Array]]:
        """The box's items, in parts that each last until the next is asked for."""

    def block(self, box: Box) -> Array:
        """Where to assemble the box's items. The block before it may still be being written."""

    def write(self, box: Box, block: Array) -> None: ...


def copy_in_blocks(
    source: Store, destination: Store, most_items: int, copy: Callable[[Box, Array, Array], None]
) -> None:
    """A block is assembled, by `copy(part, values, place)`, while the one before is written."""

    def assemble(box: Box, block: Array) -> None:
        for part, values in source.read(box):
            copy(part, values, part.relative_to(box).of(block))

    write: Callable[[], object] = tuple
    for box in blocks(source.layout, destination.layout, most_items):
        block = destination.block(box)
        Team(partial(assemble, box, block), write).run()
        write = partial(destination.write, box, block)
    write()


class InMemory:
    """An array as a `Store`. It may be a map of a file."""

    def __init__(self, array: Array) -> None:
        self.array, self.layout = array, layout_of(array)

    def read(self, box: Box) -> Iterator[tuple[Box, Array]]:
        yield box, self.block(box)

    def block(self, box: Box) -> Array:
        """Ask for exactly its pages. Left to faults, the system also reads all around them."""
        block: Array = box.of(self.array)
        if (mapping := map_of(block)) is None or not hasattr(mmap, "MADV_WILLNEED"):
            return block
        lowest = byte_bounds(block)[0] - np.frombuffer(mapping, np.uint8).ctypes.data
        starts, length = spans(layout_of(block), block.shape, gap=mmap.PAGESIZE)
        with suppress(OSError):  # It is only advice.
            for start in starts.tolist():
                first, stop = (lowest + start) & -mmap.PAGESIZE, lowest + start + length
                for page in range(first, stop, REQUEST):
                    mapping.madvise(mmap.MADV_WILLNEED, page, min(REQUEST, stop - page))
        return block

    def write(self, box: Box, block: Array) -> None:
        pass
