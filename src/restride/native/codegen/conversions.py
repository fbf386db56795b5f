"""The casts that kernels fuse: those whose every result we know for NumPy and for torch."""

from functools import lru_cache, reduce
from operator import or_
from typing import Literal, NamedTuple

from llvmlite.ir import DoubleType, FloatType, HalfType

from restride.native.codegen import float8
from restride.native.codegen.ir import BYTE, INT, Function, Value, integer, vector
from restride.native.codegen.targets import Target
from restride.plans.operands import DType


class Scalar(NamedTuple):
    kind: Literal["bool", "int", "uint", "float", "bfloat", "packed", "loose"] | float8.Float8
    """The elements of one packed byte, at a byte each, are one "loose" or "bool" scalar."""
    size: int
    swapped: bool = False


class Conversion(NamedTuple):
    source: Scalar
    destination: Scalar

    def __str__(self) -> str:
        return " to ".join(
            f"{'swapped ' * swapped}{kind if isinstance(kind, str) else 'float'}{8 * size}"
            for kind, size, swapped in self
        )


COPY = Conversion(Scalar("uint", 1), Scalar("uint", 1))
PACKED = Scalar("packed", 1)
_INTEGERS = "bool", "int", "uint"
FLOATS = {2: HalfType(), 4: FloatType(), 8: DoubleType()}


@lru_cache(maxsize=256)
def conversion_between(
    source: DType, destination: DType, target: Target, saturates: bool = False
) -> Conversion | None:
    """The conversion of one real number, or None where the array's library must cast."""
    if source.kind == destination.kind == "c":
        parts = [_part_of_complex(dtype) for dtype in (source, destination)]
        return Conversion(*parts) if max(part.size for part in parts) <= 8 else None
    old, new = _scalar(source), _scalar(destination)
    if old is None or new is None:
        return None
    only_swaps = old[:2] == new[:2]
    if not only_swaps and not _is_exact(old, new, target):
        return None
    if saturates and isinstance(new.kind, float8.Float8):
        new = new._replace(kind=new.kind._replace(saturates=True))
    return Conversion(old, new)


def _is_exact(old: Scalar, new: Scalar, target: Target) -> bool:
    if ("float", 2) in (old[:2], new[:2]) and not target.converts_float16:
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

    if isinstance(old.kind, float8.Float8):
        bits, old = float8.widen(k, bits, old.kind), Scalar("float", 4)
    number = _as_float(bits, old, max(4, new.size))
    if isinstance(new.kind, float8.Float8):
        return float8.narrow(k, number.view(vector(INT, bits.lanes)), new.kind)
    if new.kind == "bfloat":
        return _round_to_bfloat16(k, number.view(vector(INT, bits.lanes)))
    return number.convert("fptrunc", FLOATS[new.size]).view(vector(integer(new.size), bits.lanes))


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
