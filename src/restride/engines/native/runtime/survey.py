"""Builtins that look over thousands of NumPy operands in a few nanoseconds each."""

from collections.abc import Iterator

from restride.engines.native.ir import Function, Value, Words
from restride.engines.native.runtime.objects import (
    Array,
    from_int,
    is_array,
    return_int,
    tuple_items,
)
from restride.engines.native.runtime.symbols import c_call_int

_PY_EQ = 2


def run_end(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """run_end(arrays, start): the first operand that does not lie like `arrays[start]`."""
    items, count = tuple_items(Words(arguments)[0])
    start = from_int(k, Words(arguments)[1])
    first = Array(items[start])
    for index in _looking_ahead(k, items, start, count):
        array = _like(k, items[index], first, otherwise=index)
        for axis in k.range(0, first.rank):
            size, stride = array.dims[axis], array.strides[axis]
            with k.when((size != first.dims[axis]) | (stride != first.strides[axis])):
                return_int(k, index)
    return_int(k, count)


def row_starts(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """row_starts(arrays, axis, slice_bytes, starts): the bytes in a row of their concatenation.

    Writes where each operand starts in that row. Returns -1 unless all are dense arrays of one
    dtype that differ only on the axis.
    """
    arrays, axis_object, slice_object, table = (Words(arguments)[i] for i in range(4))
    items, count = tuple_items(arrays)
    joined, slice_bytes = from_int(k, axis_object), from_int(k, slice_object)
    first, starts, total = Array(items[0]), Words(Array(table).data), k.variable(0)
    for index in _looking_ahead(k, items, 0, count):
        array = _like(k, items[index], first, otherwise=-1)
        for axis in k.range(0, first.rank):
            differs = (array.dims[axis] != first.dims[axis]) & (axis != joined)
            with k.when(differs | ~array.is_dense):
                return_int(k, -1)
        starts[index] = total.value
        total.value += array.dims[joined] * slice_bytes
    starts[count] = total.value
    return_int(k, total.value)


def any_within(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """any_within(arrays, low, high): whether any item starts at an address in [low, high)."""
    items, count = tuple_items(Words(arguments)[0])
    low, high = (from_int(k, Words(arguments)[i]) for i in (1, 2))
    for index in _looking_ahead(k, items, 0, count):
        array = Array(items[index])
        lowest, highest = k.variable(array.data), k.variable(array.data)
        for axis in k.range(0, array.rank):
            travel = k.maximum(array.dims[axis] - 1, 0) * array.strides[axis]
            lowest.value += k.minimum(travel, 0)
            highest.value += k.maximum(travel, 0)
        with k.when((lowest.value < high) & (highest.value >= low)):
            return_int(k, 1)
    return_int(k, 0)


def _looking_ahead(k: Function, items: Words, start: Value | int, count: Value) -> Iterator[Value]:
    """Indices of operands. A million arrays do not fit the cache, so fetch those to come."""
    for index in k.range(start, count):
        k.prefetch(items[k.minimum(index + 32, count - 1)])
        near = items[k.minimum(index + 16, count - 1)]
        with k.when(is_array(near)):
            k.prefetch(Array(near).dims.address)
        yield index


def _like(k: Function, item: Value, first: Array, otherwise: Value | int) -> Array:
    """Emit a return of `otherwise` unless `item` is an array with the rank and dtype of `first`."""
    with k.when(~is_array(item)):
        return_int(k, otherwise)
    array = Array(item)
    with k.when(array.rank != first.rank):
        return_int(k, otherwise)
    with k.when(array.dtype != first.dtype):
        equal = c_call_int(k, "PyObject_RichCompareBool", array.dtype, first.dtype, _PY_EQ)
        with k.when(equal != 1):
            return_int(k, otherwise)
    return array
