"""The casts that kernels fuse: those whose every result we know for NumPy and for torch."""

from functools import lru_cache, reduce
from operator import or_
from typing import Literal, NamedTuple

import numpy as np
from llvmlite.ir import DoubleType, FloatType, HalfType

from restride.native.codegen import float8
from restride.native.codegen.ir import BYTE, INT, Function, Value, integer, vector
from restride.native.codegen.targets import Target
from restride.plans.operands import DType
from restride.plans.scaling import working_dtype


class Scalar(NamedTuple):
    kind: Literal["bool", "int", "uint", "float", "bfloat", "packed", "loose"] | float8.Float8
    """The elements of one packed byte, at a byte each, are one "loose" or "bool" scalar."""
    size: int
    swapped: bool = False

    @property
    def form(self) -> tuple[object, int]:
        """All but the byte order."""
        return self.kind, self.size


class Conversion(NamedTuple):
    source: Scalar
    destination: Scalar
    working: int = 0
    """The size of the floats in which it scales and offsets, if it does."""

    def __str__(self) -> str:
        return " to ".join(
            f"{'swapped ' * swapped}{kind if isinstance(kind, str) else 'float'}{8 * size}"
            for kind, size, swapped in (self.source, self.destination)
        )


COPY = Conversion(Scalar("uint", 1), Scalar("uint", 1))
PACKED = Scalar("packed", 1)
_INTEGERS = "bool", "int", "uint"
FLOATS = {2: HalfType(), 4: FloatType(), 8: DoubleType()}


@lru_cache(maxsize=256)
def conversion_between(
    source: DType, destination: DType, target: Target, saturates: bool = False, scales: bool = False
) -> Conversion | None:
    """The conversion of one real number, or None where the array's library must cast."""
    if source.kind == destination.kind == "c" and not scales:
        first, second = _part_of_complex(source), _part_of_complex(destination)
        return Conversion(first, second) if max(first.size, second.size) <= 8 else None
    old, new = _scalar(source), _scalar(destination)
    if old is None or new is None:
        return None
    working = working_dtype(source, destination).itemsize if scales else 0
    if scales:
        between = Scalar("float", working)
        rounds = new.kind in ("int", "uint")
        if not (_is_exact(old, between, target) and (rounds or _is_exact(between, new, target))):
            return None
    elif old.form != new.form and not _is_exact(old, new, target):
        return None
    if saturates and isinstance(new.kind, float8.Float8):
        new = new._replace(kind=new.kind._replace(saturates=True))
    return Conversion(old, new, working)


def _is_exact(old: Scalar, new: Scalar, target: Target) -> bool:
    if ("float", 2) in (old.form, new.form) and not target.converts_float16:
        return False
    from_float = old.kind not in _INTEGERS
    if new.kind in ("int", "uint"):
        return not from_float  # Out of range, the result depends on the instruction chosen.
    if new.size <= 2 and new.kind != "bool":
        return old.size <= (4 if from_float else 2)  # Libraries differ on rounding twice.
    return new.kind != "bool"


def _scalar(dtype: DType) -> Scalar | None:
    swapped = not dtype.isnative
    if dtype.name == "bfloat16":
        return None if swapped else Scalar("bfloat", 2)
    if dtype.name in float8.FORMATS:
        return Scalar(float8.FORMATS[dtype.name], 1)
    if dtype.name == "bool":
        return Scalar("bool", 1)
    for kind in "int", "uint", "float":
        if dtype.name == f"{kind}{8 * dtype.itemsize}" and dtype.itemsize <= 8:
            return Scalar(kind, dtype.itemsize, swapped)
    return None


def _part_of_complex(dtype: DType) -> Scalar:
    return Scalar("float", dtype.itemsize // 2, not dtype.isnative)


def load_converted(
    k: Function,
    address: Value,
    count: int,
    conversion: Conversion,
    factors: tuple[Value, Value] | None = None,
) -> Value:
    """Load `count` scalars, and return the bits of their conversions."""
    old, new, working = conversion
    bits = _in_byte_order(k.load(address, vector(integer(old.size), count)), old)
    if PACKED in conversion:
        return _pack(bits, old) if new == PACKED else _unpack(bits, new.size)
    if factors:
        between = Scalar("float", working)
        scale, offset = factors
        number = _cast(k, bits, old, between).view(scale.type).times(scale).plus(offset)
        if new.kind in ("int", "uint"):
            bits = _rounded(k, number, working, new)
        else:
            bits = _cast(k, number.view(vector(integer(working), count)), between, new)
    elif old.form != new.form:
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
    mask = (1 << width) - 1
    fields = ((words >> (i * (8 - width))) & (mask << (i * width)) for i in range(loose.size))
    return reduce(or_, fields).convert("trunc", BYTE)


def _unpack(packed: Value, count: int) -> Value:
    words = packed.convert("zext", integer(count))
    width = 8 // count
    mask = (1 << width) - 1
    fields = ((words << (i * (8 - width))) & (mask << (8 * i)) for i in range(count))
    return reduce(or_, fields)


def _cast(k: Function, bits: Value, old: Scalar, new: Scalar) -> Value:
    if old.kind == "bool":
        bits = (bits != 0).convert("zext", BYTE)
    if new.kind in ("int", "uint"):
        widen = "sext" if old.kind == "int" else "zext"
        return bits.convert(widen if new.size > old.size else "trunc", integer(new.size))

    if isinstance(old.kind, float8.Float8):
        bits, old = float8.widen(k, bits, old.kind), Scalar("float", 4)
    number = _as_float(bits, old, max(4, new.size))
    if isinstance(new.kind, float8.Float8):
        return float8.narrow(k, number.view(vector(INT, bits.lanes)), new.kind)
    if new.kind == "bfloat":
        return _round_to_bfloat16(k, number.view(vector(INT, bits.lanes)))
    return number.convert("fptrunc", FLOATS[new.size]).view(vector(integer(new.size), bits.lanes))


def _rounded(k: Function, number: Value, working: int, new: Scalar) -> Value:
    """To the nearest integer, or to the even one of two. It saturates, and a NaN gives 0."""
    limits = np.iinfo(f"{new.kind}{8 * new.size}")
    kind = number.type
    if new.size == working:
        lanes = number.lanes
        sign = "si" if new.kind == "int" else "ui"
        # Adding 2^52 drops the fraction, on every processor. Larger numbers have none.
        big = k.select(number.exceeds(0.0), k.constant(2.0**52, kind), k.constant(-(2.0**52), kind))
        nearest = number.plus(big).plus(big.times(-1.0))
        number = k.select(big.times(big).exceeds(number.times(number)), nearest, number)
        name = f"llvm.fpto{sign}.sat.v{lanes}i64.v{lanes}f64"
        return k.call(name, number, returns=vector(integer(8), lanes))
    low, high = k.constant(float(limits.min), kind), k.constant(float(limits.max), kind)
    if limits.min:
        number = k.select(number.is_comparable(number), number, k.constant(0.0, kind))
    number = k.select(number.exceeds(low), number, low)
    number = k.select(high.exceeds(number), number, high)
    # Beside a float this large, the number's rounded value is the low bits of the sum.
    shifted = number.plus(1.5 * 2.0 ** np.finfo(f"f{working}").nmant)
    return shifted.view(vector(integer(working), number.lanes)).convert("trunc", integer(new.size))


def _as_float(bits: Value, old: Scalar, size: int) -> Value:
    if old.kind in _INTEGERS:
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
