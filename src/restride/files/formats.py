"""Tell the format of a file: an input's by its contents, and an output's by its suffix."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from numpy.lib.format import MAGIC_PREFIX

from restride.files.flat import FlatFile, create_raw, open_raw
from restride.files.hdf5 import create_hdf5, open_hdf5
from restride.files.npy import create_npy, open_npy
from restride.files.outputs import Description, Output
from restride.files.zarr import create_zarr, open_zarr
from restride.plans.operands import Dims
from restride.stores.store import Store

WRITERS: dict[str, Callable[[Output], AbstractContextManager[Store]]] = {
    ".npy": create_npy,
    ".zarr": create_zarr,
    ".h5": create_hdf5,
    "raw": create_raw,
}
_SUFFIXES = {
    "": ".npy",
    ".npy": ".npy",
    ".zarr": ".zarr",
    **dict.fromkeys((".h5", ".hdf5"), ".h5"),
    **dict.fromkeys((".raw", ".bin", ".dat"), "raw"),
}
_HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"


@contextmanager
def opened(
    path: Path, shape: Any, skip: int, name: str | None
) -> Iterator[tuple[Store, Description, str]]:
    """The file's array, its description and its format."""
    if path.exists() and not (path.is_file() or (path.is_dir() and shape is None)):
        raise ValueError(f"{path} is not a regular file; name one")
    if shape is not None:
        with open_raw(path, shape, skip) as store:
            yield store, Description(), "raw"
        return
    if skip:
        raise TypeError("skip= is for a headerless file; pass shape= too")
    if path.is_dir():
        with open_zarr(path, name) as found:
            yield *found, ".zarr"
        return
    with path.open("rb") as file:
        start = file.read(len(_HDF5_MAGIC))
    if start.startswith(MAGIC_PREFIX):
        with open_npy(path) as store:
            yield store, Description(), ".npy"
    elif start == _HDF5_MAGIC or _SUFFIXES.get(path.suffix.lower()) == ".h5":
        with open_hdf5(path, name) as dataset:
            yield *dataset, ".h5"
    else:
        raise ValueError(
            f"{path} is not a .npy file or an HDF5 file; "
            "if it has no header, pass shape= as in 's16[30000,384]'"
        )


def kind_of_output(
    destination: str | os.PathLike[str], source: Path, old: Store, source_kind: str
) -> str:
    path = Path(destination)
    kind = _SUFFIXES.get(path.suffix.lower())
    if not path.suffix and any(parent.suffix.lower() == ".zarr" for parent in path.parents):
        kind = ".zarr"
    if path.exists() and path.samefile(source):
        # A file keeps its format, whatever its name.
        kind = source_kind
        if isinstance(old, FlatFile):
            lost = old.spare_bytes + (old.header_bytes if kind == "raw" else 0)
            if lost:
                side = "before" if kind == "raw" else "after"
                raise ValueError(
                    f"{source} holds {lost} more bytes {side} its array, "
                    "which replacing it would lose; write to another file"
                )
    if kind != ".zarr" and os.fspath(destination).endswith((os.sep, "/")):
        raise ValueError(f"{destination} names a folder; name the file to write")
    if kind is None:
        raise ValueError(
            f"convert does not write {path.suffix} files; "
            "end the output's name in .npy, .zarr or .h5, or for no header in .raw, .bin or .dat"
        )
    return kind


def checked_axes(kind: str, order: str, dims: Dims, name: str | None, chunks: Any) -> Dims:
    """The output's axes from major to minor, if its format takes these options."""
    if order not in ("C", "F"):
        raise ValueError(f"order must be 'C' or 'F', got {order!r}")
    is_flat = kind in (".npy", "raw")
    if is_flat and (name is not None or chunks is not None):
        raise ValueError(
            f"a {kind} file has no {'datasets' if name else 'chunks'}; write .zarr or .h5"
        )
    if order == "F" and not is_flat:
        raise ValueError(f"a {kind} file is written in C order; reverse the axes instead")
    axes = tuple(range(len(dims)))
    return axes[::-1] if order == "F" else axes
