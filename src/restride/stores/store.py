"""What the blocked loop needs of an array, and NumPy's arrays and maps in those terms."""

import mmap
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from restride.memory.allocation import empty
from restride.memory.mapped import file_of, map_of
from restride.moves.blocking import Box, spans
from restride.moves.moves import layout_of, major_to_minor
from restride.plans.operands import Dims, DType, Group

Array = NDArray[Any]

READ_AHEAD = 128 << 10
"""Linux reads no more than a device's read-ahead for one piece of advice; this is its default."""


class Home(NamedTuple):
    """Where a store's items are kept."""

    place: Path | str
    """A file or folder, or else whatever its library calls the place."""
    part: object = None
    """Which of the arrays there, if that is known."""

    def meets(self, other: "Home") -> bool:
        """Whether writing to one could change the other."""
        if None not in (self.part, other.part) and self.part != other.part:
            return False
        first, second = self.place, other.place
        if isinstance(first, str) or isinstance(second, str):
            return first == second
        return _holds(first, second) or _holds(second, first)


def _holds(outer: Path, inner: Path) -> bool:
    inner = Path(os.path.realpath(inner))
    return outer.exists() and any(x.exists() and x.samefile(outer) for x in (inner, *inner.parents))


class Store(ABC):
    """An array that is read and written in blocks.

    Its methods are called from several threads at once, on boxes that share no `units`.

    Attributes:
        order: Its axes from major to minor.
        chunks: The sizes of what is read whole, however little of it is wanted. None if it is flat.
        units: Likewise for writing.
    """

    chunks: Dims | None = None
    units: Dims | None = None
    is_buffered = True
    """Whether its items pass through memory that counts towards the budget."""
    is_on_disk = True

    def __init__(self, dims: Dims, dtype: DType, order: Dims | None = None) -> None:
        self.dims = dims
        self.dtype = dtype
        self.order = order or tuple(range(len(dims)))

    @abstractmethod
    def read(self, box: Box) -> Array: ...

    @abstractmethod
    def write(self, box: Box, block: Array) -> None:
        """Given a block, or a part of one that is made of whole units."""

    def block(self, box: Box) -> Array:
        """Where to assemble the box's items."""
        block = empty(box.extents, self.dtype, Group(box.extents, self.dtype).nbytes, self.order)
        if self.dtype.names and not self.dtype.hasobject:
            block.view(f"V{block.itemsize}")[...] = b""  # A cast would leave its gaps stale.
        return block

    def homes(self) -> list[Home]:
        return []

    def check_writable(self) -> None:  # noqa: B027
        pass


class InMemory(Store):
    """A NumPy array, which may be a map of a file. Its blocks are views of it."""

    is_buffered = False

    def __init__(self, array: Array) -> None:
        super().__init__(array.shape, array.dtype, tuple(major_to_minor(array.strides)))
        self.array = array
        self._map = map_of(array)
        self.is_on_disk = self._map is not None

    def read(self, box: Box) -> Array:
        return self.block(box)

    def block(self, box: Box) -> Array:
        """Ask for exactly its pages. Left to faults, the system also reads all around them."""
        block: Array = box.of(self.array)
        if self._map is None or not hasattr(mmap, "MADV_WILLNEED"):
            return block
        lowest = byte_bounds(block)[0] - np.frombuffer(self._map, np.uint8).ctypes.data
        starts, length = spans(layout_of(block), block.shape, gap=mmap.PAGESIZE)
        with suppress(OSError):  # It is only advice.
            for start in starts.tolist():
                first = (lowest + start) & -mmap.PAGESIZE
                stop = lowest + start + length
                for page in range(first, stop, READ_AHEAD):
                    self._map.madvise(mmap.MADV_WILLNEED, page, min(READ_AHEAD, stop - page))
        return block

    def write(self, box: Box, block: Array) -> None:
        """The block was assembled in place."""

    def homes(self) -> list[Home]:
        return [Home(Path(name))] if (name := file_of(self.array)) else []
