"""Programs: the moves of one pass, ready to run on any operands that lie the same way."""

import itertools
from array import array
from collections.abc import Sequence
from functools import cache
from typing import Any

from restride.engines.moves import OPERAND, Move
from restride.engines.native.arrangement import Part
from restride.engines.native.compiler import compiled
from restride.engines.native.conversions import COPY
from restride.engines.native.encode import encode
from restride.engines.native.explanation import explained
from restride.engines.native.records import ProgramRecord
from restride.engines.native.runtime import entry, pool
from restride.engines.native.runtime.objects import builtin
from restride.engines.native.runtime.walk import scratch_bytes
from restride.engines.native.schedule import schedule
from restride.engines.native.strategies.bits import Packing, packed_parts
from restride.engines.native.strategies.joins import arrange_together, pieces
from restride.engines.native.strategies.parts import parts_for
from restride.engines.native.targets import Target, target_for
from restride.engines.passes import Host, Pass
from restride.settings import Isa
from restride.shapes import partition

THREAD_FROM = 192 << 10
"""Each thread needs this many bytes to repay its waking."""
POOL_FROM = 256 << 20
"""Counting CPUs and compiling the pool outlast a smaller move, so a first one goes alone."""
PARTITION = 96 << 10
FEWEST_BLOCKS = 4
LONGEST_PARTITION = 16 << 20
ROUND = 512 << 20
"""About the most bytes that are moved between two checks for Ctrl-C."""


_calls = itertools.count()
"""Numbers the calls that could use threads, without a lock."""


@cache
def _own_launcher() -> int:
    return compiled(pool.launch)


class Program(Pass):
    """`code` points into memory that this object holds, so it is valid only while this lives."""

    def __init__(
        self, parts: Sequence[Part], source_count: int, destination_count: int, target: Target
    ) -> None:
        self.nbytes = sum([part.nbytes for part in parts])
        self.most_threads = max(1, self.nbytes // THREAD_FROM)
        wanted = max(1, self.nbytes // PARTITION)
        # Moves that share lines of memory must take turns in pieces that the cache can hold.
        interleaved = sum([not part.arrangement.contiguous for part in parts]) > 1
        share_lines = interleaved or source_count < len(parts)
        smallest, shares = (256, wanted) if interleaved else (PARTITION, FEWEST_BLOCKS)
        self.schedules = [
            schedule(arranged, conversion, self.nbytes, max(smallest, size // shares))
            for arranged, conversion, size in parts
        ]
        blocks = max([scheduled.block_count for scheduled in self.schedules], default=1)
        self.partitions = len(partition((blocks,), wanted, even=True)) if wanted > 1 else 1
        fewest = self.partitions if share_lines else self.nbytes // LONGEST_PARTITION + 1

        moves = [encode(scheduled, source_count, target) for scheduled in self.schedules]
        header = ProgramRecord(
            move_count=len(moves),
            operand_count=1 + source_count + destination_count,
            scratch_bytes=max([scratch_bytes(record) for record, _ in moves], default=0),
            fewest_partitions=fewest,
            most_partitions=self.partitions,
            round_partitions=fewest // (self.nbytes // ROUND + 1),
        )
        words = array("q", header)
        for _, move_words in moves:
            words.fromlist(move_words)
        self.code = words.tobytes()
        self._run = builtin(entry.run)

    def run(self, sources: tuple[Any, ...], destinations: tuple[Any, ...], host: Host) -> None:
        if self.most_threads == 1 or (self.nbytes < POOL_FROM and next(_calls) == 0):
            self._run(self.code, sources, destinations, 1, 0)
        else:
            threads = min(self.most_threads, host.threads())
            self._run(self.code, sources, destinations, threads, host.launcher() or _own_launcher())

    def explain(self, host: Host) -> list[str]:
        lines = [f"native engine, {self.nbytes:,} bytes written"]
        for scheduled in self.schedules[:8]:
            lines += explained(scheduled)
        if len(self.schedules) > 8:
            lines.append(f"  and {len(self.schedules) - 8} more moves")
        threads = min(self.most_threads, host.threads())
        return [*lines, f"  partitions: up to {self.partitions}; threads: {threads}"]


def program_for(
    moves: Sequence[Move],
    source_count: int,
    destination_count: int,
    isa: Isa,
    packing: tuple[int, int] | None = None,
) -> Program | None:
    """None where the kernels lack one of the casts, or a move would cut through packed bytes.

    `packing` holds the fields of a `Packing`.
    """
    target = target_for(isa)
    if packing is None and (together := arrange_together(moves, target)):
        parts = [Part(together, COPY, sum([move.nbytes for move in moves]))]
        return Program(parts, source_count, destination_count, target)
    parts = []
    for move in moves:
        some = packed_parts(move, Packing(*packing), target) if packing else parts_for(move, target)
        if some is None:
            return None
        parts += some
    return Program(parts, source_count, destination_count, target)


def ragged_program(count: int, rows: int, row_bytes: int, isa: Isa) -> Program:
    """Joins `count` dense matrices. A table of where each starts follows them as a source."""
    arranged = pieces(count, rows, row_bytes, starts=count * OPERAND)
    return Program([Part(arranged, COPY, rows * row_bytes)], count + 1, 1, target_for(isa))
