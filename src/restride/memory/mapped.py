"""Which files, if any, an array's memory is mapped from."""

import array
import ctypes
import mmap
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

Array = NDArray[Any]
Range = tuple[int, int]

_MAPS = "" if sys.platform == "win32" else "/proc/self/maps"
"""Under Wine that name would open the maps of another process."""
_HEAP_TYPES = bytes, bytearray, array.array
_MEM_PRIVATE = 0x20000
_REGION_FIELDS, _TYPE_FIELD = 12, 10
"""Of Windows' MEMORY_BASIC_INFORMATION, counted in 32-bit words."""
_SHARED_MEMORY = b"/dev/shm/", b"/dev/zero", b"/memfd:", b"/SYSV", b"/anon_hugepage"


def mapped_twice(outs: Sequence[Array], sources: Sequence[Array]) -> bool:
    """Whether an out and a source may be the same bytes of one file, at different addresses."""
    if not os.path.exists(_MAPS):
        return not all(_in_different_files(out, x) for out in outs for x in sources)
    mappings = _file_mappings()
    ranges = [alias for out in outs for alias in _aliases(byte_bounds(out), mappings)]
    bounds = map(byte_bounds, sources) if ranges else ()
    return any(low < end and start < high for low, high in bounds for start, end in ranges)


def _holders(array: Array) -> Iterator[Any]:
    """The array, the object whose memory it views, and so on to the owner."""
    holder: Any = array
    while holder is not None:
        yield holder
        holder = holder.obj if isinstance(holder, memoryview) else getattr(holder, "base", None)


def may_be_mapped(array: Array) -> bool:
    *_, owner = _holders(array)
    if isinstance(owner, _HEAP_TYPES) or (isinstance(owner, np.ndarray) and owner.flags.owndata):
        return False
    if sys.platform == "win32":
        region = (ctypes.c_uint32 * _REGION_FIELDS)()
        address = ctypes.c_void_p(array.ctypes.data)
        ctypes.windll.kernel32.VirtualQuery(address, region, ctypes.sizeof(region))
        return region[_TYPE_FIELD] != _MEM_PRIVATE
    return True


def map_of(array: Array) -> mmap.mmap | None:
    *_, owner = _holders(array)
    return owner if isinstance(owner, mmap.mmap) else None


def file_of(array: Array) -> Any:
    names = [x.filename for x in _holders(array) if isinstance(x, np.memmap)]
    return names[-1] if names and names[-1] and os.path.exists(names[-1]) else None


def _in_different_files(*arrays: Array) -> bool:
    first, second = map(file_of, arrays)
    return bool(first and second) and not os.path.samefile(first, second)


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
    if not may_be_mapped(array):
        return False
    is_memmap = any(isinstance(x, np.memmap) for x in _holders(array))
    if is_memmap or not os.path.exists(_MAPS):
        return is_memmap
    low, high = byte_bounds(array)
    return any(
        mapping.start < high and low < mapping.end and not mapping.path.startswith(_SHARED_MEMORY)
        for mapping in _file_mappings()
    )


def _aliases(bounds: Range, mappings: list[_Mapping]) -> list[Range]:
    """The other addresses at which these bytes of a file are mapped."""
    low, high = bounds
    shifts = (
        (other, other.origin - own.origin)
        for own in mappings
        if own.start < high and low < own.end
        for other in mappings
        if other.file == own.file and other.origin != own.origin
    )
    aliases = [(max(other.start, low + by), min(other.end, high + by)) for other, by in shifts]
    return [(start, end) for start, end in aliases if start < end]
