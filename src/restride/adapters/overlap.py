"""Whether writing to `out` would disturb its own items or an input's."""

import os
from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from restride.engines.binding import native_engine
from restride.engines.moves import Strided
from restride.engines.portable.blocks import view_of

Array = NDArray[Any]
Range = tuple[int, int]

_MAPS = "/proc/self/maps"
_SHARED_MEMORY = b"/dev/shm/", b"/dev/zero", b"/memfd:", b"/SYSV", b"/anon_hugepage"
_SMALL = 256 << 10
"""Below this many bytes a temporary costs less than reading the process's memory maps."""


def overlaps_itself(array: Strided) -> bool:
    if 0 in array.dims:
        return False
    # NumPy solves this from the strides alone, so the address may be anything.
    view = view_of(1 << 62, 0, array.dims, array.strides, np.dtype((np.void, array.dtype.itemsize)))
    while view.ndim:
        if np.shares_memory(view[:1], view[1:]):
            return True
        view = view[0, ...]
    return False


def overlap_each_other(outs: Sequence[Array]) -> bool:
    bounds = sorted(byte_bounds(out) for out in outs if out.size)
    if all(before[1] <= after[0] for before, after in pairwise(bounds)):
        return False
    # Evenly spaced like arrays, such as the columns of a matrix, are one array of higher rank.
    gaps = set(np.diff([low for low, _ in bounds]).tolist())
    if len(gaps) == 1 == len({(out.shape, out.strides, out.itemsize) for out in outs}):
        first = outs[0]
        return overlaps_itself(
            Strided((len(outs), *first.shape), first.dtype, (*gaps, *first.strides))
        )
    return any(np.shares_memory(*pair) for pair in combinations(outs, 2))


def may_overlap(
    out: Array, sources: tuple[Array, ...], widest_item: int, *, maybe_mapped: bool | None = None
) -> bool:
    """Whether `out` may share memory with a source, directly or through two maps of one file.

    `maybe_mapped` is for callers who know better than the arrays' bases do.
    """
    if len(sources) > 16 and (engine := native_engine()):
        low, high = byte_bounds(out)
        if engine.any_within(sources, low - widest_item + 1, high):
            return True
    elif any([np.may_share_memory(out, source) for source in sources]):
        return True
    if maybe_mapped is None:
        maybe_mapped = _is_foreign(out) and any(map(_is_foreign, sources))
    if not maybe_mapped:
        return False
    if out.nbytes < _SMALL:
        return True
    if not os.path.exists(_MAPS):
        return not all(_in_different_files(out, source) for source in sources)
    ranges = _aliases(byte_bounds(out))
    bounds = map(byte_bounds, sources) if ranges else ()
    return any(low < end and start < high for low, high in bounds for start, end in ranges)


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _is_foreign(array: Array) -> bool:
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
    if not _is_foreign(array) or not os.path.exists(_MAPS):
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
