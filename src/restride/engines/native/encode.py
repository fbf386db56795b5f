"""Write a schedule as the words that the generated code reads."""

import itertools
from collections.abc import Iterable

from restride.engines.moves import LINE, Loop, split_address
from restride.engines.native.compiler import Generator, compiled
from restride.engines.native.ir import WORD_BYTES, size_of
from restride.engines.native.kernels.chain import chain
from restride.engines.native.kernels.drain import drain
from restride.engines.native.kernels.items import converted_items, items, runs, splat
from restride.engines.native.kernels.pieces import pieces
from restride.engines.native.kernels.shuffle import shuffle
from restride.engines.native.kernels.tile import tile
from restride.engines.native.records import (
    LoopRecord,
    MoveRecord,
    SideRecord,
    SpanRecord,
    StreamRecord,
)
from restride.engines.native.runtime.blocks import TABLE_LANES
from restride.engines.native.runtime.walk import scratch_bytes
from restride.engines.native.schedule import Schedule, Side
from restride.engines.native.targets import Target
from restride.shapes.tiling import round_up

KERNELS: dict[str, Generator] = {
    kernel.__name__: kernel
    for kernel in (chain, converted_items, items, pieces, runs, shuffle, splat, tile)
}


def encode(schedule: Schedule, source_count: int, target: Target) -> tuple[MoveRecord, list[int]]:
    """The move's record, and all of its words."""
    arranged, along, across = schedule.arrangement, schedule.along, schedule.across
    along_loops = [] if arranged.streams else list(map(_loop, along.loops))
    across_loops = list(map(_loop, across.loops or [Loop(1, 0, 0)]))
    grid = [_grid_loop(schedule, each) for each in schedule.grid]
    streams = [StreamRecord(*split_address(offset), step) for offset, step in arranged.streams]
    along_at = size_of(MoveRecord) + 2 * size_of(SideRecord)
    across_at = along_at + len(along_loops) * size_of(LoopRecord)
    grid_at = across_at + len(across_loops) * size_of(LoopRecord)
    streams_at = grid_at + len(grid) * size_of(LoopRecord)
    steps_at = streams_at + len(streams) * size_of(StreamRecord)
    steps = [encode(step, 1, target) for step in schedule.steps]

    kernel = drainer = pitch = 0
    source_unit = destination_unit = 1
    if arranged.kernel != "runs" or not schedule.conversion:
        kernel = compiled(KERNELS[arranged.kernel], target, **arranged.choices)
    if schedule.conversion:
        drainer = compiled(
            drain, target, conversion=schedule.conversion, streaming=schedule.streaming
        )
        source_unit, destination_unit = (scalar.size for scalar in schedule.conversion)
        if kernel:
            pitch = _pitch(schedule)
    # The table of operands starts with a zero, from which constants count their addresses.
    source_operand, source_offset = split_address(arranged.source)
    destination_operand, destination_offset = split_address(arranged.destination)
    _, source_step, step = arranged.along[0]
    segments = -(-across.longest // schedule.segment)
    ahead = segments * (len(streams) or along.longest) if schedule.prefetches else 0
    entries = max(across.longest, 0 if streams else along.longest)

    record = MoveRecord(
        size=steps_at + sum([step.size for step, _ in steps]),
        block_count=schedule.block_count,
        grid=grid_at,
        grid_count=len(grid),
        source_operand=1 + source_operand,
        source_offset=source_offset,
        destination_operand=1 + source_count + destination_operand,
        destination_offset=destination_offset,
        kernel=kernel,
        direct=schedule.direct,
        details=arranged.details,
        item=arranged.item,
        source_step=source_step if streams else 0,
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
        across_step=arranged.across[0].source if arranged.across and not streams else 0,
        streams=streams_at,
        stream_count=len(streams),
        steps=steps_at,
        table_bytes=_lines((entries + TABLE_LANES) * WORD_BYTES),
        queue_bytes=_lines((schedule.strip + 1) * size_of(SpanRecord)),
        prefetch_bytes=_lines((ahead + 1) * size_of(SpanRecord)),
        staging_bytes=_lines(schedule.strip * pitch),
        kernel_bytes=max([arranged.details + scratch_bytes(step) for step, _ in steps], default=0),
    )
    sides = (
        _side(along, along_at, along_loops, *_source_run(schedule)),
        _side(across, across_at, across_loops, _destination_run(schedule, pitch), 1),
    )
    parts: list[Iterable[int]] = [record, *sides, *along_loops, *across_loops, *grid, *streams]
    parts += [words for _, words in steps]
    return record, [*itertools.chain.from_iterable(parts)]


def _loop(loop: Loop) -> LoopRecord:
    source_operand, source = split_address(loop.source)
    destination_operand, destination = split_address(loop.destination)
    return LoopRecord(loop.extent, source, destination, source_operand, destination_operand)


def _side(side: Side, place: int, loops: list[LoopRecord], *run: int) -> SideRecord:
    period, source, destination = side.total, 0, 0
    if loops and not (loops[-1].source_operand or loops[-1].destination_operand):
        period, source, destination = side.total // loops[-1].extent, *loops[-1][1:3]
    counts = len(loops), side.total, side.block, side.blocks - 1
    return SideRecord(place, *counts, period, source, destination, *run)


def _source_run(schedule: Schedule) -> tuple[int, int]:
    """Find the loop along that carries on in the source where a segment across ends."""
    across, step = schedule.arrangement.across, 1
    segment_bytes = schedule.segment * (across[0].source if across else schedule.arrangement.item)
    for loop in schedule.along.loops if schedule.across.block >= schedule.segment else ():
        if loop.source == segment_bytes:
            return step * loop.extent, step
        step *= loop.extent
    return schedule.along.total, schedule.along.total


def _destination_run(schedule: Schedule, pitch: int) -> int:
    if schedule.along.blocks > 1 or not schedule.across.loops:
        return 1
    first, length = schedule.across.loops[0], schedule.along.total
    is_staged_densely = pitch == length * schedule.arrangement.item
    is_adjacent = first.destination == length * schedule.along.loops[0].destination
    return first.extent if is_staged_densely and is_adjacent else 1


def _grid_loop(schedule: Schedule, each: Loop | Side) -> LoopRecord:
    if isinstance(each, Loop):
        return _loop(each)
    return LoopRecord(each.blocks, 0, 0, 0, 0, each is schedule.along, each is schedule.across)


def _pitch(schedule: Schedule) -> int:
    row = schedule.along.longest * schedule.arrangement.item
    # Whole rows lie end to end, as they may in the destination. Others avoid cache conflicts.
    return row if schedule.along.blocks == 1 and row % 1024 else _lines(row) | LINE


def _lines(size: int) -> int:
    return round_up(size, LINE)
