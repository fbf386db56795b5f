"""Items that lie end to end in a file, read and written a block at a time.

They go through system calls and not through a map, whose pages would count as resident memory, and
which answers a full disk with SIGBUS.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import Any

import numpy as np

from restride.files.outputs import Output
from restride.moves.blocking import Box, spans
from restride.moves.moves import Strided, major_to_minor
from restride.native import engine_for
from restride.plans.operands import Group
from restride.plans.relayouts import strided_order
from restride.settings import current_settings
from restride.shapes import as_array_shape
from restride.stores.store import Array, Store

MANY_SPANS = 64
"""From this many on, generated code makes the system calls."""


class FlatFile(Store):
    def __init__(self, path: Path, file: FileIO, layout: Strided, header_bytes: int) -> None:
        super().__init__(layout.dims, layout.dtype, tuple(major_to_minor(layout.strides)))
        self.path = path
        self.file = file
        self.layout = layout
        self.header_bytes = header_bytes
        self._seeking = threading.Lock()

    @property
    def spare_bytes(self) -> int:
        """What follows the array, such as others that were saved to the same file."""
        return os.fstat(self.file.fileno()).st_size - self.header_bytes - self.layout.nbytes

    def reserve(self) -> None:
        """A full disk shows at once, and scattered writes do not fragment the file."""
        size = self.header_bytes + self.layout.nbytes
        if size and hasattr(os, "posix_fallocate"):
            os.posix_fallocate(self.file.fileno(), 0, size)

    def read(self, box: Box) -> Array:
        block = self.block(box)
        self._transfer(box, block, writes=False)
        return block

    def write(self, box: Box, block: Array) -> None:
        self._transfer(box, block, writes=True)

    def _transfer(self, box: Box, block: Array, *, writes: bool) -> None:
        stored = block.view(f"V{block.itemsize}").transpose(self.order)
        buffer = stored.reshape(-1, copy=False).view(np.uint8)
        starts, length = spans(self.layout, box.extents)
        starts += self.header_bytes + box.offset(self.layout.strides)
        engine = engine_for(current_settings())
        done = 0
        if engine and len(starts) >= MANY_SPANS and hasattr(os, "pread"):
            whole_spans = engine.transfer_spans(writes, self.file.fileno(), length, buffer, starts)
            done = whole_spans * length
        call = self.file.write if writes else self.file.readinto
        try:
            while done < len(starts) * length:
                span, within = divmod(done, length)
                with self._seeking:
                    self.file.seek(starts[span] + within)
                    count = call(buffer.data[done : (span + 1) * length])
                if not count:
                    raise ValueError(f"{self.path} was truncated while in use")
                done += count
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from None


@contextmanager
def open_raw(path: Path, text: Any, skip: int) -> Iterator[FlatFile]:
    is_big_endian = isinstance(text, str) and text.lstrip().startswith(">")
    shape = as_array_shape(text.lstrip()[1:] if is_big_endian else text)
    dtype = shape.element_type.dtype
    if is_big_endian:
        dtype = dtype.newbyteorder(">")
    order = strided_order(shape, "read it, and call unpack")
    layout = Strided.dense(Group(shape.dims, dtype), order)
    if skip < 0:
        raise ValueError(f"skip counts the bytes of a header, so it cannot be {skip}")
    with FileIO(path) as file:
        opened = FlatFile(path, file, layout, skip)
        if opened.spare_bytes:
            after = f" after the {skip} skipped" if skip else ""
            raise ValueError(
                f"{path} has {skip + layout.nbytes + opened.spare_bytes} bytes, but {shape} takes "
                f"{layout.nbytes}{after}; check shape and skip"
            )
        yield opened


@contextmanager
def create_raw(output: Output) -> Iterator[FlatFile]:
    path = output.temporary_file()
    with FileIO(path, "r+") as file:
        new = FlatFile(path, file, Strided.dense(output.items, output.axes), header_bytes=0)
        new.reserve()
        yield new
