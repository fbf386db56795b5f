"""Read the indices of a `take`, which another thread might change at any moment."""

from restride.native.codegen.ir import WORD, Function, Record, Value, Words, integer, vector
from restride.native.codegen.python import array_fields, from_int, return_int, return_none, words_of
from restride.native.records import BindingsRecord

LANES = 8


class Indices:
    """Those of one move."""

    def __init__(self, k: Function, move: Record, bindings: Value) -> None:
        self._k, self._values = k, Words(Record(BindingsRecord, bindings).indices)
        self._length, self._stride = move.indexed_length, move.indexed_stride

    def offset(self, position: Value) -> Value:
        """Of the slice that an index picks."""
        return self._within(self._values[position], self._length, self._stride)

    def list_offsets(self, first: Value, step: Value, count: Value, table: Words) -> None:
        k, lanes = self._k, vector(WORD, LANES)
        whole = k.select(step == 1, count & -LANES, 0)
        lengths, strides = k.splat(self._length, LANES), k.splat(self._stride, LANES)
        for number in k.range(0, whole, LANES):
            indices = k.load(self._values.after(first + number).address, lanes)
            k.store(self._within(indices, lengths, strides), table.after(number).address)
        for number in k.range(whole, count):
            table[number] = self.offset(first + number * step)

    def _within(self, index: Value, length: Value, stride: Value) -> Value:
        """An offset that lies within the operand, whatever the index."""
        index += index.signed_shift(63) & length
        return self._k.select(index.below(length), index, 0) * stride


def checked_indices(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """checked_indices(addresses, count, length): the first address, or 0 if an index is no good."""
    table, count, length = (Words(arguments)[i] for i in range(3))
    indices = Words(words_of(table)[1])
    count, length = from_int(k, count), from_int(k, length)
    lanes = vector(WORD, LANES)
    whole = count & -LANES
    wrong = k.variable(k.constant(0, lanes))

    def misses(index: Value, size: Value) -> Value:
        """Its sign bit is set unless `-size <= index < size`."""
        return (index + size) | (size - 1 - index)

    for position in k.range(0, whole, LANES):
        wrong.value |= misses(
            k.load(indices.after(position).address, lanes), k.splat(length, LANES)
        )
    for position in k.range(whole, count):
        wrong.value |= k.splat(misses(indices[position], length), LANES)
    signs = (wrong.value < 0).view(integer(1))
    return_int(k, k.select(signs == 0, indices.address, 0))


def total_count(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """total_count(counts): their sum, or -1 if one is negative or it might overflow."""
    counts = array_fields(Words(arguments)[0])
    total, bits = k.variable(0), k.variable(0)
    values, length = Words(counts.data), counts.dims[0]
    for position in k.range(0, length):
        total.value += values[position]
        bits.value |= values[position]
    return_int(k, k.select((bits.value | length).below(1 << 30), total.value, -1))


def list_repeats(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """list_repeats(counts, indices). Whole vectors spare it a branch for each short count."""
    counts, indices = (array_fields(Words(arguments)[i]) for i in range(2))
    values, listed = Words(counts.data), Words(indices.data)
    place = k.variable(0)
    total = indices.dims[0] - LANES
    for position in k.range(0, counts.dims[0]):
        count, copies = values[position], k.splat(position, LANES)
        end = k.select(count.below(total - place.value), place.value + count, total)
        k.store(copies, listed.after(place.value).address)
        for start in k.range(place.value + LANES, end, LANES):
            k.store(copies, listed.after(start).address)
        place.value = end
    return_none(k)
