"""Cut an arranged move into blocks, strips and pieces, and order the blocks."""

from collections.abc import Sequence
from math import prod
from operator import attrgetter
from typing import NamedTuple

from restride.engines.moves import OPERAND, Loop
from restride.engines.native.arrange import LINE, Arrangement
from restride.engines.native.conversions import COPY, Conversion

STREAM_FROM = 12 << 20
"""Results of this size would not stay in the cache, so they are written around it."""
PREFETCH_FROM = 2 << 20

TILED_BLOCK = 64 << 10
"""This block and the next, which is being prefetched, share the second-level cache."""
TILED_ROW = 256
DIRECT_ROW = 128
DIRECT_FROM = 1024
WHOLE_ROW = 768
ALIASING = 512
LINEAR_BLOCK = 16 << 10
LINEAR_ROW = 4 << 10
STRIP = 4 << 10
TURN = 1 << 10
"""The bytes moved between one burst of prefetches and stores and the next."""
MAX_TABLE = 1024


class Side(NamedTuple):
    loops: Sequence[Loop]
    total: int
    block: int
    count: int
    longest: int
    """The most entries in any block: the first and the last can exceed `block`."""


class Schedule(NamedTuple):
    arrangement: Arrangement
    conversion: Conversion | None
    """What the drain does, or None where the kernel writes the destination itself."""
    streaming: bool
    direct: bool
    aligns_source: bool
    along: Side
    across: Side
    outer: Sequence[Loop]
    segment: int
    strip: int
    piece: int
    shifts: bool
    overlap: int
    prefetches: bool

    @property
    def block_count(self) -> int:
        return self.along.count * self.across.count * _total(self.outer)

    @property
    def grid(self) -> list[Loop | tuple[str, int]]:
        """The loops over blocks, innermost first. A side's loop is its name and count."""
        loops: list[tuple[Loop, Loop | tuple[str, int]]] = [(loop, loop) for loop in self.outer]
        for name, side in ("along_block", self.along), ("across_block", self.across):
            if side.count > 1:
                loops.append((_block_stride(side), (name, side.count)))
        # Tiles read in short runs, which must follow each other. Other kernels write in order.
        order = attrgetter("destination" if self.arrangement.streams else "source")
        return [loop for _, loop in sorted(loops, key=lambda pair: abs(order(pair[0])))]


def _block_stride(side: Side) -> Loop:
    """About how far one block lies from the next."""
    steps = side.block
    for loop in side.loops:
        if steps < loop.extent:
            break
        steps //= loop.extent
    return Loop(side.count, loop.source * steps, loop.destination * steps)


def schedule(
    arranged: Arrangement, conversion: Conversion, total_bytes: int, most: int
) -> Schedule:
    """`total_bytes` is what the whole program writes. Blocks stay near or under `most` bytes."""
    step = arranged.along[0].destination
    length = _total(arranged.along)
    streaming = total_bytes >= STREAM_FROM and arranged.contiguous and _has_long_runs(arranged)
    staged = arranged.contiguous and (streaming or conversion != COPY or arranged.kernel is None)
    weight = max(arranged.item, step if arranged.contiguous else 0)

    direct = (
        streaming
        and conversion == COPY
        and arranged.kernel == "tile"
        and arranged.least_along * step == LINE
        and length * step >= DIRECT_FROM
        and _keeps_phase([loop.destination for loop in (*arranged.across, *arranged.outer)])
    )

    if arranged.streams:
        columns, rows = _linear_block(arranged, length, weight, most)
        across, outer = _first_loops(arranged.across, rows)
        segment = 1
    else:
        columns, rows = _tiled_block(arranged, length, weight, most, direct)
        across, outer, segment = arranged.across, arranged.outer, _total(arranged.across)
        if rows >= 2 * segment:
            # Small matrices: take several in each block.
            more, outer = _first_loops(outer, rows // segment)
            across, rows = [*across, *more], rows - rows % segment

    # Lines that two blocks would share cannot be streamed. Avoid them in one of two ways.
    splits_rows = streaming and columns < length and step <= LINE
    shifts = (
        splits_rows
        and (columns * step) % LINE == LINE % step == 0
        and _keeps_phase([loop.destination for loop in across])
    )
    slack = -(-LINE // step) if splits_rows else 0
    along_side = _side(arranged.along, length, columns, arranged.least_along + slack, slack)
    across_side = _side(across, _total(across), rows, arranged.least_across, 0)

    strip, piece = across_side.longest, along_side.longest
    prefetches = total_bytes >= PREFETCH_FROM and _reads_runs(arranged)
    if staged or prefetches:
        row_bytes = along_side.block * weight
        whole_segments = arranged.kernel == "tile" and across_side.total > segment
        strip = _multiple(STRIP // row_bytes, segment if whole_segments else arranged.least_across)
        strip = min(strip, across_side.longest)
        turn = STRIP if arranged.kernel in ("shuffle", "pieces") else TURN
        piece = _multiple(turn // (strip * weight), arranged.least_along)
        if piece * 3 > along_side.block * 2:
            piece = along_side.longest
    # Rows that crowd into a few sets of the cache evict a line before its second half is used.
    aligns_source = (
        arranged.kernel == "tile"
        and strip * arranged.item == LINE
        and min(segment, across_side.block) >= 4 * strip
        and segment == across_side.total
        and arranged.along[0].source % ALIASING == 0
        and _keeps_phase([loop.source for loop in arranged.along])
    )
    return Schedule(
        arranged,
        conversion if staged else None,
        streaming,
        direct,
        aligns_source,
        along_side,
        across_side,
        outer,
        segment,
        strip,
        piece,
        shifts,
        0 if shifts else slack,
        prefetches,
    )


def _linear_block(arranged: Arrangement, length: int, weight: int, most: int) -> tuple[int, int]:
    sharing = _total([loop for loop in arranged.across if 0 < abs(loop.source) < LINE])
    row_bytes = min(LINEAR_ROW if sharing > 1 else LINEAR_BLOCK, most)
    far_apart = abs(arranged.along[0].source) > LINE and sharing > 1
    unit = max(arranged.least_along, LINE // weight)
    columns = _even_share(length, LINE if far_apart else row_bytes // weight, unit)
    rows = max(min(LINEAR_BLOCK, most) // (columns * weight), min(sharing, LINE))
    return columns, min(rows, MAX_TABLE)


def _tiled_block(
    arranged: Arrangement, length: int, weight: int, most: int, direct: bool
) -> tuple[int, int]:
    budget = min(TILED_BLOCK, most) // arranged.item
    usual = max((DIRECT_ROW if direct else TILED_ROW) // weight, 8, 2 * arranged.least_along)
    rows = min(_total(arranged.across), _multiple(budget // usual, arranged.least_across))
    columns = min(
        max(usual, budget // rows), MAX_TABLE, 8 * STRIP // weight // arranged.least_across
    )
    columns = _even_share(length, columns, max(arranged.least_along, LINE // weight))
    columns = length if length * weight <= WHOLE_ROW and not direct else columns
    rows = min(budget // columns, MAX_TABLE)
    if rows >= 2 * _total(arranged.across):
        return columns, rows
    return columns, _even_share(_total(arranged.across), rows, arranged.least_across)


def _even_share(total: int, wanted: int, unit: int) -> int:
    """Whole units, near `wanted`, such that the last share of `total` is not much the smallest."""
    count = max(1, round(total / max(wanted, unit)))
    return min(total, -(-total // (count * unit)) * unit)


def _keeps_phase(strides: Sequence[int]) -> bool:
    """Whether these steps leave an address's place within its line unchanged."""
    return all([stride % LINE == 0 and abs(stride) < OPERAND // 2 for stride in strides])


def _has_long_runs(arranged: Arrangement) -> bool:
    run = _total(arranged.along) * arranged.along[0].destination
    adjacent = arranged.across or arranged.outer
    return run >= 4 * LINE or (bool(adjacent) and adjacent[0].destination == run)


def _reads_runs(arranged: Arrangement) -> bool:
    """Whether a block's source is runs of lines, so that prefetching them wastes nothing."""
    if arranged.streams:
        return (
            0
            < max([abs(stream.step) for stream in arranged.streams])
            <= max(2 * LINE, arranged.item)
        )
    return not arranged.across or abs(arranged.across[0].source) <= 2 * max(LINE, arranged.item)


def _side(loops: Sequence[Loop], total: int, block: int, least_last: int, slack: int) -> Side:
    if total > block and len(loops) > 1 and not slack:
        # A whole number of the inner loops lets all blocks share one table.
        period = total // loops[-1].extent
        if period % least_last == 0 and 4 * period <= block:
            block -= block % period
    count = max(1, (total - least_last) // block + 1)
    if count == 1:
        return Side(loops, total, total, 1, total)
    return Side(loops, total, block, count, block + least_last + slack)


def _first_loops(loops: Sequence[Loop], wanted: int) -> tuple[Sequence[Loop], Sequence[Loop]]:
    """Enough inner loops to run `wanted` times, and the others."""
    taken, total = 0, 1
    while taken < len(loops) and total < wanted:
        total *= loops[taken].extent
        taken += 1
    return loops[:taken], loops[taken:]


def _total(loops: Sequence[Loop]) -> int:
    return prod([loop.extent for loop in loops])


def _multiple(wanted: int, unit: int) -> int:
    """The most whole units within `wanted`, but at least one."""
    return max(unit, wanted - wanted % unit)
