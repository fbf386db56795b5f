"""Tables for the shuffle kernel: where each byte of a short repeating cell comes from."""

from functools import lru_cache
from math import gcd
from struct import pack
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restride.moves.moves import LINE
from restride.native.codegen.targets import Lookup

MOST_TERMS = 8
MOST_VECTORS = 32

Origin = tuple[int, int]
"""A strand's number, and a byte offset within the strand."""


class Cell(NamedTuple):
    """Units that are adjacent in the destination. The next cell's lie one step further on."""

    unit: int
    origins: tuple[Origin, ...]
    steps: tuple[int, ...]
    """For each strand."""
    constants: int = 0
    """How many strands, at the front, are constants. A whole line may be read from those."""


class RecipeRecord(NamedTuple):
    """Followed, for each vector, by its offset and then each term's origin and indices."""

    period: int
    vector_count: int
    constants: int


def term_bytes(lookup: Lookup) -> int:
    """An `Origin` takes two words, and the indices a vector."""
    return 16 + lookup.width


class Recipe(NamedTuple):
    """Vectors that cover `period` cells, each made from `terms` windows of the source."""

    lookup: Lookup
    period: int
    vectors: int
    terms: int
    shares_windows: bool
    """Whether all the vectors are made from the same ones, as when planes are interleaved."""
    cost: float
    """Loads and stores for each byte written."""
    table: NDArray[np.uint8]
    address: int


@lru_cache(maxsize=512)
def recipe_for(cell: Cell, lookup: Lookup, longest_period: int) -> Recipe | None:
    size, width = cell.unit * len(cell.origins), lookup.width
    if gcd(cell.unit, *cell.steps, *(offset for _, offset in cell.origins)) % lookup.lane:
        return None
    period = _first_period(size, width, longest_period)
    while period <= longest_period and width <= period * size <= MOST_VECTORS * width:
        spans = _strand_spans(cell, period)
        if all(high - low >= width for low, high in spans):
            return _tabulate(cell, lookup, period, spans)
        period *= 2
    return None


def _first_period(size: int, width: int, longest: int) -> int:
    """A period that whole vectors cover exactly or, if that is long, with little overlap."""
    exact = width // gcd(width, size)
    if exact <= longest and exact * size <= 8 * width:
        return exact
    return min(longest, -(-6 * width // size))


def _strand_spans(cell: Cell, period: int) -> list[tuple[int, int]]:
    """The bytes that a period reaches in each strand. Windows must stay within them."""
    spans = []
    for number, step in enumerate(cell.steps):
        offsets = [offset for strand, offset in cell.origins if strand == number]
        travel = LINE if number < cell.constants else (period - 1) * step
        spans.append((min(offsets) + min(travel, 0), max(offsets) + max(travel, 0) + cell.unit))
    return spans


def _tabulate(
    cell: Cell, lookup: Lookup, period: int, spans: list[tuple[int, int]]
) -> Recipe | None:
    width, lane = lookup.width, lookup.lane
    lanes = [
        (strand, offset + repeat * cell.steps[strand] + part)
        for repeat in range(period)
        for strand, offset in cell.origins
        for part in range(0, cell.unit, lane)
    ]
    size = len(lanes) * lane
    vectors = {}
    for place in [*range(0, size - width, width), size - width]:
        windows = _windows(lanes[place // lane : (place + width) // lane], lookup, spans)
        if len(windows) > MOST_TERMS:
            return None
        vectors[place] = windows

    terms = max(map(len, vectors.values()))
    index_format = "b" if lane == 1 else "i"
    table = [pack("3q", *RecipeRecord(period, len(vectors), cell.constants))]
    for place, windows in vectors.items():
        table.append(pack("q", place))
        # Reading a window twice is harmless, and gives every vector the same number of terms.
        for origin, indices in ([*windows.items()] * terms)[:terms]:
            table.append(pack(f"2q{len(indices)}{index_format}", *origin, *indices))
    cost = len(vectors) * (terms + 1) / size
    words = np.frombuffer(b"".join(table), np.uint8)
    shares = len(set(map(tuple, vectors.values()))) == 1
    return Recipe(lookup, period, len(vectors), terms, shares, cost, words, words.ctypes.data)


def _windows(
    lanes: list[Origin], lookup: Lookup, spans: list[tuple[int, int]]
) -> dict[Origin, list[int]]:
    """Cover the lanes' origins from the left. Each window gets the indices that pick from it."""
    windows: dict[Origin, list[int]] = {}
    current, start = -1, 0
    for (strand, offset), lane in sorted(zip(lanes, range(len(lanes)), strict=True)):
        if strand != current or offset >= start + lookup.width:
            current, start = strand, min(offset, spans[strand][1] - lookup.width)
            windows[current, start] = [-1] * len(lanes)
        windows[current, start][lane] = (offset - start) // lookup.lane
    return windows
