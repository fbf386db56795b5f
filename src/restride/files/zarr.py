"""Open and create zarr's arrays in folders."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from restride.files.atomic import whole_or_absent
from restride.files.outputs import Description, Output, only_dataset
from restride.stores.zarr import ZarrStore
from restride.threads import import_extra

_NAMES = "_ARRAY_DIMENSIONS"
"""Where xarray keeps the names of axes in format 2, which has no place for them."""


@contextmanager
def open_zarr(path: Path, name: str | None) -> Iterator[tuple[ZarrStore, Description]]:
    zarr = import_extra("zarr", "zarr")
    if (array := _node(zarr, path)) is None:
        raise ValueError(f"{path} is a folder, but no zarr array; name a file, or a zarr array")
    if isinstance(array, zarr.Group):
        names = [key for key, node in array.members(None) if isinstance(node, zarr.Array)]
        name = only_dataset(path, sorted(names), name)
        array = array[name]
    else:
        name = None
    description = _described(array, name)
    yield ZarrStore(array), description


def _described(array: Any, name: str | None) -> Description:
    attributes = dict(array.attrs)
    version = array.metadata.zarr_format
    codecs = [x.get_config() if version == 2 else x.to_dict() for x in array.compressors]
    gzips = [x for x in codecs if x.get("id", x.get("name")) in ("gzip", "zlib")]
    return Description(
        name,
        array.chunks,
        array.shards,
        names=attributes.pop(_NAMES, None) or getattr(array.metadata, "dimension_names", None),
        fill=array.fill_value,
        is_compressed=any(x.get("name") != "crc32c" for x in codecs),
        gzip_level=gzips[0].get("configuration", gzips[0])["level"] if gzips else None,
        attributes=attributes,
        encodings={"zarr": {"zarr_format": version, "compressors": array.compressors or None}},
    )


def _node(zarr: Any, path: Path) -> Any:
    try:
        return zarr.open(path, mode="r") if path.is_dir() else None
    except (FileNotFoundError, zarr.errors.BaseZarrError):
        return None


@contextmanager
def create_zarr(output: Output) -> Iterator[ZarrStore]:
    """With a dataset's name, the array lies in a group. Only what is missing of that is made."""
    zarr = import_extra("zarr", "zarr")
    old = output.description
    path, inside = _place(zarr, output)
    around = (_node(zarr, folder) for folder in path.resolve().parents)
    groups = list(takewhile(lambda node: isinstance(node, zarr.Group), around))
    for group, folder in zip(groups, path.resolve().parents, strict=False):
        if group.metadata.consolidated_metadata is not None:
            if path.exists():  # No one step could change both the array and that copy.
                raise ValueError(
                    f"{folder} keeps a copy of the metadata of {path}; write to another name"
                )
            output.naming.push(partial(_consolidate, zarr, folder))

    encoding = _encoding(zarr, old, groups[0].metadata.zarr_format if groups else None)
    version = encoding["zarr_format"]
    dims, dtype, _ = output.items
    attributes: dict[str, Any] = {_NAMES: list(old.names)} if old.names and version == 2 else {}
    output.copy_attributes(lambda key, value: attributes.update({key: _as_json(value)}))
    naming = whole_or_absent(path, output.overwrite, output.origin, is_folder=True)
    array = zarr.create_array(
        output.naming.enter_context(naming),
        name="/".join(inside) or None,
        shape=dims,
        # zarr would not record the byte order of a field.
        dtype=dtype.newbyteorder("=") if dtype.names else dtype,
        chunks=old.chunks or "auto",
        shards=old.shards if version == 3 else None,
        attributes=attributes,
        dimension_names=old.names if version == 3 else None,
        **encoding,
    )
    yield ZarrStore(array)


def _encoding(zarr: Any, old: Description, group_version: int | None) -> dict[str, Any]:
    """Keywords that keep the input's encoding, as far as the format of a group around allows."""
    encoding = dict(old.encodings.get("zarr", {}))
    if group_version is not None and encoding.get("zarr_format", 3) != group_version:
        encoding = {"zarr_format": group_version}
    version = encoding.setdefault("zarr_format", 3)
    if "compressors" not in encoding:
        if old.is_compressed is False:
            encoding["compressors"] = None
        elif old.gzip_level is not None and version == 3:
            encoding["compressors"] = zarr.codecs.GzipCodec(level=old.gzip_level)
    if old.fill is not None or "zarr" in old.encodings:
        encoding["fill_value"] = old.fill
    return encoding


def _place(zarr: Any, output: Output) -> tuple[Path, tuple[str, ...]]:
    """The folder to make, and the array's path within it."""
    path, name = output.path, output.dataset
    if name is None and isinstance(_node(zarr, path), zarr.Group):
        name = output.description.dataset
    inside = Path(name.strip("/")).parts if name else ()
    if ".." in inside:
        raise ValueError(f"dataset={name!r} leads out of {path}; drop the ..")
    while inside and isinstance(_node(zarr, path), zarr.Group):
        path, inside = path / inside[0], inside[1:]
    is_array = isinstance(_node(zarr, path), zarr.Array)
    if is_array and inside:
        raise ValueError(f"{path} is an array, and cannot hold another; write to another name")
    if path.is_dir() and any(path.iterdir()) and not is_array:
        raise ValueError(f"{path} holds more than one array; name another, or pass dataset=")
    return path, inside


def _consolidate(zarr: Any, folder: Path, error: object, *_: object) -> None:
    """An exit callback, which renews a group's copy of its members' metadata."""
    if error is None:
        zarr.consolidate_metadata(folder)


def _as_json(value: Any) -> Any:
    def plain(other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic):
            return other.tolist()
        if isinstance(other, bytes):
            return other.decode()
        raise TypeError(f"JSON has no {type(other).__name__}")

    return json.loads(json.dumps(value, default=plain))
