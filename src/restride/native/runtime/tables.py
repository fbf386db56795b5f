"""Builtins that read thousands of operands into tables, and look them over, in nanoseconds each."""

from collections.abc import Callable, Iterator

import numpy as np

from restride.moves.symbols import LIMIT
from restride.native.codegen.ir import (
    WORD,
    WORD_BYTES,
    Function,
    Record,
    Value,
    Words,
    integer,
    size_of,
)
from restride.native.codegen.python import (
    ArrayFields,
    Buffer,
    array_fields,
    c_call,
    c_call_int,
    from_int,
    has_type,
    new_buffer,
    return_int,
    return_none,
    return_tuple,
    tuple_items,
    words_of,
)
from restride.native.layouts import GroupRecord, SummaryRecord

MOST_DTYPES = 64
WIDE = integer(16)
_PY_EQ = 2

Reading = Callable[[Value, Callable[[], None]], ArrayFields]
"""Emits code that reads an array's fields, or else calls its second argument to give up."""


def read_arrays(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """`read_operands` for NumPy."""

    def fields(array: Value, give_up: Callable[[], None]) -> ArrayFields:
        with k.when(~has_type(array, np.ndarray)):
            give_up()
        return array_fields(array)

    read_operands(k, Words(arguments)[0], fields)


def address_of(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """address_of(array), which NumPy takes a microsecond to tell."""
    k.compile_quickly()
    return_int(k, array_fields(Words(arguments)[0]).data)


def read_operands(k: Function, arrays: Value, fields: Reading) -> None:
    """Return (addresses, layouts, dtypes, group count) for a tuple, or None, or a raised error."""
    items, count = tuple_items(arrays)
    owners = k.variable(0), k.variable(0)

    def give_up() -> None:
        for owner in owners:
            c_call(k, "Py_DecRef", owner.value)
        with k.when(c_call(k, "PyErr_Occurred") != 0):
            k.leave()
        return_none(k)

    addresses = new_buffer(k, (1 + count) * WORD_BYTES, give_up)
    owners[0].value, addresses.words[0] = addresses.owner, (1 + count) * WORD_BYTES
    layouts = new_buffer(k, 256, give_up)
    owners[1].value = layouts.owner
    dtypes = Words(k.stack(MOST_DTYPES * WORD_BYTES))
    known = k.variable(0)  # How many dtypes are listed.
    number = k.variable(0)  # The place of this array's among them.
    groups = k.variable(0)
    last = k.variable(0)  # Where the latest group lies in the layouts, or zero.

    def differs(dtype: Value) -> Value:
        outcome = k.variable(dtypes[number.value] != dtype)
        with k.when(outcome.value):
            equal = c_call_int(k, "PyObject_RichCompareBool", dtypes[number.value], dtype, _PY_EQ)
            outcome.value = equal != 1
        return outcome.value

    for index in k.range(0, count):
        k.prefetch(items[k.minimum(index + 16, count - 1)])  # A million do not fit the cache.
        array = fields(items[index], give_up)
        addresses.words[1 + index] = array.data
        with k.when(known.value == MOST_DTYPES):
            give_up()
        # The array's own dtype ends the search, in the place that it takes if it is new.
        dtypes[known.value] = array.dtype
        number.value = 0
        for _ in k.while_(lambda: differs(array.dtype)):  # noqa: B023
            number.value += 1
        known.value = k.maximum(known.value, number.value + 1)

        # Write it as a new group, and take that back if it only repeats the last.
        size = size_of(GroupRecord) + 2 * array.rank * WORD_BYTES
        new = _Group(layouts.grow(size, give_up).address)
        new.repeat, new.dtype, new.itemsize, new.rank = 1, number.value, array.itemsize, array.rank
        old = _Group(layouts.words.address + k.maximum(last.value, WORD_BYTES))
        same = k.variable((last.value != 0) & (old.dtype == new.dtype) & (old.rank == array.rank))
        for axis in k.range(0, array.rank):
            size_here, stride = array.dims[axis], array.strides[axis] * array.stride_unit
            new.dims[axis], new.dims[array.rank + axis] = size_here, stride
            same.value &= (old.dims[axis] == size_here) & (old.dims[array.rank + axis] == stride)
        with k.either(same.value) as (repeats, is_new):
            with repeats:
                old.repeat += 1
                layouts.words[0] -= size
            with is_new:
                last.value, groups.value = layouts.words[0] - size, groups.value + 1

    distinct = c_call(k, "PyTuple_New", known.value)
    with k.when(distinct == 0):
        give_up()
    for index in k.range(0, known.value):
        c_call(k, "Py_IncRef", dtypes[index])
        c_call(k, "PyTuple_SetItem", distinct, index, dtypes[index])
    group_count = c_call(k, "PyLong_FromSsize_t", groups.value)
    return_tuple(k, "NNNN", addresses.owner, layouts.owner, distinct, group_count)


class _Group(Record):
    dims: Words

    def __init__(self, address: Value) -> None:
        super().__init__(GroupRecord, address)
        vars(self)["dims"] = Words(address + size_of(GroupRecord))

    def stride(self, axis: Value) -> Value:
        return self.dims[self.rank + axis]


def _groups(k: Function, table: Value) -> Iterator[_Group]:
    words = words_of(table)
    cursor, end = k.variable(words.after(1).address), words.address + words[0]
    for _ in k.while_(lambda: cursor.value < end):
        group = _Group(cursor.value)
        yield group
        cursor.value += size_of(GroupRecord) + 2 * group.rank * WORD_BYTES


def summarise(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """summarise(layouts): a table that is a `SummaryRecord`."""
    table = Words(arguments)[0]
    first = _Group(words_of(table).after(1).address)
    owner = new_buffer(k, size_of(SummaryRecord) + 3 * first.rank * WORD_BYTES, k.leave).owner
    summary = Record(SummaryRecord, words_of(owner).address)
    axes = Words(summary.address + size_of(SummaryRecord))
    summary.operands = summary.groups = summary.items = 0
    summary.are_dense, summary.rank = 1, first.rank
    for axis in k.range(0, first.rank):
        axes[3 * axis], axes[3 * axis + 1], axes[3 * axis + 2] = first.dims[axis], 0, 0
    for group in _groups(k, table):
        summary.rank = k.select(group.rank == summary.rank, summary.rank, -1)
        items, is_dense = k.variable(1), k.variable(group.rank >= 0)
        for step in k.range(0, group.rank):
            axis = group.rank - 1 - step
            size = group.dims[axis]
            place = axes.after(3 * axis)  # The axis' least, greatest and total size.
            is_dense.value &= (size == 1) | (group.stride(axis) == items.value * group.itemsize)
            items.value *= size
            with k.when(summary.rank >= 0):
                place[0], place[1] = k.minimum(place[0], size), k.maximum(place[1], size)
                place[2] = _add_up(k, place[2], size, group.repeat)
        summary.are_dense = k.select(is_dense.value | (items.value == 0), summary.are_dense, 0)
        summary.items = _add_up(k, summary.items, items.value, group.repeat)
        summary.operands += group.repeat
        summary.groups += 1
    k.leave(owner)


def _add_up(k: Function, total: Value, size: Value, repeat: Value) -> Value:
    """A sum of broadcast sizes stops at one that no result can have, and does not wrap around."""
    exact = total.convert("zext", WIDE) + size.convert("zext", WIDE) * repeat.convert("zext", WIDE)
    return k.minimum(exact, LIMIT).convert("trunc", WORD)


def append_starts(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """append_starts(code, layouts, axis): after the moves, where each operand's rows start.

    A row is what lies from `axis` inwards. One more entry ends the last.
    """
    code, table, axis = (Words(arguments)[i] for i in range(3))
    buffer = Buffer(code)
    first_axis = from_int(k, axis)
    total = k.variable(0)
    size = buffer.words[0]
    buffer.grow(WORD_BYTES, k.leave)[0] = 0
    for group in _groups(k, table):
        row = k.variable(group.itemsize)
        ends = buffer.grow(group.repeat * WORD_BYTES, k.leave)
        for inner in k.range(first_axis, group.rank):
            row.value *= group.dims[inner]
        for member in k.range(0, group.repeat):
            ends[member] = total.value = total.value + row.value
    buffer.words[0] = size  # The table is no move, so the program must not count it.
    return_none(k)


def overlap(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """overlap(addresses, layouts, addresses, layouts): whether any bounds of the two sets meet."""

    def bounds(addresses: Value, table: Value) -> Iterator[tuple[Value, Value]]:
        cursor = k.variable(words_of(addresses).address)
        for group in _groups(k, table):
            low, high = k.variable(0), k.variable(group.itemsize)
            for axis in k.range(0, group.rank):
                travel = k.maximum(group.dims[axis] - 1, 0) * group.stride(axis)
                low.value += k.minimum(travel, 0)
                high.value += k.maximum(travel, 0)
            for _ in k.range(0, group.repeat):
                cursor.value += WORD_BYTES
                yield k.load(cursor.value) + low.value, k.load(cursor.value) + high.value

    given = Words(arguments)
    for low, high in bounds(given[0], given[1]):
        for start, end in bounds(given[2], given[3]):
            with k.when((low < end) & (start < high)):
                return_int(k, 1)
    return_int(k, 0)
