"""Read the indices of a `take`, which another thread might change at any moment."""

from restride.native.codegen.ir import WORD, Function, Record, Value, Words, integer, vector
from restride.native.codegen.python import from_int, return_int, words_of
from restride.native.records import BindingsRecord

_LANES = 8


class Indices:
    """Those of one move."""

    def __init__(self, k: Function, move: Record, bindings: Value) -> None:
        self._k, self._values = k, Words(Record(BindingsRecord, bindings).indices)
        self._length, self._stride = move.indexed_length, move.indexed_stride

    def offset(self, position: Value) -> Value:
        """Of the slice that an index picks. It lies within the operand, whatever the index."""
        index = self._values[position]
        index += index.signed_shift(63) & self._length
        return self._k.select(index.below(self._length), index, 0) * self._stride


def checked_indices(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """checked_indices(addresses, count, length): the first address, or 0 if an index is no good."""
    table, count, length = (Words(arguments)[i] for i in range(3))
    indices, count, length = Words(words_of(table)[1]), from_int(k, count), from_int(k, length)
    lanes = vector(WORD, _LANES)
    whole, wrong = count & -_LANES, k.variable(k.constant(0, lanes))

    def misses(index: Value, size: Value) -> Value:
        """Its sign bit is set unless `-size <= index < size`."""
        return (index + size) | (size - 1 - index)

    for position in k.range(0, whole, _LANES):
        wrong.value |= misses(
            k.load(indices.after(position).address, lanes), k.splat(length, _LANES)
        )
    for position in k.range(whole, count):
        wrong.value |= k.splat(misses(indices[position], length), _LANES)
    signs = (wrong.value < 0).view(integer(1))
    return_int(k, k.select(signs == 0, indices.address, 0))
