"""Aligned NumPy arrays that own their memory, through NumPy's allocation handlers (NEP 49)."""

import ctypes
import mmap
from typing import Any, NamedTuple

import numpy as np

from restride.moves.moves import LINE
from restride.native.codegen.compiler import compiled, immortal
from restride.native.codegen.ir import Function, Record, Value, size_of
from restride.native.codegen.python import c_call, capsule_pointer

HUGE_PAGE = 2 << 20
HUGE_ALIGNMENT_FROM = 16 * HUGE_PAGE
"""From here up the C library maps fresh pages every time, so their faults are worth saving."""

_SET_HANDLER_SLOT = 304


class _Header(NamedTuple):
    """Lies just before the data."""

    block: int
    size: int


def advise_huge_pages(k: Function, start: Value, size: Value) -> None:
    """Emit a request that fresh memory fault in 2 MB at a time, where the system can do that."""
    if hasattr(mmap, "MADV_HUGEPAGE") and _numpy_wants_huge_pages():
        with k.when(size >= 2 * HUGE_PAGE):
            first = (start + (HUGE_PAGE - 1)) & -HUGE_PAGE
            c_call(k, "madvise", first, (start + size - first) & -HUGE_PAGE, mmap.MADV_HUGEPAGE)


def _numpy_wants_huge_pages() -> bool:
    """This is where NumPy keeps its reading of `NUMPY_MADVISE_HUGEPAGE`."""
    from numpy._core.multiarray import _get_madvise_hugepage  # type: ignore[attr-defined]

    return bool(_get_madvise_hugepage())


def allocate(k: Function, _context: Value, size: Value) -> None:
    k.compile_quickly()
    alignment = k.select(size >= HUGE_ALIGNMENT_FROM, HUGE_PAGE, LINE)
    block = c_call(k, "malloc", size + alignment + size_of(_Header))
    with k.when(block == 0):
        k.leave()
    data = (block + alignment + (size_of(_Header) - 1)) & -alignment
    header = _header(data)
    header.block, header.size = block, size
    advise_huge_pages(k, data, size)
    k.leave(data)


def reallocate(k: Function, context: Value, old: Value, size: Value) -> None:
    k.compile_quickly()
    new = k.call(compiled(allocate), context, size)
    with k.when((new != 0) & (old != 0)):
        c_call(k, "memcpy", new, old, k.minimum(_header(old).size, size))
        k.call(compiled(release), context, old, 0)
    k.leave(new)


def allocate_zeros(k: Function, context: Value, count: Value, item: Value) -> None:
    k.compile_quickly()
    data = k.call(compiled(allocate), context, count * item)
    with k.when(data != 0):
        c_call(k, "memset", data, 0, count * item)
    k.leave(data)


def release(k: Function, _context: Value, data: Value, _size: Value) -> None:
    k.compile_quickly()
    with k.when(data != 0):
        c_call(k, "free", _header(data).block)


def aligned_empty(k: Function, _self: Value, arguments: Value, count: Value) -> None:
    """aligned_empty(shape, dtype, order): `np.empty`, with our handler in force."""
    k.compile_quickly()
    set_handler = _numpy_api()[_SET_HANDLER_SLOT]
    previous = k.call(set_handler, id(_handler()))
    with k.when(previous == 0):
        k.leave()
    array = c_call(k, "PyObject_Vectorcall", id(np.empty), arguments, count, 0)
    c_call(k, "Py_DecRef", k.call(set_handler, previous))
    c_call(k, "Py_DecRef", previous)
    k.leave(array)


def _header(data: Value) -> Record:
    return Record(_Header, data - size_of(_Header))


def _numpy_api() -> Any:
    """NumPy's table of C functions, found as its own `import_array` finds it."""
    from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

    return capsule_pointer(_ARRAY_API, None)


def _handler() -> object:
    name_and_version = b"restride".ljust(127, b"\0") + b"\1"
    functions = [
        0,
        compiled(allocate),
        compiled(allocate_zeros),
        compiled(reallocate),
        compiled(release),
    ]
    handler = immortal(name_and_version + bytes((ctypes.c_size_t * 5)(*functions)))
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_char_p] * 3)
    new_capsule = signature(("PyCapsule_New", ctypes.pythonapi))
    return immortal(new_capsule(handler, immortal(b"mem_handler"), None))
