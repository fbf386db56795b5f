"""Casts of whole vectors."""

from functools import reduce
from operator import or_

from llvmlite.ir import DoubleType, FloatType, HalfType

from restride.engines.native.conversions import PACKED, Conversion, Scalar
from restride.engines.native.ir import BYTE, INT, Function, Value, integer, vector

FLOATS = {2: HalfType(), 4: FloatType(), 8: DoubleType()}


def load_converted(k: Function, address: Value, count: int, conversion: Conversion) -> Value:
    """Load `count` scalars, and return the bits of their conversions."""
    old, new = conversion
    bits = _in_byte_order(k.load(address, vector(integer(old.size), count)), old)
    if PACKED in conversion:
        return _pack(bits, old) if new == PACKED else _unpack(bits, new.size)
    if old[:2] != new[:2]:
        bits = _cast(k, bits, old, new)
    return _in_byte_order(bits, new)


def _in_byte_order(bits: Value, scalar: Scalar) -> Value:
    if not scalar.swapped:
        return bits
    size = bits.lanes * scalar.size
    reverse = (byte ^ (scalar.size - 1) for byte in range(size))
    return bits.view(vector(BYTE, size)).pick(reverse).view(bits.type)


def _pack(words: Value, loose: Scalar) -> Value:
    if loose.kind == "bool":
        flags = words.view(vector(BYTE, words.lanes * 8)) != 0
        return flags.view(vector(BYTE, words.lanes))
    width = 8 // loose.size
    fields = (words >> i * (8 - width) & (1 << width) - 1 << i * width for i in range(loose.size))
    return reduce(or_, fields).convert("trunc", BYTE)


def _unpack(packed: Value, count: int) -> Value:
    words, width = packed.convert("zext", integer(count)), 8 // count
    return reduce(or_, (words << i * (8 - width) & (1 << width) - 1 << 8 * i for i in range(count)))


def _cast(k: Function, bits: Value, old: Scalar, new: Scalar) -> Value:
    if old.kind == "bool":
        bits = (bits != 0).convert("zext", BYTE)
    if new.kind in ("int", "uint"):
        widen = "sext" if old.kind == "int" else "zext"
        return bits.convert(widen if new.size > old.size else "trunc", integer(new.size))

    number = _as_float(bits, old, max(4, new.size))
    if new.kind == "bfloat":
        return _round_to_bfloat16(k, number.view(vector(INT, bits.lanes)))
    return number.convert("fptrunc", FLOATS[new.size]).view(vector(integer(new.size), bits.lanes))


def _as_float(bits: Value, old: Scalar, size: int) -> Value:
    if old.kind not in ("float", "bfloat"):
        return bits.convert("sitofp" if old.kind == "int" else "uitofp", FLOATS[size])
    if old.kind == "bfloat":
        number = (bits.convert("zext", INT) << 16).view(vector(FLOATS[4], bits.lanes))
    else:
        number = bits.view(vector(FLOATS[old.size], bits.lanes))
    return number.convert("fpext" if old.size < size else "fptrunc", FLOATS[size])


def _round_to_bfloat16(k: Function, bits: Value) -> Value:
    # In integers, because x86's own instruction flushes subnormals to zero.
    high = bits >> 16
    nearest_even = (bits + 0x7FFF + (high & 1)) >> 16
    is_nan = (bits & 0x7FFFFFFF) > 0x7F800000
    return k.select(is_nan, high | 0x40, nearest_even).convert("trunc", integer(2))
