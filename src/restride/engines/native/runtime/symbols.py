"""Calls from generated code to CPython and the C library."""

import ctypes
import sys
from functools import cache

from restride.engines.native.ir import INT, WORD, Function, Number, Value


def address_in(library: ctypes.CDLL, name: str) -> int:
    return ctypes.c_void_p.from_buffer(library[name]).value or 0


@cache
def _symbol(name: str) -> int:
    if name.startswith("Py"):
        return address_in(ctypes.pythonapi, name)
    return address_in(ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None), name)


def c_call(k: Function, name: str, *arguments: Number) -> Value:
    """Call a function that returns a pointer, a size or nothing."""
    return k.call(_symbol(name), *arguments)


def c_call_int(k: Function, name: str, *arguments: Number) -> Value:
    """Call a function that returns a C int, whose upper bits are undefined."""
    return k.call(_symbol(name), *arguments, returns=INT).convert("sext", WORD)
