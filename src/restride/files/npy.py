"""The items of a `.npy` file, read and written a block at a time.

NumPy handles the header. The items go through system calls and not through a map, whose pages
would count as resident memory, and which answers a full disk with SIGBUS.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from operator import add
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from restride.moves.blocking import Box, grid, long_spans, spans
from restride.moves.moves import Strided, layout_of, major_to_minor
from restride.native import engine_for
from restride.plans.operands import Dims, DType, Group
from restride.settings import current_settings

Buffer = NDArray[np.uint8]

MANY_SPANS = 64
LONGEST_HEADER = 100_000
"""Enough for some thousands of fields. NumPy's default allows a few hundred."""
_BAD_HEADER = (
    ValueError,
    TypeError,
    OverflowError,
    SyntaxError,
    TokenError,
    RecursionError,
    MemoryError,
)
_NOT_ENOUGH_MEMORY = 8
"""How Windows says that a map would be longer than its file."""


class NpyFile:
    """A `Store`. Its items pass through `buffers`: one to read into, or two to write from."""

    def __init__(self, path: Path, file: FileIO, mapped: "np.memmap[Any, Any]") -> None:
        self.path, self.file, self.header_bytes = path, file, mapped.offset
        self.layout = layout_of(mapped)
        self.buffers: list[Buffer] = []

    @property
    def spare_bytes(self) -> int:
        """What follows the array, such as others that were saved to the same file."""
        return os.fstat(self.file.fileno()).st_size - self.header_bytes - self.layout.nbytes

    def transpose(self, axes: Dims) -> None:
        dims, dtype, strides, _ = self.layout
        dims, strides = (tuple(values[axis] for axis in axes) for values in (dims, strides))
        self.layout = Strided(dims, dtype, strides)

    def read(self, box: Box) -> Iterator[tuple[Box, NDArray[Any]]]:
        """In slabs, which can be rearranged while they are in the cache."""
        order, most_items = (
            major_to_minor(self.layout.strides),
            self.buffers[0].size // self.layout.dtype.itemsize,
        )
        for part in grid(box.extents, long_spans(box.extents, [(order, 1)], most_items), order):
            slab = Box(tuple(map(add, box.corner, part.corner)), part.extents)
            values = self.block(slab)
            self._transfer(slab, self.buffers[0], writes=False)
            yield slab, values

    def block(self, box: Box) -> NDArray[Any]:
        order = major_to_minor(self.layout.strides)
        dims, dtype, strides, _ = Strided.dense(Group(box.extents, self.layout.dtype), order)
        self.buffers.reverse()
        return np.ndarray(dims, dtype, self.buffers[0], strides=strides)

    def write(self, box: Box, block: NDArray[Any]) -> None:
        self._transfer(box, block.base, writes=True)

    def _transfer(self, box: Box, buffer: Any, *, writes: bool) -> None:
        starts, length = spans(self.layout, box.extents)
        starts += self.header_bytes + box.offset(self.layout.strides)
        engine, done = engine_for(current_settings()), 0
        if engine and len(starts) >= MANY_SPANS and hasattr(os, "pread"):
            done = length * engine.transfer_spans(
                writes, self.file.fileno(), length, buffer, starts
            )
        call = self.file.write if writes else self.file.readinto
        try:
            while done < len(starts) * length:
                span, within = divmod(done, length)
                self.file.seek(starts[span] + within)
                if not (count := call(buffer.data[done : (span + 1) * length])):
                    raise ValueError(f"{self.path} was truncated while in use")
                done += count
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from None


@contextmanager
def open_npy(path: Path) -> Iterator[NpyFile]:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file; name a .npy file")
    with FileIO(path) as file:
        if file.read(len(npy_format.MAGIC_PREFIX)) != npy_format.MAGIC_PREFIX:
            raise ValueError(f"{path} is not a .npy file, such as np.save writes")
        try:
            # The map is let go at once, since Windows cannot replace a file that has one.
            opened = NpyFile(
                path, file, npy_format.open_memmap(path, "r", max_header_size=LONGEST_HEADER)
            )
        except _BAD_HEADER as error:
            raise ValueError(f"{path} {_fault(str(error))}") from None
        except OSError as error:
            if getattr(error, "winerror", None) != _NOT_ENOUGH_MEMORY:
                raise
            raise ValueError(f"{path} {_fault('EOF')}") from None
        yield opened


def _fault(message: str) -> str:
    if "Python objects" in message:
        return "holds pickled Python objects, which cannot be converted"
    if message.startswith(("EOF", "mmap length")):
        return "is truncated: it is shorter than its header says"
    return "has a header that NumPy cannot read: " + message.partition("\n")[0]


@contextmanager
def create_npy(path: Path, dims: Dims, dtype: DType, fortran_order: bool) -> Iterator[NpyFile]:
    with FileIO(path, "r+") as file:
        new = NpyFile(path, file, npy_format.open_memmap(path, "w+", dtype, dims, fortran_order))
        if hasattr(os, "posix_fallocate"):
            # A full disk shows at once, and scattered writes do not fragment the file.
            os.posix_fallocate(file.fileno(), 0, new.header_bytes + new.layout.nbytes)
        yield new


def check_storable(dtype: DType) -> None:
    # A header can name only NumPy's own types. It would record bfloat16 as two raw bytes.
    for name in dtype.names or ():
        check_storable(dtype[name].base)
    if dtype.hasobject or dtype.type.__module__ != "numpy":
        raise TypeError(f"a .npy file cannot hold {dtype} as plain items; choose another dtype")
