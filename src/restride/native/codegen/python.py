"""CPython, NumPy and the C library as generated code sees them, and generated code as builtins.

The layouts are part of CPython's and NumPy's binary interfaces: their own macros compile them
into every extension module.
"""

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from restride.native.codegen.compiler import Generator, compiled, immortal
from restride.native.codegen.ir import INT, WORD, WORD_BYTES, Function, Number, Record, Value, Words

_HEADER = object.__basicsize__
_METH_FASTCALL = 0x80
_ELSIZE_WORD = 3
"""Where a NumPy dtype keeps its item size, in words after the object's header."""


def address_in(library: ctypes.CDLL, name: str) -> int:
    return ctypes.c_void_p.from_buffer(library[name]).value or 0


def capsule_pointer(capsule: object, name: bytes | None) -> Any:
    """What a capsule holds, as an array of words."""
    signature = ctypes.PYFUNCTYPE(
        ctypes.POINTER(ctypes.c_size_t), ctypes.py_object, ctypes.c_char_p
    )
    return signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)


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


class _ArrayFields(NamedTuple):
    data: int
    nd: int
    dimensions: int
    strides: int
    base: int
    descr: int


class ArrayFields(NamedTuple):
    """What a kernel needs to know of an array of any library."""

    data: Value
    dtype: Value
    """The address of an object that stays alive."""
    itemsize: Value
    rank: Value
    dims: Words
    strides: Words
    stride_unit: Number = 1


def array_fields(array: Value) -> ArrayFields:
    """Of a NumPy array. The buffer protocol would cost ten times as much for each operand."""
    k = array.function
    fields = Record(_ArrayFields, array + _HEADER)
    rank = k.load(fields.address_of("nd"), INT).convert("sext", WORD)
    itemsize = Words(fields.descr + _HEADER)[_ELSIZE_WORD]
    dims, strides = Words(fields.dimensions), Words(fields.strides)
    return ArrayFields(fields.data, fields.descr, itemsize, rank, dims, strides)


class Buffer:
    """Words in a bytearray, whose first word counts the bytes in use. Growing it may move it."""

    def __init__(self, owner: Value) -> None:
        self.k, self.owner = owner.function, owner
        self._start = self.k.variable(c_call(self.k, "PyByteArray_AsString", owner))
        self._capacity = self.k.variable(self.k.load(owner + _HEADER))

    @property
    def words(self) -> Words:
        return Words(self._start.value)

    def grow(self, size: Number, fail: Callable[[], None]) -> Words:
        """Emit code that adds `size` bytes at the end. `fail` must leave the function."""
        k, used = self.k, self.words[0]
        with k.when(used + size > self._capacity.value):
            self._capacity.value = (used + size) * 2
            with k.when(c_call_int(k, "PyByteArray_Resize", self.owner, self._capacity.value) != 0):
                fail()
            self._start.value = c_call(k, "PyByteArray_AsString", self.owner)
        self.words[0] = used + size
        return Words(self._start.value + used)


def new_buffer(k: Function, capacity: Number, fail: Callable[[], None]) -> Buffer:
    owner = c_call(k, "PyByteArray_FromStringAndSize", 0, capacity)
    with k.when(owner == 0):
        fail()
    buffer = Buffer(owner)
    buffer.words[0] = WORD_BYTES
    return buffer


def return_tuple(k: Function, form: str, *values: Number) -> None:
    """`form` has a letter of `Py_BuildValue` for each value: O for an object, N to give it up."""
    items = c_call(k, "PyTuple_New", len(values))
    with k.when(items == 0):
        k.leave()
    for index, (letter, value) in enumerate(zip(form, values, strict=True)):
        if letter == "O":
            c_call(k, "Py_IncRef", value)
        c_call(k, "PyTuple_SetItem", items, index, value)
    k.leave(items)


def return_none(k: Function) -> None:
    c_call(k, "Py_IncRef", id(None))
    k.leave(id(None))


def has_type(value: Value, kind: type) -> Value:
    return value.function.load(value + (_HEADER - WORD_BYTES)) == id(kind)


def tuple_items(value: Value) -> tuple[Words, Value]:
    return Words(value + tuple.__basicsize__), value.function.load(value + _HEADER)


def words_of(buffer: Value) -> Words:
    return Words(c_call(buffer.function, "PyByteArray_AsString", buffer))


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
    new_function = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    function: Callable[..., Any] = new_function(definition, None, None)
    return function
