"""Emit the system's calls for pages of memory."""

import ctypes
import mmap
import sys

from restride.native.codegen.ir import BYTE, Function, Value
from restride.native.codegen.python import address_in, c_call

PAGE, HUGE_PAGE = mmap.PAGESIZE, 2 << 20
CAN_SHRINK = sys.platform != "win32"
"""Whether part of a mapping can be unmapped."""

# Python lacks these names if it was built on an older Linux. One that lacks the calls refuses them.
_MADV_FREE, _MADV_POPULATE_WRITE = getattr(mmap, "MADV_FREE", 8), 23
_MEM_COMMIT, _MEM_RESERVE, _MEM_DECOMMIT, _MEM_RELEASE = (1 << bit for bit in range(12, 16))
_MEM_RESET, _PAGE_READWRITE = 0x80000, 4


def map_pages(k: Function, size: Value) -> Value:
    """The address of new pages, or zero."""
    if sys.platform == "win32":
        return k.call(
            _windows("VirtualAlloc"), 0, size, _MEM_COMMIT | _MEM_RESERVE, _PAGE_READWRITE
        )
    access, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    return k.maximum(c_call(k, "mmap", 0, size, access, flags, -1, 0), 0)


def unmap_pages(k: Function, start: Value, size: Value) -> None:
    if sys.platform == "win32":
        k.call(_windows("VirtualFree"), start, 0, _MEM_RELEASE)
    else:
        c_call(k, "munmap", start, size)


def drop_pages(k: Function, start: Value, size: Value) -> None:
    """Give back part of a mapping for good. Unmapping each hole would use up the maps allowed."""
    if sys.platform == "win32":
        k.call(_windows("VirtualFree"), start, size, _MEM_DECOMMIT)
    else:
        c_call(k, "madvise", start, size, getattr(mmap, "MADV_FREE_REUSABLE", mmap.MADV_DONTNEED))


def offer_pages(k: Function, start: Value, size: Value) -> None:
    """Let the system take these pages if it needs them before they are next written."""
    if sys.platform == "win32":
        k.call(_windows("VirtualAlloc"), start, size, _MEM_RESET, _PAGE_READWRITE)
    else:
        c_call(k, "madvise", start, size, _MADV_FREE)


def advise_huge_pages(k: Function, start: Value, size: Value, *, wanted: bool = True) -> None:
    """Say whether fresh memory should fault in 2 MB at a time, where the system can do that."""
    if hasattr(mmap, "MADV_HUGEPAGE") and _numpy_wants_huge_pages():
        first, end = (start + (HUGE_PAGE - 1)) & -HUGE_PAGE, (start + size) & -HUGE_PAGE
        with k.when(first < end):
            advice = mmap.MADV_HUGEPAGE if wanted else mmap.MADV_NOHUGEPAGE
            c_call(k, "madvise", first, end - first, advice)


def _numpy_wants_huge_pages() -> bool:
    """This is where NumPy keeps its reading of `NUMPY_MADVISE_HUGEPAGE`."""
    from numpy._core.multiarray import _get_madvise_hugepage  # type: ignore[attr-defined]

    return bool(_get_madvise_hugepage())


def _windows(name: str) -> int:
    return address_in(ctypes.CDLL("kernel32"), name)


def is_fresh(k: Function, start: Value, size: Value) -> Value:
    """Whether Linux has yet to supply the last whole page of this memory."""
    is_present = k.stack(1)
    k.store(k.constant(1, BYTE), is_present)
    if sys.platform == "linux":
        c_call(k, "mincore", (start + size - PAGE) & -PAGE, PAGE, is_present)
    return k.load(is_present, BYTE) & 1 == 0


def fault_in(k: Function, start: Value, size: Value) -> None:
    """One call costs half as much as a fault for each page."""
    if sys.platform == "linux":
        c_call(k, "madvise", start & -PAGE, size, _MADV_POPULATE_WRITE)
