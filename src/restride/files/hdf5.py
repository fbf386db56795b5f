"""Open and create datasets in HDF5 files."""

import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from restride.files.atomic import whole_or_absent
from restride.files.outputs import Description, Output, only_dataset
from restride.stores.hdf5 import Hdf5Store
from restride.threads import import_extra

_LABELS = "DIMENSION_LABELS"


@contextmanager
def open_hdf5(path: Path, name: str | None) -> Iterator[tuple[Hdf5Store, Description]]:
    h5py = import_extra("h5py", "hdf5")
    with _opened(h5py, path) as file:
        # A link is found by its name, though a visit would pass it by.
        if not isinstance(name and file.get(name), h5py.Dataset):
            every: list[str] = []
            file.visit(every.append)
            datasets = [each for each in every if isinstance(file[each], h5py.Dataset)]
            name = only_dataset(path, datasets, name)
        dataset = file[name]
        yield Hdf5Store(dataset), _described(dataset, name)


def _described(dataset: Any, name: str | None) -> Description:
    labels = tuple([axis.label or None for axis in dataset.dims])
    encoding = {"shuffle": dataset.shuffle, "fletcher32": dataset.fletcher32}
    if dataset.compression == "lzf":
        encoding["compression"] = "lzf"
    return Description(
        name,
        dataset.chunks,
        names=labels if any(labels) else None,
        unlimited=tuple([size is None for size in dataset.maxshape]),
        fill=dataset.fillvalue,
        is_compressed=dataset.compression is not None,
        gzip_level=dataset.compression_opts if dataset.compression == "gzip" else None,
        attributes={key: value for key, value in dataset.attrs.items() if key != _LABELS},
        encodings={"hdf5": encoding},
    )


@contextmanager
def create_hdf5(output: Output) -> Iterator[Hdf5Store]:
    """A file that exists is copied first, since a write that is cut short can ruin all of it."""
    h5py = import_extra("h5py", "hdf5")
    path = output.path
    name = output.dataset or output.description.dataset or "data"
    with ExitStack() as files:
        is_addition = path.is_file() and h5py.is_hdf5(path)
        if is_addition:
            # While it is open, its lock keeps other processes from changing it.
            _check_free(h5py, files.enter_context(_opened(h5py, path)), name, output)
        naming = whole_or_absent(path, output.overwrite or is_addition, output.origin)
        temporary = output.naming.enter_context(naming)
        if is_addition:
            shutil.copyfile(path, temporary)
        # With a cache of chunks, a full disk would show only as the file is being closed.
        file = h5py.File(temporary, "r+" if is_addition else "w", rdcc_nbytes=0)
        try:
            yield Hdf5Store(_new_dataset(h5py, file, name, output))
        except BaseException:
            with suppress(OSError, RuntimeError):  # The first error tells the cause.
                file.close()
            raise
        file.close()


def _opened(h5py: Any, path: Path) -> Any:
    try:
        return h5py.File(path, "r")
    except OSError as error:
        raise OSError(f"HDF5 cannot open {path}: {error}") from None


def _check_free(h5py: Any, file: Any, name: str, output: Output) -> None:
    if file.mode != "r":
        raise ValueError(f"{output.path} is open for writing; close it first")
    outermost_first = reversed(Path(name.strip("/")).parents[:-1])
    for parent in map(Path.as_posix, outermost_first):
        if file.get(parent, getlink=True) is None:
            break
        group = file.get(parent)
        if not isinstance(group, h5py.Group) or group.file.filename != file.filename:
            raise ValueError(
                f"{parent} is not a group that lies in {output.path}; choose another name"
            )
    if name not in file:
        return
    if not isinstance(file.get(name), h5py.Dataset):
        raise ValueError(f"{name} in {output.path} is not a dataset; pass dataset= as another name")
    if not output.overwrite:
        raise FileExistsError(f"{name} exists in {output.path}; pass overwrite=True to replace it")
    if {"DIMENSION_LIST", "REFERENCE_LIST"} & set(file[name].attrs):
        raise ValueError(
            f"dimension scales tie {name} to others in {output.path}; choose another name"
        )


def _new_dataset(h5py: Any, file: Any, name: str, output: Output) -> Any:
    dims, dtype, _ = output.items
    old = output.description
    encoding: dict[str, Any] = {}
    if dims and all(dims):
        if old.is_compressed:
            encoding["compression"] = "gzip" if old.gzip_level is None else old.gzip_level
        encoding["chunks"] = old.chunks and tuple(map(min, old.chunks, dims))
        if old.unlimited and any(old.unlimited):
            sides = zip(dims, old.unlimited, strict=True)
            encoding["maxshape"] = tuple([None if grows else size for size, grows in sides])
        encoding |= old.encodings.get("hdf5", {})
    # Tracking order brings a newer kind of header, which has room for attributes beyond 64 KB.
    encoding["track_order"] = bool(old.attributes)
    if name in file:
        del file[name]
    fill = old.fill if dtype.kind in "biufc" else None
    dataset = file.create_dataset(name, dims, dtype, fillvalue=fill, **encoding)
    for axis, label in zip(dataset.dims, old.names or (), strict=False):
        axis.label = label or ""
    output.copy_attributes(partial(_put, h5py, dataset.attrs))
    return dataset


def _put(h5py: Any, attributes: Any, name: str, value: Any) -> None:
    if isinstance(value, h5py.Reference) or "HDF5 object reference" in repr(value):
        raise TypeError("it would point into the wrong file")
    try:
        is_mixed = isinstance(value, list) and np.array(value).tolist() != value
        attributes[name] = json.dumps(value) if is_mixed else value
    except (TypeError, ValueError):
        attributes[name] = json.dumps(value)
