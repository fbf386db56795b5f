"""Which files, if any, an array's memory is mapped from."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

Array = NDArray[Any]
Range = tuple[int, int]

_MAPS = "/proc/self/maps"
_SHARED_MEMORY = b"/dev/shm/", b"/dev/zero", b"/memfd:", b"/SYSV", b"/anon_hugepage"


def mapped_twice(out: Array, sources: Sequence[Array]) -> bool:
    """Whether `out` and a source may be the same bytes of one file, at different addresses."""
    if not os.path.exists(_MAPS):
        return not all(_in_different_files(out, source) for source in sources)
    ranges = _aliases(byte_bounds(out))
    bounds = map(byte_bounds, sources) if ranges else ()
    return any(low < end and start < high for low, high in bounds for start, end in ranges)


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def is_foreign(array: Array) -> bool:
    return not _owner(array).flags.owndata


def _in_different_files(*arrays: Array) -> bool:
    first, second = (getattr(_owner(array), "filename", None) for array in arrays)
    exist = first and second and os.path.exists(first) and os.path.exists(second)
    return bool(exist) and not os.path.samefile(first, second)  # type: ignore[arg-type]


class _Mapping(NamedTuple):
    start: int
    end: int
    origin: int
    """The address at which the file's first byte would lie."""
    file: tuple[bytes, bytes]
    path: bytes


def _file_mappings() -> list[_Mapping]:
    mappings = []
    with open(_MAPS, "rb") as file:
        lines = file.readlines()
    for line in lines:
        span, _, offset, device, inode, *path = line.split(maxsplit=5)
        if inode != b"0":
            start, end = (int(address, 16) for address in span.split(b"-"))
            origin = start - int(offset, 16)
            mappings.append(_Mapping(start, end, origin, (device, inode), b"".join(path)))
    return mappings


def is_file_backed(array: Array) -> bool:
    """Shared memory does not count, though the system lists it as a file."""
    if isinstance(_owner(array), np.memmap):
        return True
    if not is_foreign(array) or not os.path.exists(_MAPS):
        return False
    low, high = byte_bounds(array)
    return any(
        mapping.start < high and low < mapping.end and not mapping.path.startswith(_SHARED_MEMORY)
        for mapping in _file_mappings()
    )


def _aliases(bounds: Range) -> list[Range]:
    """The other addresses at which these bytes of a file are mapped."""
    mappings = _file_mappings()
    low, high = bounds
    aliases = (
        (
            max(other.start, low - own.origin + other.origin),
            min(other.end, high - own.origin + other.origin),
        )
        for own in mappings
        if own.start < high and low < own.end
        for other in mappings
        if other.file == own.file and other.origin != own.origin
    )
    return [(start, end) for start, end in aliases if start < end]
