"""The items of a `.npy` file, read and written a block at a time.

NumPy handles the header. The items go through system calls and not through a map, whose pages
would count as resident memory, and which answers a full disk with SIGBUS.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from restride.engines.binding import native_for
from restride.engines.moves import Strided, major_to_minor
from restride.engines.runs import layout_of, runs
from restride.grids import Box
from restride.plans.operands import Dims, DType, Group
from restride.settings import current_settings

Buffer = NDArray[np.uint8]

MANY_RUNS = 64
LONGEST_HEADER = 100_000
"""Enough for some thousands of fields. NumPy's default allows a few hundred."""


class NpyFile(NamedTuple):
    path: Path
    file: FileIO
    header_bytes: int
    layout: Strided

    @property
    def spare_bytes(self) -> int:
        """What follows the array, such as others that were saved to the same file."""
        return os.fstat(self.file.fileno()).st_size - self.header_bytes - self.layout.nbytes

    def transposed(self, axes: Dims) -> "NpyFile":
        dims, dtype, strides, _ = self.layout
        dims, strides = (tuple(values[axis] for axis in axes) for values in (dims, strides))
        return self._replace(layout=Strided(dims, dtype, strides))

    def block_in(self, buffer: Buffer, box: Box) -> NDArray[Any]:
        """The box's items, when `buffer` holds them in the file's order."""
        order = major_to_minor(self.layout.strides)
        dense = Strided.dense(Group(box.extents, self.layout.dtype), order)
        return np.ndarray(dense.dims, dense.dtype, buffer, strides=dense.strides)

    def read(self, box: Box, buffer: Buffer) -> None:
        self._transfer(box, buffer, writes=False)

    def write(self, box: Box, buffer: Buffer) -> None:
        self._transfer(box, buffer, writes=True)

    def _transfer(self, box: Box, buffer: Buffer, *, writes: bool) -> None:
        starts, length = runs(self.layout, box.extents)
        starts += self.header_bytes + box.offset(self.layout.strides)
        engine, done = native_for(current_settings()), 0
        if engine and len(starts) >= MANY_RUNS and hasattr(os, "pread"):
            done = length * engine.transfer_runs(writes, self.file.fileno(), length, buffer, starts)
        call = self.file.write if writes else self.file.readinto
        try:
            while done < len(starts) * length:
                run, within = divmod(done, length)
                self.file.seek(starts[run] + within)
                if not (count := call(buffer.data[done : (run + 1) * length])):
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
            array = npy_format.open_memmap(path, "r", max_header_size=LONGEST_HEADER)
        except (
            ValueError,
            TypeError,
            OverflowError,
            SyntaxError,
            TokenError,
            RecursionError,
            MemoryError,
        ) as error:
            raise ValueError(f"{path} {_fault(str(error))}") from None
        opened = NpyFile(path, file, array.offset, layout_of(array))
        del array  # Windows cannot replace a file that is mapped.
        yield opened


def _fault(message: str) -> str:
    if "Python objects" in message:
        return "holds pickled Python objects, which cannot be converted"
    if message.startswith(("EOF", "mmap length")):
        return "is truncated: it is shorter than its header says"
    return "has a header that NumPy cannot read: " + message.partition("\n")[0]


@contextmanager
def create_npy(path: Path, dims: Dims, dtype: DType, fortran_order: bool) -> Iterator[NpyFile]:
    array = npy_format.open_memmap(path, "w+", dtype, dims, fortran_order)
    header_bytes, layout = array.offset, layout_of(array)
    del array
    with FileIO(path, "r+") as file:
        if hasattr(os, "posix_fallocate"):
            # A full disk shows at once, and scattered writes do not fragment the file.
            os.posix_fallocate(file.fileno(), 0, header_bytes + layout.nbytes)
        yield NpyFile(path, file, header_bytes, layout)


def check_storable(dtype: DType) -> None:
    # A header can name only NumPy's own types. It would record bfloat16 as two raw bytes.
    for name in dtype.names or ():
        check_storable(dtype[name].base)
    if dtype.hasobject or dtype.type.__module__ != "numpy":
        raise TypeError(f"a .npy file cannot hold {dtype} as plain items; choose another dtype")
