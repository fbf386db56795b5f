"""The tables that say how a call's operands lie, for Python's side of a call. They need no LLVM.

A table is a bytearray of 64-bit words, the first of which counts its bytes.
"""

from collections.abc import Sequence
from struct import pack, unpack_from
from typing import Any, NamedTuple

from restride.moves.moves import Memory, Strided
from restride.moves.symbols import LIMIT, Trace
from restride.native.records import ProgramRecord
from restride.plans.operands import DType

CONTEXT = len(ProgramRecord._fields)
"""The first word of a program's context: what each group's template needs to know of the whole."""


class GroupRecord(NamedTuple):
    """Operands in a row that lie alike. Their sizes follow, and then their strides in bytes."""

    repeat: int
    dtype: int
    """Its place among the call's distinct dtypes."""
    itemsize: int
    rank: int


class SummaryRecord(NamedTuple):
    """Of all groups. The least, greatest and total size follow for each axis in turn."""

    size: int
    operands: int
    groups: int
    items: int
    are_dense: int
    rank: int
    """Negative if the ranks differ."""


def items_of(summary: bytearray) -> int:
    """Of all the operands together."""
    items: int = memoryview(summary).cast("q")[SummaryRecord._fields.index("items")]
    return items


class Reader:
    """Reads a table's words in turn. With a trace, each is a symbol, from its table `number`.

    `origin` is the word at which the table will seem to start when the trace is replayed.
    """

    def __init__(
        self,
        table: Any,
        trace: Trace | None = None,
        number: int = 0,
        place: int = 1,
        origin: int = 0,
    ) -> None:
        self._table = table
        self._trace = trace
        self._number = number
        self._origin = origin
        self.place = place

    def _at(self, place: int, low: int) -> Any:
        (value,) = unpack_from("q", self._table, 8 * (self._origin + place))
        return self._trace.input(self._number, place, value, low) if self._trace else value

    def size(self) -> int:
        """The words after the first."""
        return int(self._at(0, 0)) // 8 - 1

    def word(self, low: int = -LIMIT) -> Any:
        self.place += 1
        return self._at(self.place - 1, low)

    def words(self, count: int, low: int = -LIMIT) -> tuple[Any, ...]:
        return tuple([self.word(low) for _ in range(count)])

    def group(self, dtypes: Sequence[DType]) -> Strided:
        repeat = self.word(low=1)
        number = self.word()
        self.word()  # The item size, which the dtype tells.
        rank = int(self.word())
        dtype = dtypes[number if len(dtypes) > 1 else 0]
        dims = self.words(rank, low=0)
        strides = self.words(rank)
        return Strided(dims, dtype, strides, repeat)

    def groups(self, dtypes: Sequence[DType]) -> Memory:
        last, groups = self.size(), []
        while self.place <= last:
            groups.append(self.group(dtypes))
        return tuple(groups)


def table_of(words: Sequence[int]) -> bytearray:
    return bytearray(pack(f"{1 + len(words)}q", 8 * (1 + len(words)), *words))


NO_TABLE = table_of([])


def layouts_table(memory: Memory, dtypes: Sequence[DType]) -> bytearray:
    words: list[int] = []
    for dims, dtype, strides, repeat in memory:
        record = GroupRecord(repeat, dtypes.index(dtype), dtype.itemsize, len(dims))
        words += *record, *dims, *strides
    return table_of(words)
