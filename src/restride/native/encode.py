"""Write a schedule as the words that the generated code reads."""

from functools import reduce
from itertools import chain

from restride.moves.moves import LINE, Loop, iterations, split_address
from restride.moves.symbols import larger
from restride.native import tuning
from restride.native.arrangement import Picks
from restride.native.codegen.compiler import compiled
from restride.native.codegen.ir import WORD_BYTES, size_of
from restride.native.codegen.targets import Target
from restride.native.kernels.drain import drain
from restride.native.records import LoopRecord, MoveRecord, SideRecord, SpanRecord, StrandRecord
from restride.native.runtime.blocks import TABLE_LANES
from restride.native.runtime.walk import scratch_bytes
from restride.native.schedule import Schedule, Side

_SCRATCH = MoveRecord._fields.index("scratch_bytes")
_NO_PICKS = Picks(first=0, length=0, stride=0, loops=(), by_block=False)


def encode(schedule: Schedule, source_count: int, target: Target) -> list[int]:
    arranged, along, across = schedule.arrangement, schedule.along, schedule.across
    along_loops = [] if arranged.strands else list(map(_loop, along.loops))
    across_loops = list(map(_loop, across.loops or [Loop(1, 0, 0)]))
    grid = [_grid_loop(schedule, each) for each in schedule.grid]
    strands = [StrandRecord(*split_address(offset), step) for offset, step in arranged.strands]
    along_at = size_of(MoveRecord) + 2 * size_of(SideRecord)
    across_at = along_at + len(along_loops) * size_of(LoopRecord)
    grid_at = across_at + len(across_loops) * size_of(LoopRecord)
    strands_at = grid_at + len(grid) * size_of(LoopRecord)
    steps_at = strands_at + len(strands) * size_of(StrandRecord)
    steps = [encode(step, 1, target) for step in schedule.steps]

    kernel = drainer = pitch = 0
    source_unit = destination_unit = 1
    if not arranged.kernel.leaves_rows or not schedule.conversion:
        kernel = compiled(arranged.kernel.generate, target, **arranged.choices)
    if schedule.conversion:
        drainer = compiled(
            drain, target, conversion=schedule.conversion, streaming=schedule.streaming
        )
        source_unit = schedule.conversion.source.size
        destination_unit = schedule.conversion.destination.size
        if kernel:
            pitch = _pitch(schedule)
    source_operand, source_offset = split_address(arranged.source)
    destination_operand, destination_offset = split_address(arranged.destination)
    _, source_step, step = arranged.along[0]
    segments = (across.longest - 1) // schedule.segment + 1
    ahead = segments * (len(strands) or along.longest) if schedule.prefetches else 0
    picks = arranged.picks or _NO_PICKS
    entries = larger(across.longest, 0 if strands else along.longest)

    record = MoveRecord(
        size=steps_at + sum(map(len, (*steps, arranged.words))) * WORD_BYTES,
        nbytes=schedule.nbytes,
        scratch_bytes=0,
        block_count=schedule.block_count,
        grid=grid_at,
        grid_count=len(grid),
        source_operand=1 + source_operand,
        source_offset=source_offset,
        destination_operand=1 + source_count + destination_operand,
        destination_offset=destination_offset,
        first_pick=picks.first,
        indexed_length=picks.length,
        indexed_stride=picks.stride,
        picks_blocks=picks.by_block,
        kernel=kernel,
        direct=schedule.direct,
        details=arranged.details,
        item=arranged.item,
        source_step=source_step if strands else 0,
        destination_step=step,
        least_along=arranged.least_along,
        least_across=arranged.least_across,
        piece=schedule.piece,
        strip=schedule.strip,
        segment=schedule.segment,
        skew=schedule.skew,
        drain=drainer,
        drain_quota=schedule.strip * schedule.piece * step if drainer else 0,
        source_unit=source_unit,
        destination_unit_shift=destination_unit.bit_length() - 1,
        pitch=pitch,
        phase_mask=LINE - 1 if schedule.shifts else 0,
        overlap=schedule.overlap,
        prefetches=schedule.prefetches,
        across_step=arranged.across[0].source if arranged.across and not strands else 0,
        strands=strands_at,
        strand_count=len(strands),
        steps=steps_at,
        table_bytes=_lines((entries + TABLE_LANES) * WORD_BYTES),
        queue_bytes=_lines((schedule.strip + 1) * size_of(SpanRecord)),
        prefetch_bytes=_lines((ahead + 1) * size_of(SpanRecord)),
        staging_bytes=_lines(schedule.strip * pitch),
        kernel_bytes=reduce(larger, [arranged.details + step[_SCRATCH] for step in steps], 0),
    )
    record = record._replace(scratch_bytes=scratch_bytes(record))
    sides = (
        _side(along, along_at, along_loops, *_source_span(schedule)),
        _side(across, across_at, across_loops, _destination_span(schedule, pitch), span_step=1),
    )
    loops = *along_loops, *across_loops, *grid
    return list(chain(record, *sides, *loops, *strands, *steps, arranged.words))


def _loop(loop: Loop) -> LoopRecord:
    source_operand, source = split_address(loop.source)
    destination_operand, destination = split_address(loop.destination)
    return LoopRecord(loop.extent, source, destination, source_operand, destination_operand)


def _side(side: Side, place: int, loops: list[LoopRecord], span: int, span_step: int) -> SideRecord:
    period, source, destination = side.total, 0, 0
    if loops and not (loops[-1].source_operand or loops[-1].destination_operand):
        period = iterations(side.loops[:-1])
        source, destination = loops[-1].source, loops[-1].destination
    return SideRecord(
        loops=place,
        loop_count=len(loops),
        total=side.total,
        block=side.block,
        last_block=side.blocks - 1,
        period=period,
        period_source=source,
        period_destination=destination,
        span=span,
        span_step=span_step,
    )


def _source_span(schedule: Schedule) -> tuple[int, int]:
    """Find the loop along that carries on in the source where a segment across ends."""
    across, step = schedule.arrangement.across, 1
    segment_bytes = schedule.segment * (across[0].source if across else schedule.arrangement.item)
    is_used = schedule.prefetches and schedule.across.block >= schedule.segment
    for loop in schedule.along.loops if is_used else ():
        if loop.source == segment_bytes:
            return step * loop.extent, step
        step *= loop.extent
    return schedule.along.total, schedule.along.total


def _destination_span(schedule: Schedule, pitch: int) -> int:
    if not schedule.conversion or schedule.along.blocks > 1 or not schedule.across.loops:
        return 1
    first, length = schedule.across.loops[0], schedule.along.total
    is_staged_densely = pitch == length * schedule.arrangement.item
    is_adjacent = first.destination == length * schedule.along.loops[0].destination
    return first.extent if is_staged_densely and is_adjacent else 1


def _grid_loop(schedule: Schedule, each: Loop | Side) -> LoopRecord:
    if isinstance(each, Side):
        along, across = int(each is schedule.along), int(each is schedule.across)
        return LoopRecord(each.blocks, 0, 0, 0, 0, along_block=along, across_block=across)
    record = _loop(each)
    if any([each is loop for loop in schedule.picked]):
        # Its table is the call's indices, and not the operands.
        return record._replace(source_operand=0, pick=record.source_operand)
    return record


def _pitch(schedule: Schedule) -> int:
    """The bytes from one staged row to the next."""
    row = schedule.along.longest * schedule.arrangement.item
    # Whole rows lie end to end, as they may in the destination. Others take an odd number of
    # lines, to avoid cache conflicts.
    if schedule.along.blocks == 1 and row % tuning.CONFLICT:
        return row
    return _lines(row) // (2 * LINE) * (2 * LINE) + LINE


def _lines(size: int) -> int:
    return (size + (LINE - 1)) // LINE * LINE
