"""Templates: traces as machine words, joined into a tree that branches where their guards do."""

from array import array
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

from restride.moves.symbols import GUARDS, Instruction, Opcode, Symbol, Trace, simplest
from restride.native.codegen.ir import WORD_BYTES
from restride.native.records import InstructionRecord
from restride.native.runtime.replay import REGISTER_BYTES, REGISTERS
from restride.threads import NO_FORK

_FIELDS = InstructionRecord._fields
_HALF = 1 << 63


class _Branch(NamedTuple):
    instructions: list[Instruction]
    words: "array[int]"
    alternatives: dict[int, "_Branch"]
    """For each guard that has failed, what was traced then. It starts by testing the same again."""


class Templates:
    """All that have been traced of one decision.

    Attributes:
        entry: The address of the first instruction, or zero.
    """

    def __init__(self) -> None:
        self.entry = 0
        self._root = _Branch([], array("q"), {})
        self._kept: list[object] = []

    def add(self, trace: Trace, words: Sequence[Any], extras: Sequence[Any], leaf: object) -> int:
        """Make replaying the trace give these words, extras and leaf. Returns the bytes taken.

        Zero means that the trace is too long. Pinning its inputs would shorten it.
        """
        every = [simplest(word) for word in (*words, *extras)]
        varying = {place: trace.register(x) for place, x in enumerate(every) if type(x) is Symbol}
        constants = array("q", [0 if type(x) is Symbol else x for x in every])
        if trace.registers > REGISTERS:
            return 0
        stores = [
            Instruction(Opcode.STORE, place * WORD_BYTES, register, 0, 0)
            for place, register in varying.items()
        ]
        instructions = [
            *trace.instructions,
            Instruction(Opcode.APPEND, _address(constants), 0, 0, len(every) * WORD_BYTES),
            *stores,
            Instruction(Opcode.FINISH, id(leaf), 0, 0, len(extras)),
        ]
        with NO_FORK:
            self._kept += constants, leaf
            added = self._attach(instructions)
        # Python's own copy of an instruction takes twice as much as the machine's.
        return (3 * added * len(_FIELDS) + len(every)) * WORD_BYTES

    def _attach(self, instructions: list[Instruction]) -> int:
        branch, place, shared = self._root, 0, 0
        while place < len(branch.instructions):
            held = branch.instructions[place]
            if held == instructions[shared]:
                place, shared = place + 1, shared + 1
            elif held.opcode is Opcode.APPEND:
                return 0  # Another thread has traced the same path.
            elif held.opcode not in GUARDS:
                raise AssertionError("two traces differ other than at a guard")
            elif place in branch.alternatives:
                branch, place = branch.alternatives[place], 0
            else:
                break
        rest = instructions[shared:]
        new = _Branch(rest, array("q", chain.from_iterable(map(_record, rest))), {})
        # Other threads may be replaying, so the new words are complete before one leads to them.
        if self.entry:
            branch.alternatives[place] = new
            branch.words[place * len(_FIELDS) + _FIELDS.index("target")] = _address(new.words)
        else:
            self._root = new
            self.entry = _address(new.words)
        return len(rest)


def _address(words: "array[int]") -> int:
    return words.buffer_info()[0]


def _record(instruction: Instruction) -> tuple[int, ...]:
    opcode, target, left, right, constant = instruction
    if opcode <= Opcode.LOAD:  # Only these have a register as their target.
        target *= REGISTER_BYTES
    low = (constant + _HALF) % (2 * _HALF) - _HALF  # The low 64 bits, as a signed word.
    return opcode, target, left * REGISTER_BYTES, right * REGISTER_BYTES, low, constant >> 64
