"""Replay templates: fill in a program's words from the sizes and strides of a call."""

from collections.abc import Callable

from restride.moves.symbols import GUARDS, Opcode
from restride.native.codegen.compiler import compiled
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
    Buffer,
    c_call,
    from_int,
    new_buffer,
    return_int,
    return_none,
    return_tuple,
    words_of,
)
from restride.native.records import InstructionRecord, ProgramRecord

REGISTERS, REGISTER_BYTES = 4096, 16
"""A register is wide enough for an address, which holds an operand's number above 64 bits."""
REGISTER = integer(REGISTER_BYTES)
MISSING, FAILED = 0, -1
"""No template fits the call, or there was no memory for its program."""
_FIRST_CAPACITY = 960
"""The bytes that a program has before its buffer must grow."""


def replay(k: Function, entry: Value, code: Value, tables: Value, registers: Value) -> None:
    """Append a template's words to `code`. Returns its last instruction, `MISSING` or `FAILED`.

    `tables` points to the addresses of the inputs, spaced like registers.
    """
    buffer = Buffer(code)
    place = k.variable(entry)
    appended = k.variable(0)
    k.store(k.constant(0, REGISTER), registers)
    for _ in k.while_(lambda: place.value != 0):
        step = Record(InstructionRecord, place.value)
        place.value += size_of(InstructionRecord)
        for opcode in map(Opcode, k.switch(step.opcode, len(Opcode))):
            if opcode is Opcode.FINISH:
                k.leave(step.address)
            elif opcode is Opcode.APPEND:
                appended.value = buffer.grow(step.constant, lambda: k.leave(FAILED)).address
                c_call(k, "memcpy", appended.value, step.target, step.constant)
            elif opcode is Opcode.STORE:
                k.store(k.load(registers + step.left), appended.value + step.target)
            elif opcode is Opcode.LOAD:
                word = Words(k.load(tables + step.left))[step.constant]
                k.store(word.convert("sext", REGISTER), registers + step.target)
            else:
                offsets = step.left, step.right
                left, right = (k.load(registers + offset, REGISTER) for offset in offsets)
                right += k.load(step.address_of("constant"), REGISTER)
                result = _result(k, opcode, left, right)
                if opcode not in GUARDS:
                    k.store(result, registers + step.target)
                else:
                    with k.when(~result):
                        place.value = step.target
    k.leave(MISSING)


def _result(k: Function, opcode: Opcode, left: Value, right: Value) -> Value:
    def quotient() -> Value:
        """Python's, of words. The divisor is positive."""
        dividend, divisor = left.convert("trunc", WORD), right.convert("trunc", WORD)
        truncated = dividend.signed_quotient(divisor)
        floored = k.select(truncated * divisor > dividend, truncated - 1, truncated)
        return floored.convert("sext", REGISTER)

    results: dict[Opcode, Callable[[], Value]] = {
        Opcode.ADD: lambda: left + right,
        Opcode.SUBTRACT: lambda: left - right,
        Opcode.MULTIPLY: lambda: left * right,
        Opcode.DIVIDE: quotient,
        Opcode.REMAINDER: lambda: left - quotient() * right,
        Opcode.SHIFT: lambda: left.signed_shift(right),
        Opcode.MASK: lambda: left & right,
        Opcode.MINIMUM: lambda: k.minimum(left, right),
        Opcode.MAXIMUM: lambda: k.maximum(left, right),
        Opcode.LESS: lambda: left < right,
        Opcode.NOT_LESS: lambda: left >= right,
        Opcode.EQUAL: lambda: left == right,
        Opcode.UNEQUAL: lambda: left != right,
    }
    return results[opcode]()


def _replayed(
    k: Function, entry: Value, code: Value, tables: list[Value], registers: Value
) -> Value:
    addresses = k.stack(len(tables) * REGISTER_BYTES)
    for number, table in enumerate(tables):
        k.store(table, addresses + number * REGISTER_BYTES)
    return k.call(compiled(replay), entry, code, addresses, registers)


def _registers(k: Function) -> Value:
    registers = c_call(k, "malloc", REGISTERS * REGISTER_BYTES)
    with k.when(registers == 0):
        k.leave(c_call(k, "PyErr_NoMemory"))
    return registers


def _extras(last: Record, code: Value) -> tuple[Words, Value]:
    """Take a template's extras off the end of the program."""
    words = words_of(code)
    words[0] -= last.constant * WORD_BYTES
    return Words(words.address + words[0]), last.constant


def bind(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """bind(entry, table, table, table): (leaf, code, nbytes, extras), or None if none fits."""
    k.compile_quickly()
    entry, *tables = (Words(arguments)[i] for i in range(4))
    code = new_buffer(k, _FIRST_CAPACITY, k.leave).owner
    registers = _registers(k)
    inputs = [words_of(table).address for table in tables]
    last = Record(InstructionRecord, _replayed(k, from_int(k, entry), code, inputs, registers))
    c_call(k, "free", registers)
    with k.when((last.address == MISSING) | (last.address == FAILED)):
        c_call(k, "Py_DecRef", code)
        with k.when(last.address == MISSING):
            return_none(k)
        k.leave()
    extras, count = _extras(last, code)
    numbers = c_call(k, "PyTuple_New", count)
    for index in k.range(0, k.select(numbers == 0, 0, count)):
        c_call(k, "PyTuple_SetItem", numbers, index, c_call(k, "PyLong_FromSsize_t", extras[index]))
    nbytes = c_call(k, "PyLong_FromSsize_t", Record(ProgramRecord, words_of(code).address).nbytes)
    return_tuple(k, "ONNN", last.target, code, nbytes, numbers)


def bind_groups(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """bind_groups(entry, code, layouts): append each group's moves. False stops at an unknown kind.

    The program's context starts with the place of the next group, and each group's extras replace
    its first words.
    """
    k.compile_quickly()
    given = Words(arguments)
    entry = from_int(k, given[0])
    code = given[1]
    layouts = words_of(given[2])
    registers = _registers(k)
    last = k.variable(1)  # Neither `MISSING` nor `FAILED`, so that the loop starts.

    def context() -> Words:
        return Words(words_of(code).address + size_of(ProgramRecord))

    for _ in k.while_(lambda: (last.value > 0) & (context()[0] * WORD_BYTES < layouts[0])):
        inputs = [layouts.after(context()[0]).address, words_of(code).address]
        last.value = _replayed(k, entry, code, inputs, registers)
        with k.when(last.value > 0):
            extras, count = _extras(Record(InstructionRecord, last.value), code)
            c_call(k, "memcpy", context().address, extras.address, count * WORD_BYTES)
    c_call(k, "free", registers)
    with k.when(last.value == FAILED):
        k.leave()
    return_int(k, k.select(last.value == MISSING, 0, 1))
