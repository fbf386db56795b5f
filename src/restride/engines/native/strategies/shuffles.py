"""Moves whose inner loops make a short cell that repeats."""

from collections.abc import Iterator, Sequence

from restride.engines.moves import LINE, Loop, Move
from restride.engines.native.arrangement import (
    Arrangement,
    Stream,
    gapless,
    in_rows,
    is_table,
)
from restride.engines.native.schedule import STREAM_FROM
from restride.engines.native.strategies.patterns import Cell, pattern_for
from restride.engines.native.targets import Target

MAX_CELL = 256
HELD_TERMS = 9
"""The indices of this many terms stay in registers, which is enough for three channels."""


def shuffles(
    move: Move, item: int, new_item: int, loops: list[Loop], target: Target
) -> Iterator[Arrangement]:
    """Try each inner loop as the one that repeats a cell made of the loops within it."""
    cell_bytes = item
    for depth, loop in enumerate(gapless(loops, new_item)):
        if cell_bytes > MAX_CELL:
            return
        if loop.extent * cell_bytes >= 16 and not is_table(loop.source):
            inside = [(extent, source) for extent, source, _ in reversed(loops[:depth])]
            origins = [(address, loop.source) for address in addresses(move.source, inside)]
            if way := shuffle(move, item, origins, loop, loops[depth + 1 :], target):
                yield way
        cell_bytes *= loop.extent


def shuffle(
    move: Move,
    unit: int,
    origins: list[tuple[int, int]],
    inner: Loop,
    others: Sequence[Loop],
    target: Target,
) -> Arrangement | None:
    """`origins` holds the source address and step of each unit of the cell."""
    streams: list[Stream] = []
    located = {}
    previous = 0
    for address, step in sorted(origins):
        if not streams or address - previous > LINE or step != streams[-1].step:
            streams.append(Stream(address - move.source, step))
        located[address, step] = len(streams) - 1, address - move.source - streams[-1].offset
        previous = address
    steps = tuple([stream.step for stream in streams])
    cell = Cell(unit, tuple(map(located.__getitem__, origins)), steps)
    for permute in target.permutes:
        if pattern := pattern_for(cell, permute, min(inner.extent, 2 * LINE)):
            # Setting out on a row costs as much as two periods. Far steps defeat prefetching.
            is_far = abs(inner.source) > 2 * max(LINE, unit * len(origins))
            overhead = 3 * pattern.period / inner.extent + is_far * (
                8 if move.nbytes >= STREAM_FROM else 1
            )
            # Measured against tiles: many terms cost more than their count, narrow vectors less.
            weight = (1.5 if pattern.terms <= 5 else 3) + overhead
            weight *= (permute.width / LINE) ** 0.25
            fits = pattern.vectors * pattern.terms <= HELD_TERMS and len(set(steps)) == 1
            together = pattern.vectors if fits else 1
            choices = {"permute": permute, "terms": pattern.terms, "together": together}
            return in_rows("shuffle", choices, move, unit * len(origins), inner, others)._replace(
                streams=streams,
                least_along=pattern.period,
                details=pattern.address,
                memory=pattern,
                cost=pattern.cost * weight,
            )
    return None


def addresses(start: int, loops: Sequence[tuple[int, int]]) -> list[int]:
    """Every address that these (extent, stride) pairs reach, the last varying fastest."""
    reached = [start]
    for extent, stride in loops:
        reached = [address + index * stride for address in reached for index in range(extent)]
    return reached
