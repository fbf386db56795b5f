"""Open and create `.npy` files, whose headers NumPy handles."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from tokenize import TokenError
from typing import Any

from numpy.lib import format as npy_format

from restride.files.flat import FlatFile
from restride.files.outputs import Output
from restride.moves.moves import layout_of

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


@contextmanager
def open_npy(path: Path) -> Iterator[FlatFile]:
    with FileIO(path) as file:
        try:
            opened = _store(path, file, "r", max_header_size=LONGEST_HEADER)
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
def create_npy(output: Output) -> Iterator[FlatFile]:
    path = output.temporary_file()
    dims, dtype, _ = output.items
    is_fortran = output.axes != tuple(range(len(dims)))
    with FileIO(path, "r+") as file:
        new = _store(path, file, "w+", dtype, dims, fortran_order=is_fortran)
        new.reserve()
        yield new


def _store(path: Path, file: FileIO, *arguments: Any, **keywords: Any) -> FlatFile:
    """The map is let go at once, since Windows cannot replace a file that has one."""
    mapped = npy_format.open_memmap(path, *arguments, **keywords)
    return FlatFile(path, file, layout_of(mapped), mapped.offset)
