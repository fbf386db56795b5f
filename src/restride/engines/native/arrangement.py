"""A move as one kernel sees it: its loops sorted into along, across and outer."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from restride.engines.moves import LINE, OPERAND, Loop, Move
from restride.engines.native.conversions import Conversion

LANE = 16
"""Interleaving within this many bytes is one cheap instruction on every target."""
SHORT_ROW = 2048


class Stream(NamedTuple):
    """Evenly spaced items, at a distance from the move's source."""

    offset: int
    step: int


class Arrangement(NamedTuple):
    """Loops are listed innermost first."""

    kernel: str
    """Where it is "runs", each row is contiguous in the source, and a drain can read it there."""
    choices: dict[str, Any]
    source: int
    destination: int
    item: int
    """Source bytes in one step along."""
    along: Sequence[Loop]
    across: Sequence[Loop]
    outer: Sequence[Loop] = ()
    streams: Sequence[Stream] = ()
    """Empty where the kernel reads a table of offsets along."""
    least_along: int = 1
    least_across: int = 1
    contiguous: bool = True
    """Whether items along are adjacent in the destination."""
    details: int = 0
    memory: object = None
    """Whatever the addresses above point into, to keep it alive."""
    cost: float = 0
    """Roughly the instructions for each byte."""
    steps: Sequence["Part"] = ()
    """What a chain does to each of its cells."""


class Part(NamedTuple):
    """One arranged move of a program."""

    arrangement: Arrangement
    conversion: Conversion
    nbytes: int


def in_rows(
    kernel: str,
    choices: dict[str, Any],
    move: Move,
    item: int,
    inner: Loop,
    others: Sequence[Loop],
) -> Arrangement:
    """`inner` runs along, and all other loops across."""
    # Rows that share lines of the source go in one block, unless that cuts the destination small.
    row_bytes = inner.extent * inner.destination
    across = others
    if others and (row_bytes >= SHORT_ROW or others[0].destination != row_bytes):
        across = sorted(others, key=lambda loop: not shares_lines(loop))
    streams = [Stream(0, inner.source)]
    return Arrangement(
        kernel, choices, move.source, move.destination, item, [inner], across, streams=streams
    )


def gapless(loops: Sequence[Loop], item: int) -> Iterator[Loop]:
    """The inner loops, for as long as they fill the destination without gaps."""
    for loop in loops:
        if loop.destination != item:
            return
        yield loop
        item *= loop.extent


def shares_lines(loop: Loop) -> bool:
    return 0 < abs(loop.source) < LINE


def can_skew(item: int, along: int) -> bool:
    """Whether such tiles gain by going diagonally. Taller ones overflow a cache set anyway."""
    return item >= 4 and along * item == LINE


def is_narrow(item: int, along: int, across: int) -> bool:
    """Whether such a tile is one square wide, so that its squares can share vectors."""
    return across < along and across * item <= LANE


def is_table(stride: int) -> bool:
    """Whether the stride steps from operand to operand."""
    return abs(stride) > OPERAND // 2


def constant_at(address: int) -> int:
    """The source address for memory of our own. The operand before the first lies at zero."""
    return address - OPERAND


def floor_power(number: int) -> int:
    return 1 << number.bit_length() - 1
