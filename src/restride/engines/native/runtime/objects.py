"""Python objects as generated code sees them, and generated code as Python builtins.

The layouts are part of CPython's and NumPy's binary interfaces: their own macros compile them
into every extension module.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from restride.engines.native.compiler import Generator, compiled, immortal
from restride.engines.native.ir import INT, WORD, WORD_BYTES, Function, Record, Value, Words
from restride.engines.native.runtime.symbols import c_call

_HEADER = object.__basicsize__
_METH_FASTCALL = 0x80
_C_CONTIGUOUS = 1


class _ArrayFields(NamedTuple):
    data: int
    nd: int
    dimensions: int
    strides: int
    base: int
    descr: int
    flags: int


class Array:
    """A NumPy array's fields. The buffer protocol would cost ten times as much for each operand."""

    def __init__(self, address: Value) -> None:
        self._fields = Record(_ArrayFields, address + _HEADER)

    def _int(self, name: str) -> Value:
        address = self._fields.address_of(name)
        return address.function.load(address, INT).convert("sext", WORD)

    @property
    def data(self) -> Value:
        return self._fields.data

    @property
    def dtype(self) -> Value:
        return self._fields.descr

    @property
    def rank(self) -> Value:
        return self._int("nd")

    @property
    def dims(self) -> Words:
        return Words(self._fields.dimensions)

    @property
    def strides(self) -> Words:
        return Words(self._fields.strides)

    @property
    def is_dense(self) -> Value:
        return self._int("flags") & _C_CONTIGUOUS != 0


def has_type(value: Value, kind: type) -> Value:
    return value.function.load(value + (_HEADER - WORD_BYTES)) == id(kind)


def is_array(value: Value) -> Value:
    return has_type(value, np.ndarray)


def tuple_items(value: Value) -> tuple[Words, Value]:
    return Words(value + tuple.__basicsize__), value.function.load(value + _HEADER)


def bytes_data(value: Value) -> Value:
    return value + (bytes.__basicsize__ - 1)


def from_int(k: Function, value: Value) -> Value:
    return c_call(k, "PyLong_AsSsize_t", value)


def return_int(k: Function, value: Value | int) -> None:
    k.leave(c_call(k, "PyLong_FromSsize_t", value))


@cache
def builtin(generator: Generator) -> Callable[..., Any]:
    """Compile `generator(k, self, arguments, count)`. It checks nothing of its arguments."""
    name = immortal(ctypes.create_string_buffer(generator.__name__.encode()))
    fields = ctypes.addressof(name), compiled(generator), _METH_FASTCALL, 0
    definition = immortal((ctypes.c_size_t * len(fields))(*fields))
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    function: Callable[..., Any] = signature(("PyCFunction_NewEx", ctypes.pythonapi))(
        definition, None, None
    )
    return function
