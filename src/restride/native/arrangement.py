"""Kernels, and a move as one of them sees it: its loops sorted into along, across and outer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from restride.moves.moves import LINE, OPERAND, Loop, Move, is_table, iterations
from restride.moves.symbols import larger
from restride.native import tuning
from restride.native.codegen.compiler import Generator
from restride.native.codegen.conversions import COPY, Conversion
from restride.native.codegen.targets import Target


class Kernel(NamedTuple):
    generate: Generator
    offers: Callable[["Nest"], Iterable["Arrangement"]] = lambda _: ()
    """The ways in which it can do a move, each with its cost. Some serve only whole joins."""
    leaves_rows: bool = False
    """Whether rows are contiguous in the source, so that a drain can do without the kernel."""
    transposes: bool = False
    """Whether it works in tiles, which cannot straddle segments but can stream whole lines."""
    starts_slowly: bool = False
    """Whether it needs longer turns to repay setting out."""


class Strand(NamedTuple):
    """Evenly spaced items, at a distance from the move's source."""

    offset: int
    step: int


class Picks(NamedTuple):
    """How a move reads the call's indices."""

    first: int
    """The place of its first among them."""
    length: int
    stride: int
    """These two describe the axis that they pick from."""
    loops: Sequence[Loop]
    """Over indices, from block to block."""
    by_block: bool
    """Otherwise the kernel reads an index for each item along, `details` apart."""


class Arrangement(NamedTuple):
    """Loops are listed innermost first."""

    kernel: Kernel
    choices: dict[str, Any]
    """The keywords that the kernel is specialised for."""
    source: int
    destination: int
    item: int
    """Source bytes in one step along."""
    along: Sequence[Loop]
    across: Sequence[Loop]
    outer: Sequence[Loop] = ()
    strands: Sequence[Strand] = ()
    """Empty where the kernel reads a table of offsets along."""
    least_along: int = 1
    least_across: int = 1
    contiguous: bool = True
    """Whether items along are adjacent in the destination."""
    skews: bool = False
    """Whether tiles may go diagonally, to avoid conflicts in the cache."""
    details: int = 0
    """One word whose meaning is up to the kernel."""
    memory: object = None
    """Whatever the addresses above point into, to keep it alive."""
    cost: int = 0
    """Zero where no other kernel need be asked."""
    steps: Sequence["Part"] = ()
    """What a chain does to each of its cells."""
    picks: Picks | None = None
    words: Sequence[int] = ()
    """More details, which lie where the steps of a chain would."""

    @property
    def span(self) -> int:
        """The bytes of the destination that it writes in order and without a gap."""
        span = iterations(self.along) * self.along[0].destination
        for loop in self.across or self.outer:
            if span >= tuning.LONG_ROW or loop.destination != span:
                break
            span *= loop.extent
        return span


class Part(NamedTuple):
    """One arranged move of a program."""

    arrangement: Arrangement
    conversion: Conversion
    nbytes: int
    rereads: bool = False
    """Whether it reads items several times, and so leaves more of the cache to its result."""


class Nest:
    """A move's loops, innermost first, over items of `item` bytes that become `new_item`."""

    def __init__(
        self,
        move: Move,
        loops: list[Loop],
        items: tuple[int, int],
        conversion: Conversion,
        target: Target,
    ) -> None:
        self.move = move
        self.loops = loops
        self.conversion = conversion
        self.target = target
        self.item, self.new_item = items
        self.inner, *self.others = loops
        self.casts = conversion != COPY
        self.span = self.new_item * iterations(self.gapless())
        """The bytes that the inner loops write without a gap."""

    def gapless(self) -> Iterator[Loop]:
        step = self.new_item
        for loop in self.loops:
            if loop.destination != step:
                return
            yield loop
            step *= loop.extent

    @cached_property
    def has_rows(self) -> bool:
        """Whether the inner loop is contiguous on both sides."""
        return self.inner.strides == (self.item, self.new_item)

    @cached_property
    def widened(self) -> "Nest":
        """The same move, in which such a row is one wide item."""
        if not self.has_rows:
            return self
        items = self.inner.extent * self.item, self.inner.extent * self.new_item
        return Nest(self.move, self.others, items, self.conversion, self.target)

    @cached_property
    def crossed(self) -> tuple[int, int, list[Loop], list[Loop], list[Loop]]:
        """A span of the destination crossed with one of the source: addresses, sides and the rest.

        Both grow a loop at a time, and a loop that both want goes to the shorter.
        """
        source, destination = self.move.source, self.move.destination
        along = [self.inner]
        across: list[Loop] = []
        rest = list(self.others)
        along_bytes = self.inner.extent * self.new_item
        across_bytes = min([abs(loop.source) for loop in rest if loop.source], default=OPERAND)
        if is_table(across_bytes) or across_bytes >= max(abs(self.inner.source), 2 * LINE):
            across_bytes = -1  # It matches no stride, so no loop goes across.
        while True:
            for_along = rest and rest[0].destination == along_bytes < tuning.LONG_SIDE
            is_long = across and across_bytes >= tuning.LONG_SIDE
            places = [
                n for n, loop in enumerate(rest) if not is_long and abs(loop.source) == across_bytes
            ]
            if for_along and (not places or (across and along_bytes <= 2 * across_bytes)):
                along.append(rest.pop(0))
                along_bytes *= along[-1].extent
            elif places:
                extent, source_step, step = rest.pop(places[0])
                if source_step < 0:
                    source += (extent - 1) * source_step
                    destination += (extent - 1) * step
                    source_step, step = -source_step, -step
                across.append(Loop(extent, source_step, step))
                across_bytes *= extent
            else:
                return source, destination, along, across, rest

    def row_cost(self, along: Sequence[Loop]) -> int:
        return cost_of(tuning.ROW_COST, iterations(along) * self.item)


def cost_of(instructions: int, nbytes: int) -> int:
    """Costs are integers, so that a trace can compute them and need guard only the choice."""
    return larger(1, instructions * tuning.COST_BYTES // nbytes)


def in_rows(
    kernel: Kernel, choices: dict[str, Any], move: Move, item: int, inner: Loop, others: list[Loop]
) -> Arrangement:
    """`inner` runs along, and all other loops across."""
    # Rows that share lines of the source go in one block, unless that cuts the destination small.
    row_bytes = inner.extent * inner.destination
    if len(others) > 1 and (row_bytes >= tuning.SHORT_ROW or others[0].destination != row_bytes):
        others = sorted(others, key=lambda loop: not shares_lines(loop))
    return Arrangement(
        kernel,
        choices,
        move.source,
        move.destination,
        item,
        along=[inner],
        across=others,
        strands=[Strand(0, inner.source)],
    )


def rows_and_span(move: Move) -> tuple[tuple[Loop, ...], tuple[Loop, ...]]:
    """The outer loops, and the inner ones that leave no gap in the destination."""
    step, cut = move.operation.destination.itemsize, len(move.loops)
    while cut and move.loops[cut - 1].destination == step:
        cut -= 1
        step *= move.loops[cut].extent
    return move.loops[:cut], move.loops[cut:]


def shared_copy(moves: Sequence[Move]) -> Move | None:
    """The first that is no fill, if one kernel and one drain can serve them all."""
    copies = [move for move in moves if move.operation.kind != "fill"]
    if not copies or any([move.operation != copies[0].operation for move in copies]):
        return None
    kind, dtype = copies[0].operation.kind, copies[0].operation.source
    # The drain casts whole rows, so it would cast a fill too.
    is_cast = kind == "cast" and len(copies) == len(moves) and dtype.kind != "c"
    return copies[0] if kind == "copy" or is_cast else None


def shares_lines(loop: Loop) -> bool:
    return -LINE < loop.source < LINE and loop.source != 0


def floor_power(number: int, most: int) -> int:
    """The largest power of two within both, as a plain integer."""
    while most > number:
        most //= 2
    return most
