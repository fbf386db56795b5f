"""What a format is told of the file that it is to write."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from restride.files.atomic import whole_or_absent
from restride.plans.operands import Dims, DType, Group
from restride.shapes.checks import abridge


class Description(NamedTuple):
    """What a file says of its array beyond the items, and that another may take over."""

    dataset: str | None = None
    chunks: Dims | None = None
    shards: Dims | None = None
    names: tuple[Any, ...] | None = None
    """Of the axes."""
    unlimited: tuple[Any, ...] | None = None
    """Which of the axes can grow."""
    fill: Any = None
    is_compressed: bool | None = None
    """None if its format has no such choice."""
    gzip_level: int | None = None
    attributes: Mapping[str, Any] = {}
    encodings: Mapping[str, Mapping[str, Any]] = {}
    """By format, keywords that give a new array of that format the same encoding."""

    def permuted(self, axes: Dims | None) -> "Description":
        """None stands for a change of axes that is more than a permutation."""
        chunks, shards, names, unlimited = (
            tuple([sizes[axis] for axis in axes]) if sizes and axes else None
            for sizes in (self.chunks, self.shards, self.names, self.unlimited)
        )
        return self._replace(chunks=chunks, shards=shards, names=names, unlimited=unlimited)


class Output(NamedTuple):
    path: Path
    items: Group
    axes: Dims
    """From major to minor."""
    dataset: str | None
    description: Description
    overwrite: bool
    origin: os.stat_result
    """The input's."""
    naming: ExitStack
    """Gives the output its name once the input is closed: Windows cannot replace an open file."""
    lost_attributes: list[str]
    """The names of those that the format turned out not to hold."""

    def temporary_file(self) -> Path:
        """An empty file, which takes the name `path` when `naming` ends without error."""
        return self.naming.enter_context(whole_or_absent(self.path, self.overwrite, self.origin))

    def copy_attributes(self, put: Callable[[str, Any], None]) -> None:
        for name, value in self.description.attributes.items():
            try:
                put(name, value)
            except (TypeError, ValueError):
                self.lost_attributes.append(name)


def check_storable(dtype: DType, kind: str) -> None:
    """A header can name only NumPy's own types. It would record bfloat16 as two raw bytes."""
    for name in dtype.names or ():
        if dtype[name].subdtype and kind == ".zarr":
            raise TypeError(f"zarr cannot hold the field {name!r}, which is an array; write .h5")
        check_storable(dtype[name].base, kind)
    if dtype.hasobject or (kind != "raw" and dtype.type.__module__ != "numpy"):
        raise TypeError(f"a {kind} file cannot hold {dtype} as plain items; choose another dtype")


def only_dataset(path: Path, names: list[str], wanted: str | None) -> str:
    """The one that is wanted, or else the only one."""
    if wanted is None and len(names) == 1:
        return names[0]
    if wanted is not None and wanted.strip("/") in names:
        return wanted.strip("/")
    problem = f"has no dataset {wanted!r}" if wanted is not None else f"has {len(names)} datasets"
    raise ValueError(f"{path} {problem}; pass dataset= as one of {abridge(names, 300)}")
