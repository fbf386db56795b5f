"""Cut an arranged move into blocks, strips and pieces, and order the blocks."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from restride.moves.moves import LINE, Loop, is_table, iterations
from restride.moves.symbols import if_less, larger, smaller
from restride.native import tuning
from restride.native.arrangement import Arrangement, Part, shares_lines
from restride.native.codegen.conversions import COPY, Conversion


class Side(NamedTuple):
    loops: Sequence[Loop]
    total: int
    block: int
    blocks: int
    longest: int
    """The most entries in any block: the first and the last can exceed `block`."""


class Schedule(NamedTuple):
    """`MoveRecord` explains the fields that share its names."""

    arrangement: Arrangement
    nbytes: int
    conversion: Conversion | None
    """What the drain does, or None where the kernel writes the destination itself."""
    streaming: bool
    direct: bool
    prefetches: bool
    shifts: bool
    overlap: int
    along: Side
    across: Side
    outer: Sequence[Loop]
    segment: int
    skew: int
    strip: int
    piece: int
    steps: Sequence["Schedule"]

    @property
    def block_count(self) -> int:
        return self.along.blocks * self.across.blocks * iterations([*self.outer, *self.picked])

    @property
    def picked(self) -> Sequence[Loop]:
        """The loops over indices among those of the grid."""
        return self.arrangement.picks.loops if self.arrangement.picks else ()

    @property
    def grid(self) -> list[Loop | Side]:
        """The loops over blocks, innermost first."""
        sides = [side for side in (self.along, self.across) if side.blocks > 1]
        return sorted([*self.outer, *self.picked, *sides], key=self._distance)

    def _distance(self, each: Loop | Side) -> int:
        loop = _between_blocks(each)
        # Tiles read in short spans, which must follow each other. Other kernels write in order.
        by_source = not self.arrangement.strands or shares_lines(loop)
        return abs(loop.source if by_source else loop.destination)


def schedule(part: Part, total_bytes: int, largest_block: int) -> Schedule:
    """`total_bytes` is what the whole program writes."""
    arranged, conversion, nbytes, rereads = part
    step, length = arranged.along[0].destination, iterations(arranged.along)
    is_large = total_bytes >= tuning.STREAM_FROM * (2 if rereads else 1)
    streaming = is_large and arranged.contiguous and arranged.span >= tuning.STREAMED_SPAN
    prefetches = is_large and _reads_spans(arranged)
    staged = arranged.contiguous and (streaming or conversion != COPY or _rows_collide(arranged))
    fills_lines = conversion == COPY and _tiles_fill_lines(arranged)
    direct = streaming and fills_lines

    if arranged.strands:
        columns, rows = _linear_block(arranged, smaller(tuning.LINEAR_BLOCK, largest_block))
        across_loops, outer = _first_loops(arranged.across, rows)
        segment = 1
    else:
        budget = tuning.TILED_BLOCK if is_large else tuning.CACHED_BLOCK
        row_bytes = tuning.TILED_ROW if is_large else tuning.CACHED_ROW
        if direct and length * step >= tuning.DIRECT_FROM:
            row_bytes = tuning.DIRECT_ROW
        columns, rows = _tiled_block(arranged, smaller(budget, largest_block), row_bytes)
        across_loops, outer = arranged.across, arranged.outer
        segment = iterations(arranged.across)
        if rows >= 2 * segment:
            # Small matrices: take several in each block.
            more, outer = _first_loops(outer, rows // segment)
            across_loops = [*across_loops, *more]
            rows -= rows % segment

    # A line that two blocks share cannot be streamed. Either shift the blocks or overlap them.
    aligns = (streaming or fills_lines) and columns < length and step <= LINE
    slack = -(-LINE // step) if aligns else 0
    shifts = (
        slack > 0
        and (columns * step) % LINE == LINE % step == 0
        and _keep_phase([loop.destination for loop in across_loops])
    )
    along = _side(arranged.along, columns, arranged.least_along + slack, slack)
    across = _side(across_loops, rows, arranged.least_across, slack=0)
    strip, piece = across.longest, along.longest
    skew = 0
    if is_large and (staged or prefetches):
        strip, piece = _turn(arranged, along, across, segment)
    elif staged and not arranged.kernel.leaves_rows:
        strip = _strip(
            arranged, tuning.CACHED_STRIP // (along.block * arranged.item), across, segment
        )
    elif _tiles_conflict(arranged):
        skew = arranged.least_across
    return Schedule(
        arrangement=arranged,
        nbytes=nbytes,
        conversion=conversion if staged else None,
        streaming=streaming,
        direct=direct,
        prefetches=prefetches,
        shifts=shifts,
        overlap=slack if streaming and not shifts else 0,
        along=along,
        across=across,
        outer=outer,
        segment=segment,
        skew=skew,
        strip=strip,
        piece=piece,
        # Only the last step writes to memory.
        steps=[
            schedule(step, total_bytes if step is arranged.steps[-1] else 0, tuning.CACHED_BLOCK)
            for step in arranged.steps
        ],
    )


def _linear_block(arranged: Arrangement, budget: int) -> tuple[int, int]:
    """The columns and rows of a block, for kernels that follow strands."""
    weight, inner = _weight(arranged), arranged.along[0]
    sharing = iterations(takewhile(shares_lines, arranged.across))
    columns = budget // weight
    if sharing > 1:
        columns = LINE if abs(inner.source) > LINE else smaller(tuning.LINEAR_ROW, budget) // weight
    columns = _even_share(inner.extent, columns, larger(arranged.least_along, LINE // weight))
    fitting = budget // (columns * weight)
    rows = larger(fitting, larger(smaller(sharing, LINE), arranged.least_across))
    return columns, smaller(rows, tuning.TABLE_ENTRIES)


def _tiled_block(arranged: Arrangement, budget: int, row_bytes: int) -> tuple[int, int]:
    """The columns and rows of a block, for kernels that read a table along."""
    weight = _weight(arranged)
    items = budget // arranged.item
    step = arranged.along[0].destination if arranged.contiguous else arranged.item
    length, height = iterations(arranged.along), iterations(arranged.across)
    columns = larger(row_bytes // step, larger(8, 2 * arranged.least_along))
    most = smaller(tuning.TABLE_ENTRIES, 8 * tuning.STRIP // (weight * arranged.least_across))
    columns = smaller(larger(columns, items // height), most)
    columns = _even_share(length, columns, larger(arranged.least_along, LINE // step))
    if row_bytes > tuning.DIRECT_ROW:
        columns = if_less(tuning.WHOLE_ROW, length * weight, columns, length)
    rows = smaller(items // columns, tuning.TABLE_ENTRIES)
    rows = if_less(rows, 2 * height, _even_share(height, rows, arranged.least_across), rows)
    return columns, rows


def _turn(arranged: Arrangement, along: Side, across: Side, segment: int) -> tuple[int, int]:
    """The rows of a strip, and the items along it in one call of the kernel."""
    weight = _weight(arranged)
    strip = _strip(arranged, tuning.STRIP // (along.block * weight), across, segment)
    turn = tuning.STRIP if arranged.kernel.starts_slowly else tuning.TURN
    piece = _multiple(turn // (strip * weight), arranged.least_along)
    return strip, along.longest if 3 * piece > 2 * along.block else piece


def _strip(arranged: Arrangement, rows: int, across: Side, segment: int) -> int:
    """About so many rows, in whole tiles."""
    whole_segments = arranged.kernel.transposes and across.total > segment
    unit = segment if whole_segments else arranged.least_across
    return smaller(_multiple(rows, unit), across.longest)


def _weight(arranged: Arrangement) -> int:
    """The bytes of an item, on whichever side of a cast it is larger."""
    return larger(arranged.item, arranged.along[0].destination if arranged.contiguous else 0)


def _tiles_fill_lines(arranged: Arrangement) -> bool:
    return (
        arranged.kernel.transposes
        and arranged.least_along * arranged.item == LINE
        and _keep_phase([loop.destination for loop in (*arranged.across, *arranged.outer)])
    )


def _tiles_conflict(arranged: Arrangement) -> bool:
    if not arranged.skews:
        return False
    strides = arranged.along[0].source, arranged.across[0].destination
    return any(not is_table(stride) and stride % tuning.CONFLICT == 0 for stride in strides)


def _rows_collide(arranged: Arrangement) -> bool:
    """Whether a tile has more rows than the second-level cache can hold at their distance."""
    if not arranged.kernel.transposes or arranged.least_across < tuning.TALL_TILE:
        return False
    stride = arranged.across[0].destination
    return not is_table(stride) and stride % tuning.SAME_L2_SET == 0


def _reads_spans(arranged: Arrangement) -> bool:
    """Whether a block's source is spans of lines, so that prefetching them wastes little."""
    limit = 2 * larger(LINE, arranged.item)
    if arranged.strands:
        return 0 < max([abs(strand.step) for strand in arranged.strands]) <= limit
    return not arranged.across or abs(arranged.across[0].source) <= limit


def _keep_phase(strides: Sequence[int]) -> bool:
    """Whether these steps leave an address's place within its line unchanged."""
    drift = sum([stride % LINE for stride in strides])
    return not (drift or any(map(is_table, strides)))


def _side(loops: Sequence[Loop], block: int, least_last: int, slack: int) -> Side:
    total = iterations(loops)
    if total - least_last < block:
        return Side(loops, total, block=total, blocks=1, longest=total)
    if len(loops) > 1 and not slack:
        # A whole number of the inner loops lets all blocks share one table, if they are short.
        period = iterations(loops[:-1])
        misfit = larger(4 * period - block, 0) + period % least_last
        block = if_less(0, misfit, block, block - block % period)
    blocks = larger(2, (total - least_last) // block + 1)
    return Side(loops, total, block, blocks, longest=block + least_last + slack)


def _between_blocks(side: Loop | Side) -> Loop:
    """About how far one block lies from the next, in one of the grid's loops."""
    if isinstance(side, Loop):
        return side
    steps = side.block
    for loop in side.loops:
        if loop is side.loops[-1] or steps < loop.extent:
            break
        steps //= loop.extent
    return Loop(side.blocks, loop.source * steps, loop.destination * steps)


def _first_loops(loops: Sequence[Loop], wanted: int) -> tuple[Sequence[Loop], Sequence[Loop]]:
    """Enough inner loops to run `wanted` times, and the others."""
    taken, total = 0, 1
    while taken < len(loops) and total < wanted:
        total *= loops[taken].extent
        taken += 1
    return loops[:taken], loops[taken:]


def _even_share(total: int, wanted: int, unit: int) -> int:
    """Whole units, near `wanted`, such that the last share of `total` is not much the smallest."""
    size = larger(wanted, unit)
    units = larger(1, (total + size // 2) // size) * unit
    return smaller(total, (total + units - 1) // units * unit)


def _multiple(wanted: int, unit: int) -> int:
    """The most whole units within `wanted`, but at least one."""
    return larger(unit, wanted - wanted % unit)
