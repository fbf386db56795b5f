"""Integers that record what is done with them, so that a decision can be replayed on other sizes.

Planners are ordinary Python. Given `Symbol`s in place of sizes and strides, they leave a `Trace`:
the arithmetic behind every word that they wrote, and a guard for every comparison that steered
them. Whatever operands pass those guards would have taken the same path, so the trace is right for
them too. Any other use of a symbol, as an index or a key, pins it to its present value.
"""

from bisect import bisect_right
from collections.abc import Callable
from enum import IntEnum
from operator import add, and_, floordiv, mod, mul, rshift, sub
from typing import Any, NamedTuple, cast

LIMIT = 1 << 62
"""Sizes and strides of real memory stay within this, and so does what is made of them alone."""
SIZE_CLASSES = (*range(17), 24, 32, 48, 64, 96, 128)

Opcode = IntEnum(
    "Opcode",
    "ADD SUBTRACT MULTIPLY DIVIDE REMAINDER SHIFT MASK MINIMUM MAXIMUM LOAD "
    "LESS NOT_LESS EQUAL UNEQUAL APPEND STORE FINISH",
    start=0,
)
GUARDS = Opcode.LESS, Opcode.NOT_LESS, Opcode.EQUAL, Opcode.UNEQUAL
"""Each pair is a test and then its opposite."""
_FUNCTIONS: dict[Opcode, Callable[[int, int], int]] = {
    Opcode.ADD: add,
    Opcode.SUBTRACT: sub,
    Opcode.MULTIPLY: mul,
    Opcode.DIVIDE: floordiv,
    Opcode.REMAINDER: mod,
    Opcode.SHIFT: rshift,
    Opcode.MASK: and_,
    Opcode.MINIMUM: min,
    Opcode.MAXIMUM: max,
}


class Instruction(NamedTuple):
    """It takes register `left`, and register `right` plus `constant`. Register 0 holds zero."""

    opcode: Opcode
    target: int
    left: int
    right: int
    constant: int


class Trace:
    def __init__(self, pins: bool = False) -> None:
        self._pins = pins
        self.instructions: list[Instruction] = []
        self.registers = 1
        self._known: dict[tuple[Any, ...], Any] = {}

    def input(self, table: int, place: int, value: int, low: int = -LIMIT) -> Any:
        """The word at `place` in one of the tables that the trace will be replayed on."""
        symbol = Symbol(self, value, low, LIMIT, (Opcode.LOAD, table, place))
        return int(symbol) if self._pins else symbol

    def emit(self, opcode: Opcode, left: Any, right: Any, target: int | None = None) -> int:
        """Arithmetic is written down only once a guard or a result needs it."""
        if type(left) is Symbol:
            left = self.register(left)
        elif left and opcode is not Opcode.LOAD:
            left = self.emit(Opcode.ADD, 0, left)
        operands = (left, self.register(right), 0) if type(right) is Symbol else (left, 0, right)
        if target is None:
            target, self.registers = self.registers, self.registers + 1
        self.instructions.append(Instruction(opcode, target, *operands))
        return target

    def register(self, symbol: "Symbol") -> int:
        symbol.register = symbol.register or self.emit(*symbol.origin)
        return symbol.register

    def compute(self, opcode: Opcode, left: Any, right: Any) -> Any:
        left, a, a_low, a_high = _parts(left)
        right, b, b_low, b_high = _parts(right)
        function = _FUNCTIONS[opcode]
        if opcode in (Opcode.REMAINDER, Opcode.MASK) and (a_low, b_low) != (a_high, b_high):
            low, high = 0, b_high - (opcode is Opcode.REMAINDER)
        else:
            corners = [function(x, y) for x in (a_low, a_high) for y in (b_low, b_high)]
            low, high = min(corners), max(corners)
        if low == high:
            return low
        key = opcode, _name(left), _name(right)
        if key not in self._known:
            value = function(a, b)
            if max(-a_low, a_high, -b_low, b_high, abs(value)) <= LIMIT:
                low, high = max(low, -LIMIT), min(high, LIMIT)
            self._known[key] = Symbol(self, value, low, high, (opcode, left, right))
        return self._known[key]

    def less(self, left: Any, right: Any) -> bool:
        left, a, a_low, a_high = _parts(left)
        right, b, b_low, b_high = _parts(right)
        if a_high < b_low or a_low >= b_high or left is right:
            return bool(a < b)
        if type(left) is not Symbol:
            return not self.less(right, left + 1)
        if type(right) is not Symbol:
            left.low, left.high = (a_low, b - 1) if a < b else (b, a_high)
        return self._guard(a < b, Opcode.LESS, left, right)

    def equal(self, left: "Symbol", right: Any) -> bool:
        _, a, a_low, a_high = _parts(left)
        right, b, b_low, b_high = _parts(right)
        if a_high < b_low or a_low > b_high or left is right or a_low == a_high == b_low == b_high:
            return bool(a == b)
        outcome = self._guard(a == b, Opcode.EQUAL, left, right)
        if type(right) is not Symbol:
            if outcome:
                left.low = left.high = b
            else:
                left.low, left.high = a_low + (a_low == b), a_high - (a_high == b)
        return outcome

    def _guard(self, outcome: bool, opcode: Opcode, left: Any, right: Any) -> bool:
        key = opcode, _name(left), _name(right)
        if key not in self._known:
            self._known[key] = left, right  # This keeps them alive, so their ids are not reused.
            self.emit(opcode if outcome else Opcode(opcode + 1), left, right, target=0)
        return outcome


def _parts(number: Any) -> tuple[Any, int, int, int]:
    """The number, as a plain integer if it can have only one value; that value; and its bounds."""
    if type(number) is not Symbol:
        return number, number, number, number
    simplified = number if number.low < number.high else number.value
    return simplified, number.value, number.low, number.high


def simplest(number: Any) -> Any:
    return _parts(number)[0]


def _name(number: Any) -> Any:
    """A key for the number. Hashing a symbol itself would pin it."""
    return (id(number),) if type(number) is Symbol else number


def _comparison(test: Callable[["Symbol", Any], bool]) -> Any:
    return lambda self, other: (
        test(self, other) if isinstance(other, int | Symbol) else NotImplemented
    )


class Symbol:
    """An integer that has `value` in the traced call. The guards so far keep it within bounds."""

    __slots__ = "high", "low", "origin", "register", "trace", "value"

    def __init__(self, trace: Trace, value: int, low: int, high: int, origin: Any) -> None:
        self.trace, self.value, self.low, self.high = trace, value, low, high
        self.origin, self.register = origin, 0

    def __add__(self, other: Any) -> Any:
        return self if _is(other, 0) else self.trace.compute(Opcode.ADD, self, other)

    def __sub__(self, other: Any) -> Any:
        if other is self:
            return 0
        return self if _is(other, 0) else self.trace.compute(Opcode.SUBTRACT, self, other)

    def __mul__(self, other: Any) -> Any:
        return self if _is(other, 1) else self.trace.compute(Opcode.MULTIPLY, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: int) -> Any:
        return self.trace.compute(Opcode.SUBTRACT, other, self)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __floordiv__(self, other: Any) -> Any:
        return self if _is(other, 1) else self._divided(Opcode.DIVIDE, self, other)

    def __mod__(self, other: Any) -> Any:
        return self._divided(Opcode.REMAINDER, self, other)

    def __rfloordiv__(self, other: int) -> Any:
        return self._divided(Opcode.DIVIDE, other, self)

    def __rmod__(self, other: int) -> Any:
        return self._divided(Opcode.REMAINDER, other, self)

    def _divided(self, opcode: Opcode, left: Any, right: Any) -> Any:
        left, _, left_low, left_high = _parts(left)
        right, _, _, right_high = _parts(right)
        if type(right) is int and right > 0 and right.bit_count() == 1:
            if opcode is Opcode.DIVIDE:
                return self.trace.compute(Opcode.SHIFT, left, right.bit_length() - 1)
            return self.trace.compute(Opcode.MASK, left, right - 1)
        if right > 0 and max(-left_low, left_high, right_high) <= LIMIT:
            return self.trace.compute(opcode, left, right)
        return _FUNCTIONS[opcode](int(left), int(right))

    __lt__ = _comparison(lambda self, other: self.trace.less(self, other))
    __gt__ = _comparison(lambda self, other: self.trace.less(other, self))
    __le__ = _comparison(lambda self, other: not self.trace.less(other, self))
    __ge__ = _comparison(lambda self, other: not self.trace.less(self, other))
    __eq__ = _comparison(lambda self, other: self.trace.equal(self, other))

    def __bool__(self) -> bool:
        return not self.trace.equal(self, 0)

    def __index__(self) -> int:
        self.trace.equal(self, self.value)
        return self.value

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __repr__(self) -> str:
        return repr(self.value)


def _is(number: Any, value: int) -> bool:
    return _parts(number)[2:] == (value, value)


def smaller(first: int, second: int) -> int:
    """`min`, without the guard that would make two kinds of move out of one."""
    return _extreme(Opcode.MINIMUM, first, second)


def larger(first: int, second: int) -> int:
    return _extreme(Opcode.MAXIMUM, first, second)


def _extreme(opcode: Opcode, first: Any, second: Any) -> int:
    if type(first) is not Symbol:
        if type(second) is not Symbol:
            return _FUNCTIONS[opcode](first, second)
        first, second = second, first
    _, _, low, high = _parts(second)
    if first.high <= low or first.low >= high:
        return cast(int, first if (first.high <= low) == (opcode is Opcode.MINIMUM) else second)
    return cast(int, first.trace.compute(opcode, first, second))


def if_less(left: int, right: int, then: int, otherwise: int) -> int:
    """`then if left < right else otherwise`, likewise without a guard. Both are computed."""
    is_less = smaller(larger(right - left, 0), 1)
    chosen = otherwise + (then - otherwise) * is_less
    # This changes nothing, but lets a trace know the bounds.
    return smaller(larger(chosen, smaller(then, otherwise)), larger(then, otherwise))


def size_class(size: int) -> int:
    """A plain integer, equal to a short size and a little below a long one."""
    return SIZE_CLASSES[bisect_right(SIZE_CLASSES, size) - 1]
