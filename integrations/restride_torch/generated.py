"""The machine code that only tensors need. This imports LLVM, so it is loaded late."""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import torch

from restride.extension import codegen as ir
from restride.extension.codegen import INT, Function, Record, Value, Words, c_call
from restride_torch.memory import PLAIN_TYPES
from restride_torch.private import DLPACK

_TENSOR_FROM_OBJECT = 5
"""The word of DLPack's exchange table that holds the function which describes a tensor."""
_DL_CPU = 1
_DL_COMPLEX = 5
_FLAGS_FIELD = 6
"""Where /proc/self/stat has the process's flags, counted from the field after its name."""
_PF_FORKNOEXEC = 0x40


class _DLTensor(NamedTuple):
    data: int
    device: int
    rank_and_dtype: int
    shape: int
    strides: int
    byte_offset: int


def _read_tensors(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    ir.read_operands(k, Words(arguments)[0], partial(_fields, k))


def _fields(k: Function, tensor: Value, give_up: Callable[[], None]) -> ir.ArrayFields:
    """Gives up on whatever `is_plain` would not pass, and on the dtypes that DLPack lacks."""

    def unless(condition: Value) -> None:
        with k.when(~condition):
            c_call(k, "PyErr_Clear")
            give_up()

    def method(owner: Value, name: str) -> Value:
        arguments = k.stack(ir.WORD_BYTES)
        k.store(owner, arguments)
        result = c_call(k, "PyObject_VectorcallMethod", _interned(name), arguments, 1, 0)
        unless(result != 0)
        return result

    def number(owner: Value, name: str) -> Value:
        result = method(owner, name)
        value = ir.from_int(k, result)
        c_call(k, "Py_DecRef", result)
        return value

    unless(ir.has_type(tensor, PLAIN_TYPES[0]) | ir.has_type(tensor, PLAIN_TYPES[1]))
    described = Record(_DLTensor, k.stack(ir.size_of(_DLTensor)))
    describe = ir.capsule_pointer(DLPACK, b"dlpack_exchange_api")[_TENSOR_FROM_OBJECT]
    unless(k.call(describe, tensor, described.address, returns=INT) == 0)
    unless((described.device & 0xFFFFFFFF == _DL_CPU) & (number(tensor, "is_neg") == 0))
    packed = described.rank_and_dtype
    rank = packed & 0xFFFFFFFF
    code = packed >> 32 & 0xFF
    bits = packed >> 40 & 0xFF
    lanes = packed >> 48
    with k.when(code == _DL_COMPLEX):
        unless(number(tensor, "is_conj") == 0)

    itemsize = (bits * lanes + 7) >> 3
    dims, strides = Words(described.shape), Words(described.strides)

    # The storage may have been shrunk, so check that it still holds the last item.
    last = k.variable(number(tensor, "storage_offset"))
    items = k.variable(1)
    for axis in k.range(0, rank):
        last.value += (dims[axis] - 1) * strides[axis]
        items.value *= dims[axis]
    storage = method(tensor, "untyped_storage")
    held = number(storage, "nbytes")
    c_call(k, "Py_DecRef", storage)
    unless((items.value == 0) | ((described.data != 0) & ((last.value + 1) * itemsize <= held)))
    dtype = c_call(k, "PyObject_GetAttr", tensor, _interned("dtype"))
    c_call(k, "Py_DecRef", dtype)  # torch keeps each of its dtypes for good.
    data = described.data + described.byte_offset
    return ir.ArrayFields(data, dtype, itemsize, rank, dims, strides, itemsize)


def _interned(name: str) -> int:
    return id(ir.immortal(sys.intern(name)))


def _advise(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """advise(address, size): ask for huge pages."""
    k.compile_quickly()
    ir.advise_huge_pages(k, *(ir.from_int(k, Words(arguments)[i]) for i in range(2)))
    ir.return_none(k)


read_tensors = ir.builtin(_read_tensors)
advise = ir.builtin(_advise)


@cache
def openmp_launcher() -> int:
    """A launcher that runs on torch's threads, or 0 where that is not safe."""
    if not torch.backends.openmp.is_available() or _may_be_forked():  # type: ignore[no-untyped-call]
        return 0
    try:
        library = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"))
        return ir.compiled(_launch_whole_team, start=ir.address_in(library, "GOMP_parallel"))
    except (OSError, AttributeError):
        return 0


def _launch_whole_team(
    k: Function, function: Value, argument: Value, _threads: Value, _flags: Value, *, start: int
) -> None:
    # For a smaller team libgomp would end the spare threads, and torch would start them again.
    k.call(start, function, argument, 0, 0)


def _may_be_forked() -> bool:
    """In a forked child, libgomp would wait for ever for the parent's threads.

    Linux is asked, because the fork may have come before this module was imported.
    """
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return True
    flags = int(fields[_FLAGS_FIELD])
    # Emulators of Linux report no flags at all.
    return not flags or bool(flags & _PF_FORKNOEXEC)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=openmp_launcher.cache_clear)
