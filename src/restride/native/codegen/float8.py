"""Between the bits of 8-bit floats and of float32, in integers, so that no float mode matters."""

from typing import Literal, NamedTuple

from llvmlite.ir import FloatType

from restride.native.codegen.ir import BYTE, INT, Function, Value

_FRACTION, _BIAS = 23, 127
_INFINITY, _NAN = 0x7F800000, 0x7FC00000


class Float8(NamedTuple):
    fraction: int
    bias: int
    specials: Literal["ieee", "fn", "fnuz"]
    """With "fn" the largest code is NaN, and with "fnuz" that of -0 is. Neither has infinities."""
    saturates: bool = False
    """Whether what is too large becomes the largest number."""

    @property
    def overflow(self) -> int:
        """The code after that of the largest number."""
        return {"ieee": 0x80 - (1 << self.fraction), "fn": 0x7F, "fnuz": 0x80}[self.specials]


FORMATS = {
    "float8_e3m4": Float8(4, 3, "ieee"),
    "float8_e4m3": Float8(3, 7, "ieee"),
    "float8_e4m3b11fnuz": Float8(3, 11, "fnuz"),
    "float8_e4m3fn": Float8(3, 7, "fn"),
    "float8_e4m3fnuz": Float8(3, 8, "fnuz"),
    "float8_e5m2": Float8(2, 15, "ieee"),
    "float8_e5m2fnuz": Float8(2, 16, "fnuz"),
}


def widen(k: Function, codes: Value, form: Float8) -> Value:
    codes = codes.convert("zext", INT)
    magnitude = codes & 0x7F
    normal = (magnitude << (_FRACTION - form.fraction)) + ((_BIAS - form.bias) << _FRACTION)
    # A subnormal counts least steps, so convert that count and lower its exponent.
    count = magnitude.convert("sitofp", FloatType()).view(magnitude.type)
    lowering = (form.bias + form.fraction - 1) << _FRACTION
    subnormal = k.select(magnitude == 0, 0, count - lowering)
    bits = k.select(magnitude < (1 << form.fraction), subnormal, normal)
    if form.specials == "fnuz":
        bits = k.select(codes == 0x80, _NAN, bits)
    else:
        bits = k.select(magnitude >= form.overflow, _NAN, bits)
    if form.specials == "ieee":
        bits = k.select(magnitude == form.overflow, _INFINITY, bits)
    return bits | ((codes & 0x80) << 24)


def narrow(k: Function, bits: Value, form: Float8) -> Value:
    """Round to the nearest, and ties to even."""
    magnitude = bits & 0x7FFFFFFF
    sign = (bits >> 24) & 0x80
    # A subnormal keeps the least exponent, and drops one more bit for each that it lacks.
    least_exponent = _BIAS - form.bias + 1
    exponent = k.minimum(magnitude >> _FRACTION, least_exponent)
    rebased = magnitude - ((exponent - 1) << _FRACTION)
    dropped = k.minimum(-exponent + (least_exponent + _FRACTION - form.fraction), 31)
    under_half = k.constant(0x7FFFFFFF, magnitude.type) >> (-dropped + 32)
    code = (rebased + under_half + ((rebased >> dropped) & 1)) >> dropped
    code = k.minimum(code, form.overflow - form.saturates)
    code = k.select(magnitude > _INFINITY, form.overflow | _quiet_bit(form), code)
    if form.specials == "fnuz":
        sign = k.select(code == 0, 0, sign)
    return (code | sign).convert("trunc", BYTE)


def _quiet_bit(form: Float8) -> int:
    return 1 << (form.fraction - 1) if form.specials == "ieee" else 0
