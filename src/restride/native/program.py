"""Programs: the moves of one pass, as words that are ready to run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from restride.moves.moves import Move
from restride.moves.symbols import larger, smaller
from restride.native import tuning
from restride.native.arrangement import Arrangement, Part
from restride.native.choice import conversion_of, parts_for
from restride.native.codegen.conversions import COPY, conversion_between
from restride.native.codegen.ir import WORD_BYTES, size_of
from restride.native.codegen.targets import Target
from restride.native.encode import encode
from restride.native.kernels.pieces import padded_rows, side_by_side
from restride.native.kernels.shuffle import shuffle_together
from restride.native.kernels.stitches import sharing_rows, stitched
from restride.native.layouts import table_of
from restride.native.records import ProgramRecord
from restride.native.schedule import Schedule, schedule

__all__ = ["conversion_between", "padded_rows", "sharing_rows", "shuffle_together", "side_by_side"]

_MOST_EXPLAINED = 8


class Program(NamedTuple):
    words: list[int]
    """All but the first, which counts the bytes."""
    schedules: Sequence[Schedule] = ()

    @property
    def code(self) -> bytearray:
        """It is valid only while `memory` lives."""
        return table_of(self.words)

    @property
    def memory(self) -> list[object]:
        every = [each for first in self.schedules for each in (first, *first.steps)]
        return [each.arrangement.memory for each in every]

    def explain(self) -> list[str]:
        lines = [line for each in self.schedules[:_MOST_EXPLAINED] for line in _explained(each)]
        if len(self.schedules) > _MOST_EXPLAINED:
            lines.append(f"  and {len(self.schedules) - _MOST_EXPLAINED} more moves")
        return lines


def header(
    nbytes: int, share_lines: bool = False, in_turn: bool = False, context: int = 0
) -> list[int]:
    """A program's first words. It leaves room for `context` words between them and the moves."""
    most = larger(1, nbytes // tuning.PARTITION)
    # Moves that share lines of memory must take turns in pieces that the cache can hold.
    fewest = most if share_lines else smaller(most, nbytes // tuning.LONGEST_PARTITION + 1)
    record = ProgramRecord(
        size=0,
        moves=size_of(ProgramRecord) + context * WORD_BYTES,
        nbytes=nbytes,
        in_turn=int(in_turn),
        fewest_partitions=fewest,
        most_partitions=most,
        round_partitions=fewest // (nbytes // tuning.ROUND + 1),
    )
    return list(record[1:])


def program_for(moves: Sequence[Move], sources: int, target: Target) -> Program:
    groups = sharing_rows(moves) if sources == 1 and len(moves) > 1 else [[move] for move in moves]
    parts = [part for group in groups for part in _row_parts(group, target)]
    return _whole(parts, sources, target)


def joint_program(
    arranged: Arrangement, nbytes: int, sources: int, target: Target, first: Move | None = None
) -> Program:
    """With the cast, if any, of the `first` of the moves that were joined."""
    conversion = conversion_of(first.operation, target) if first else COPY
    return _whole([Part(arranged, conversion, nbytes)], sources, target)


def _whole(parts: Sequence[Part], sources: int, target: Target) -> Program:
    nbytes = sum([part.nbytes for part in parts])
    interleave = sum([not part.arrangement.contiguous for part in parts]) > 1
    words, schedules = _encoded(parts, nbytes, interleave, sources, target)
    return Program(header(nbytes, interleave or sources < len(parts)) + words, schedules)


def part_of_program(
    moves: Sequence[Move], nbytes: int, interleave: bool, sources: int, target: Target
) -> Program:
    """Some of the moves of a program that writes `nbytes` in all, without a header."""
    parts = [part for move in moves for part in parts_for(move, target)]
    return _encoded(parts, nbytes, interleave, sources, target)


def row_program(moves: Sequence[Move], nbytes: int, target: Target) -> Program:
    """The same for a group from `sharing_rows`, of a call with one operand."""
    return _encoded(_row_parts(moves, target), nbytes, interleave=False, sources=1, target=target)


def _row_parts(moves: Sequence[Move], target: Target) -> list[Part]:
    # A shuffle serves one width and shift alone, so it comes first only for the shortest rows.
    together = len(moves) > 1 and (
        shuffle_together(moves, target, tuning.STITCH_FROM)
        or stitched(moves)
        or shuffle_together(moves, target)
    )
    if together:
        conversion = conversion_of(moves[0].operation, target)
        return [Part(together, conversion, sum([move.nbytes for move in moves]))]
    return [part for move in moves for part in parts_for(move, target)]


def _encoded(
    parts: Sequence[Part], nbytes: int, interleave: bool, sources: int, target: Target
) -> Program:
    smallest, shares = tuning.PARTITION, tuning.FEWEST_BLOCKS
    if interleave:
        smallest, shares = tuning.INTERLEAVED_BLOCK, larger(1, nbytes // tuning.PARTITION)
    schedules = [schedule(part, nbytes, larger(smallest, part.nbytes // shares)) for part in parts]
    words = [word for each in schedules for word in encode(each, sources, target)]
    return Program(words, schedules)


def _explained(scheduled: Schedule) -> Iterator[str]:
    arranged, along, across = scheduled.arrangement, scheduled.along, scheduled.across
    blocks, steps = scheduled.block_count, scheduled.steps
    if steps:
        yield f"  {blocks} cells, each taken through the cache in {len(steps)} steps:"
        yield from (f"  {line}" for step in steps for line in _explained(step))
        return
    sides = {"outer": scheduled.outer, "across": across.loops, "along": along.loops}
    loops = [f"{name} {' '.join(map(str, some[::-1]))}" for name, some in sides.items() if some]
    choices = ", ".join(f"{name}={value}" for name, value in arranged.choices.items())
    kernel = arranged.kernel.generate.__name__ + (f"({choices})" if choices else "")
    cast = "" if scheduled.conversion in (None, COPY) else f", casting {scheduled.conversion}"
    yield f"  loops (extent, source stride, destination stride): {'; '.join(loops)}"
    yield f"  kernel: {kernel}{cast}, {'streaming' if scheduled.streaming else 'cached'} stores"
    size = f"{across.block} rows by {along.block} items of {arranged.item} bytes"
    yield f"  blocks: {blocks}, of {size}"
