"""Ordinary NumPy arrays in recycled memory, through NumPy's allocation handlers (NEP 49)."""

import ctypes
from functools import cache
from typing import Any

import numpy as np

from restride.native.codegen.compiler import Generator, compiled, immortal
from restride.native.codegen.ir import WORD_BYTES, Function, Value
from restride.native.codegen.python import c_call, capsule_pointer
from restride.native.runtime.recycling import allocate, capacity, release

_NEW_FROM_DESCR_SLOT, _SET_HANDLER_SLOT = 94, 304


def reallocate(k: Function, context: Value, old: Value, size: Value) -> None:
    k.compile_quickly()
    new = k.call(compiled(allocate), context, size)
    with k.when((new != 0) & (old != 0)):
        c_call(k, "memcpy", new, old, k.minimum(capacity(old), size))
        k.call(compiled(release), context, old, 0)
    k.leave(new)


def allocate_zeros(k: Function, context: Value, count: Value, item: Value) -> None:
    k.compile_quickly()
    data = k.call(compiled(allocate), context, count * item)
    with k.when(data != 0):
        c_call(k, "memset", data, 0, count * item)
    k.leave(data)


def in_our_memory(k: Function, _self: Value, arguments: Value, count: Value) -> None:
    """in_our_memory(function, *arguments): the call, with our handler in force."""
    k.compile_quickly()
    set_handler = _numpy_api()[_SET_HANDLER_SLOT]
    previous = k.call(set_handler, id(_handler()))
    with k.when(previous == 0):
        k.leave()
    function, rest = k.load(arguments), arguments + WORD_BYTES
    array = c_call(k, "PyObject_Vectorcall", function, rest, count - 1, 0)
    c_call(k, "Py_DecRef", k.call(set_handler, previous))
    c_call(k, "Py_DecRef", previous)
    k.leave(array)


def null_objects(dims: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """`np.empty` without its pass over every item. NumPy reads a null pointer as None."""
    kinds: list[Any] = [ctypes.py_object] * 3 + [ctypes.c_void_p] * 6
    new_array = ctypes.PYFUNCTYPE(*kinds)(_numpy_api()[_NEW_FROM_DESCR_SLOT])
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(dtype))  # The array takes this reference.
    return new_array(np.ndarray, dtype, len(dims), (ctypes.c_int64 * len(dims))(*dims), 0, 0, 0, 0)


@cache
def _numpy_api() -> Any:
    """NumPy's table of C functions, found as its own `import_array` finds it."""
    from numpy._core._multiarray_umath import _ARRAY_API  # type: ignore[import-not-found]

    return capsule_pointer(_ARRAY_API, None)


def _handler() -> object:
    name_and_version = b"restride".ljust(127, b"\0") + b"\1"
    context = 0
    generators: list[Generator] = [allocate, allocate_zeros, reallocate, release]
    fields = [context, *map(compiled, generators)]
    handler = immortal(name_and_version + bytes((ctypes.c_size_t * len(fields))(*fields)))
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_char_p] * 3)
    new_capsule = signature(("PyCapsule_New", ctypes.pythonapi))
    return immortal(new_capsule(handler, immortal(b"mem_handler"), None))
