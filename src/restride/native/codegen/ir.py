"""A thin layer over llvmlite's builder, so that generators read like ordinary Python.

Addresses are plain 64-bit integers. A `for` over `Function.range` emits one loop; a `for` over
Python's own `range` unrolls.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any

from llvmlite import ir

from restride.moves.moves import LINE
from restride.native.codegen.targets import Target

Type = Any
VOID, POINTER = ir.VoidType(), ir.PointerType()
BYTE, INT, WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
WORD_BYTES = 8


def integer(size: int) -> Type:
    return ir.IntType(8 * size)


def vector(element: Type, count: int) -> Type:
    return ir.VectorType(element, count)


@lru_cache(maxsize=64)
def _shuffle_mask(indices: tuple[int, ...]) -> Any:
    return ir.Constant(vector(INT, len(indices)), indices)


def _operator(method: str, *leading: str) -> Callable[["Value", "Value | float"], "Value"]:
    def apply(self: "Value", other: "Value | float") -> "Value":
        emit = getattr(self.function.builder, method)
        return Value(self.function, emit(*leading, self.raw, self.function.raw(other, self.type)))

    return apply


class Value:
    """A scalar or vector of the generated code. Integers are signed, except under `>>`."""

    __slots__ = ("function", "raw")

    def __init__(self, function: "Function", raw: Any) -> None:
        self.function, self.raw = function, raw

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("mul")
    __sub__ = _operator("sub")
    __floordiv__ = _operator("udiv")
    __mod__ = _operator("urem")
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")
    __lt__ = _operator("icmp_signed", "<")
    __le__ = _operator("icmp_signed", "<=")
    __gt__ = _operator("icmp_signed", ">")
    __ge__ = _operator("icmp_signed", ">=")
    __eq__ = _operator("icmp_signed", "==")  # type: ignore[assignment]
    __ne__ = _operator("icmp_signed", "!=")  # type: ignore[assignment]

    signed_shift = _operator("ashr")
    signed_quotient = _operator("sdiv")
    below = _operator("icmp_unsigned", "<")

    plus, times = _operator("fadd"), _operator("fmul")
    """Of floats, as are the comparisons below, which are false for a NaN."""
    exceeds, is_comparable = _operator("fcmp_ordered", ">"), _operator("fcmp_ordered", "ord")

    def __neg__(self) -> "Value":
        return Value(self.function, self.function.builder.neg(self.raw))

    def __invert__(self) -> "Value":
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a generated value is known only at run time; use Function.when")

    @property
    def type(self) -> Type:
        return self.raw.type

    @property
    def lanes(self) -> int:
        count: int = self.type.count
        return count

    def convert(self, instruction: str, element: Type) -> "Value":
        """Apply one of LLVM's conversions to a scalar, or to each lane."""
        target = vector(element, self.lanes) if isinstance(self.type, ir.VectorType) else element
        return Value(self.function, getattr(self.function.builder, instruction)(self.raw, target))

    def view(self, target: Type) -> "Value":
        return Value(self.function, self.function.builder.bitcast(self.raw, target))

    def pick(self, indices: Iterable[int], then: "Value | None" = None) -> "Value":
        """The lanes at `indices` of this vector followed by `then`."""
        mask = _shuffle_mask(tuple(indices))
        second = self if then is None else then
        picked = self.function.builder.shuffle_vector(self.raw, second.raw, mask)
        return Value(self.function, picked)


Number = Value | int


class Variable:
    """A mutable value. LLVM keeps it in a register."""

    def __init__(self, function: "Function", initial: Number) -> None:
        self._function = function
        self._type = function.raw(initial).type
        self._slot = function.prologue.alloca(self._type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._function, self._function.builder.load(self._slot, typ=self._type))

    @value.setter
    def value(self, new: Number) -> None:
        self._function.builder.store(self._function.raw(new, self._type), self._slot)


class Words:
    """An array of 64-bit words in memory."""

    def __init__(self, address: Value) -> None:
        self.address = address

    def after(self, count: Number) -> "Words":
        return Words(self.address + count * WORD_BYTES)

    def __getitem__(self, index: Number) -> Value:
        return self.address.function.load(self.after(index).address)

    def __setitem__(self, index: Number, value: Number) -> None:
        self.address.function.store(value, self.after(index).address)


class Record:
    """Words in memory, named by the fields of the `NamedTuple` that Python fills them from."""

    address: Value
    _names: Sequence[str]

    def __init__(self, layout: Any, address: Value) -> None:
        vars(self).update(address=address, _names=layout._fields)

    def address_of(self, name: str) -> Value:
        return self.address + self._names.index(name) * WORD_BYTES

    def __getattr__(self, name: str) -> Value:
        return self.address.function.load(self.address_of(name))

    def __setattr__(self, name: str, value: Number) -> None:
        self.address.function.store(value, self.address_of(name))


def swap(first: Variable, second: Variable) -> None:
    first.value, second.value = second.value, first.value


def size_of(layout: Any) -> int:
    return len(layout._fields) * WORD_BYTES


class Function:
    """One function under construction. It takes words and returns one, zero unless told."""

    def __init__(self, name: str, argument_count: int, target: Target) -> None:
        self.target = target
        self.optimises = True
        self.module = ir.Module(name)
        signature = ir.FunctionType(WORD, [WORD] * argument_count)
        self._function = ir.Function(self.module, signature, name)
        self._function.attributes.add("nounwind")
        self.arguments = [Value(self, argument) for argument in self._function.args]
        self.prologue = ir.IRBuilder(self._function.append_basic_block())
        self._body = self._function.append_basic_block()
        self.builder = ir.IRBuilder(self._body)

    def finish(self) -> str:
        self.prologue.branch(self._body)
        if not self.builder.block.is_terminated:
            self.leave()
        return str(self.module)

    def compile_quickly(self) -> None:
        """For code that runs too briefly to repay optimising."""
        self.optimises = False
        self._function.attributes.add("noinline")
        self._function.attributes.add("optnone")

    # Values

    def raw(self, value: Value | float, kind: Type = WORD) -> Any:
        if isinstance(value, Value):
            return value.raw
        if isinstance(kind, ir.VectorType):
            return ir.Constant(kind, [value] * kind.count)
        return ir.Constant(kind, value)

    def constant(self, value: float, kind: Type = WORD) -> Value:
        return Value(self, self.raw(value, kind))

    def constants(self, lanes: Sequence[int], kind: Type) -> Value:
        return Value(self, ir.Constant(kind, lanes))

    def variable(self, initial: Number) -> Variable:
        return Variable(self, initial)

    def select(self, condition: Value, if_true: Number, if_false: Number) -> Value:
        kind = next((v.type for v in (if_true, if_false) if isinstance(v, Value)), WORD)
        choices = self.raw(if_true, kind), self.raw(if_false, kind)
        return Value(self, self.builder.select(condition.raw, *choices))

    def minimum(self, first: Value, second: Number) -> Value:
        return self.select(first < second, first, second)

    def maximum(self, first: Value, second: Number) -> Value:
        return self.select(first > second, first, second)

    def splat(self, value: Value, lanes: int) -> Value:
        return value.view(vector(value.type, 1)).pick([0] * lanes)

    def concatenate(self, parts: Sequence[Value]) -> Value:
        """Join a power-of-two number of like vectors."""
        if len(parts) == 1:
            return parts[0]
        half = len(parts) // 2
        low, high = self.concatenate(parts[:half]), self.concatenate(parts[half:])
        return low.pick(range(2 * low.lanes), high)

    # Memory

    def stack(self, size: int) -> Value:
        """The address of `size` bytes on the stack, aligned to a cache line."""
        slot = self.prologue.alloca(ir.ArrayType(BYTE, size))
        slot.align = LINE
        return Value(self, self.prologue.ptrtoint(slot, WORD))

    def pointer(self, address: Number) -> Value:
        return Value(self, self.builder.inttoptr(self.raw(address), POINTER))

    def load(self, address: Number, kind: Type = WORD) -> Value:
        return Value(self, self.builder.load(self.pointer(address).raw, typ=kind, align=1))

    def store(self, value: Number, address: Value) -> None:
        self.builder.store(self.raw(value), self.pointer(address).raw, align=1)

    def stream(self, line: Value, address: Value) -> None:
        """Store an aligned cache line without reading it into the cache."""
        words = line.view(vector(WORD, LINE // WORD_BYTES))
        store = self.builder.store(words.raw, self.pointer(address).raw, align=LINE)
        store.set_metadata("nontemporal", self.module.add_metadata([ir.Constant(INT, 1)]))

    def prefetch(self, address: Value, *, write: bool = False) -> None:
        """Start loading a line into the second-level cache. It never faults."""
        locality, is_data = 2, 1
        hints = (self.constant(hint, INT) for hint in (int(write), locality, is_data))
        self.call("llvm.prefetch.p0", self.pointer(address), *hints, returns=VOID)

    def load_shared(self, address: Value) -> Value:
        pointer = self.pointer(address).raw
        return Value(self, self.builder.load_atomic(pointer, "seq_cst", WORD_BYTES, typ=WORD))

    def atomic(self, operation: str, address: Value, operand: Number) -> Value:
        """Apply "add" or "xchg" to a shared word, and return what it held."""
        pointer = self.pointer(address).raw
        held = self.builder.atomic_rmw(operation, pointer, self.raw(operand), "seq_cst")
        return Value(self, held)

    def replace_if(self, address: Value, expected: Number, new: Number) -> Value:
        """Compare and swap a shared word, and return whether it was swapped."""
        values = self.raw(expected), self.raw(new)
        outcome = self.builder.cmpxchg(self.pointer(address).raw, *values, "seq_cst")
        return Value(self, self.builder.extract_value(outcome, 1))

    # Control

    def float_mode(self) -> Value:
        """The thread's settings for rounding and subnormals."""
        if not self.target.is_x86:
            return self.call("llvm.aarch64.get.fpcr")
        slot = self.stack(WORD_BYTES)
        self.call("llvm.x86.sse.stmxcsr", self.pointer(slot), returns=VOID)
        return self.load(slot, INT).convert("zext", WORD)

    def set_float_mode(self, mode: Value) -> None:
        if not self.target.is_x86:
            self.call("llvm.aarch64.set.fpcr", mode, returns=VOID)
            return
        slot = self.stack(WORD_BYTES)
        self.store(mode, slot)
        self.call("llvm.x86.sse.ldmxcsr", self.pointer(slot), returns=VOID)

    def pause(self) -> None:
        """Ease off in a loop that waits for another thread."""
        if self.target.is_x86:
            self.call("llvm.x86.sse2.pause", returns=VOID)
        else:
            # A barrier, since `yield` takes no time on most ARM cores.
            self.call("llvm.aarch64.isb", self.constant(15, INT), returns=VOID)

    def when(self, condition: Value) -> AbstractContextManager[None]:
        context: AbstractContextManager[None] = self.builder.if_then(condition.raw)
        return context

    def either(self, condition: Value) -> Any:
        """A context that gives two more: the one for true and the one for false."""
        return self.builder.if_else(condition.raw)

    def switch(self, value: Value, count: int) -> Iterator[int]:
        """Emit a case for each number below `count`, which are all that `value` can be."""
        cases = [self._function.append_basic_block() for _ in range(count)]
        after = self._function.append_basic_block()
        choice = self.builder.switch(value.raw, cases[0])
        for number, case in enumerate(cases):
            choice.add_case(number, case)
            self.builder.position_at_end(case)
            yield number
            if not self.builder.block.is_terminated:
                self.builder.branch(after)
        self.builder.position_at_end(after)

    def while_(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, after = (self._function.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().raw, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    def range(self, start: Number, stop: Number, step: Number = 1) -> Iterator[Value]:
        index = self.variable(start)
        for _ in self.while_(lambda: index.value < stop):
            current = index.value
            yield current
            index.value = current + step

    def unrolled(self, count: Value, times: int) -> Iterator[Value]:
        """`range(0, count)`, with `times` copies of the body in its main loop."""
        whole = count & -times
        for first in self.range(0, whole, times):
            yield from (first + number for number in range(times))
        if times > 1:
            yield from self.range(whole, count)

    def cover(self, length: Value, piece: Number) -> Iterator[Value]:
        """The starts of pieces that cover `length`. The last steps back to end in bounds."""
        last = length - piece
        for start in self.range(0, length, piece):
            yield self.minimum(start, last)

    def call(self, callee: str | Number, *arguments: Number, returns: Type = WORD) -> Value:
        """Call an LLVM intrinsic by name, or a function by address."""
        values = [self.raw(argument) for argument in arguments]
        signature = ir.FunctionType(returns, [value.type for value in values])
        if isinstance(callee, str):
            target = self.module.globals.get(callee) or ir.Function(self.module, signature, callee)
        else:
            target = self.builder.inttoptr(self.raw(callee), signature.as_pointer())
        return Value(self, self.builder.call(target, values))

    def leave(self, result: Number = 0) -> None:
        self.builder.ret(self.raw(result))
