"""Find a block of a move from its number, and tabulate its rows."""

from restride.engines.native.compiler import compiled
from restride.engines.native.ir import WORD, Function, Record, Value, Words, size_of, vector
from restride.engines.native.records import BlockRecord, LoopRecord, MoveRecord, SideRecord

COUNT_BITS = 20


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
    source = sources[position.source_operand] + move.source_offset + position.source
    destination = destinations[position.destination_operand] + move.destination_offset
    destination += position.destination

    def refresh(side: Record, begin: Value, count: Value, key: str, *tables: Value | int) -> Value:
        """Make the tables hold these entries, up to whole periods, whose number is returned."""
        first = begin % side.period
        wanted, held = first << COUNT_BITS | count, getattr(block, key)
        with k.when((held >> COUNT_BITS != first) | (held < wanted)):
            setattr(block, key, wanted)
            loops = move.address + side.loops, side.loop_count
            operand_lists = sources.address, destinations.address
            k.call(compiled(tabulate), *loops, first, count, *operand_lists, *tables)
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
        periods = refresh(along, begin, block.along_count, "along_key", block.along_offsets, 0)
        block.source += periods * along.period_source


def tabulate(
    k: Function,
    loops: Value,
    loop_count: Value,
    first: Value,
    count: Value,
    sources: Value,
    destinations: Value,
    source_table: Value,
    destination_table: Value,
) -> None:
    """Write the offsets of `count` successive indices of some loops."""
    inner = Record(LoopRecord, loops)
    done = k.variable(0)
    for _ in k.while_(lambda: done.value < count):
        index = first + done.value
        position = _position(k, loops, loop_count, index)
        end = k.minimum(count, done.value + inner.extent - index % inner.extent)
        for name, operands, table in (
            ("source", Words(sources), Words(source_table)),
            ("destination", Words(destinations), Words(destination_table)),
        ):
            with k.when(table.address != 0):
                step, operand_step = getattr(inner, name), getattr(inner, f"{name}_operand")
                offset = k.variable(getattr(position, name) - operands[0])
                operand = k.variable(getattr(position, f"{name}_operand"))
                for entry in k.range(done.value, end):
                    table[entry] = operands[operand.value] + offset.value
                    offset.value += step
                    operand.value += operand_step
        done.value = end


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
