"""Find a block of a move from its number, and tabulate its rows."""

from restride.native.codegen.compiler import compiled
from restride.native.codegen.ir import (
    WORD,
    WORD_BYTES,
    Function,
    Record,
    Value,
    Words,
    size_of,
    vector,
)
from restride.native.records import BlockRecord, LoopRecord, MoveRecord, SideRecord
from restride.native.runtime.indices import Indices

COUNT_BITS = 20
"""A table's key is its first entry, followed by this many bits that count its entries."""
MOTIF = 128
"""The most offsets of inner loops that `tabulate` lists once and then repeats."""
TABLE_LANES = 4
"""Tables are written this many entries at a time, so they need as many to spare."""
SOURCE_FIELD, DESTINATION_FIELD = map(LoopRecord._fields.index, ("source", "destination"))
OPERAND_FIELD = LoopRecord._fields.index("source_operand") - SOURCE_FIELD
"""How far a side's step between operands lies beyond its stride."""


def sides(move: Record) -> tuple[Record, Record]:
    along = Record(SideRecord, move.address + size_of(MoveRecord))
    return along, Record(SideRecord, along.address + size_of(SideRecord))


def place_block(k: Function, address: Value, operands: Value, number: Value) -> None:
    """Fill in the `BlockRecord` at `address`, whose move and tables are already set."""
    block = Record(BlockRecord, address)
    move = Record(MoveRecord, block.move)
    along, across = sides(move)
    position = _position(k, move.address + move.grid, move.grid_count, number)
    sources = Words(block.operands)
    destinations = Words(operands).after(move.destination_operand)
    start = k.variable(sources[position.source_operand] + move.source_offset + position.source)
    block.pick = move.first_pick + position.pick
    with k.when(move.picks_blocks != 0):
        start.value += Indices(k, move, block.bindings).offset(block.pick)
    source = start.value
    destination = destinations[position.destination_operand] + move.destination_offset
    destination += position.destination

    def refresh(side: Record, begin: Value, count: Value, key: str, *tables: Value) -> Value:
        """Make the tables hold these entries, up to whole periods, whose number is returned."""
        first = begin % side.period
        wanted = (first << COUNT_BITS) | count
        held = getattr(block, key)
        with k.when((held >> COUNT_BITS != first) | (held < wanted)):
            setattr(block, key, wanted)
            loops = move.address + side.loops, side.loop_count
            ends = (SOURCE_FIELD, sources.address), (DESTINATION_FIELD, destinations.address)
            for end, table in zip(ends, tables, strict=False):
                k.call(compiled(tabulate), *loops, *end, first, count, table)
        return begin // side.period

    begin, end = _bounds(k, across, position.across_block, k.constant(0))
    block.across_begin, block.across_count = begin, end - begin
    rows = block.source_rows, block.destination_rows
    periods = refresh(across, begin, end - begin, "across_key", *rows)
    block.source = source + periods * across.period_source
    destination += periods * across.period_destination

    shift = (-destination & move.phase_mask) // move.destination_step
    begin, end = _bounds(k, along, position.along_block, shift)
    overlap = k.minimum(along.total - end, move.overlap)
    block.along_begin, block.along_count, block.overlap = begin, end - begin + overlap, overlap
    block.destination = destination + begin * move.destination_step
    with k.when(along.loop_count > 0):
        periods = refresh(along, begin, block.along_count, "along_key", block.along_offsets)
        block.source += periods * along.period_source


def tabulate(
    k: Function,
    loops: Value,
    loop_count: Value,
    field: Value,
    operands: Value,
    first: Value,
    count: Value,
    table: Value,
) -> None:
    """Write the offsets of `count` successive indices of some loops, on one side of the move.

    `field` is the number of that side's stride in a `LoopRecord`.
    """

    def steps(record: Value) -> tuple[Value, Value]:
        return Words(record)[field], Words(record)[field + OPERAND_FIELD]

    # Finding a position takes divisions, so short inner loops are listed once, as a motif.
    motif = Words(k.stack((MOTIF + TABLE_LANES) * WORD_BYTES))
    size = k.variable(1)
    rest, left = k.variable(loops), k.variable(loop_count)
    motif[0] = 0

    def repeat_motif(times: Value) -> Value:
        step, _ = steps(rest.value)
        for entry in k.range(0, size.value):
            offset = k.variable(motif[entry])
            for copy in k.range(entry + size.value, size.value * times, size.value):
                motif[copy] = offset.value = offset.value + step
        return size.value * times

    def is_short() -> Value:
        fits = size.value * Record(LoopRecord, rest.value).extent <= k.minimum(count, MOTIF)
        return fits & (left.value > 1) & (steps(rest.value)[1] == 0)

    for _ in k.while_(is_short):
        size.value = repeat_motif(Record(LoopRecord, rest.value).extent)
        rest.value += size_of(LoopRecord)
        left.value -= 1

    # The next loop lengthens the motif to fill some vectors, unless it steps between operands.
    step, operand_step = steps(rest.value)
    times = k.select(operand_step == 0, k.minimum(count, 8 * TABLE_LANES) // size.value, 1)
    times = k.maximum(times, 1)
    length = repeat_motif(times)
    sweep = size.value * Record(LoopRecord, rest.value).extent

    done, end = k.variable(0), k.variable(0)
    for _ in k.while_(lambda: done.value < count):
        index = first + done.value
        position = _position(k, rest.value, left.value, index // size.value)
        offset, operand = map(k.variable, steps(position.address))
        phase = k.variable(index % size.value)
        end.value = k.minimum(done.value + sweep - index % sweep, count)
        for _ in k.while_(lambda: done.value < end.value):
            base = Words(operands)[operand.value] - Words(operands)[0] + offset.value
            some = k.minimum(length - phase.value, end.value - done.value)
            for entry in k.range(0, some, TABLE_LANES):
                words = k.load(motif.after(phase.value + entry).address, vector(WORD, TABLE_LANES))
                place = Words(table).after(done.value + entry).address
                k.store(words + k.splat(base, TABLE_LANES), place)
            done.value += some
            offset.value += step * times
            operand.value += operand_step
            phase.value = 0


def _position(k: Function, loops: Value, count: Value, index: Value) -> Record:
    """The sum of each loop's steps times its digit of `index`."""
    size, steps = size_of(LoopRecord), vector(WORD, len(LoopRecord._fields))
    total, rest = k.variable(k.constant(0, steps)), k.variable(index)
    for loop in k.range(loops, loops + count * size, size):
        extent = Record(LoopRecord, loop).extent
        total.value += k.load(loop, steps) * k.splat(rest.value % extent, steps.count)
        rest.value //= extent
    position = Record(LoopRecord, k.stack(size))
    k.store(total.value, position.address)
    return position


def _bounds(k: Function, side: Record, number: Value, shift: Value) -> tuple[Value, Value]:
    begin = number * side.block + shift
    end = k.select(number == side.last_block, side.total, begin + side.block)
    return k.select(number == 0, 0, begin), end
