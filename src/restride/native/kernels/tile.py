"""Transposes in registers."""

from collections.abc import Iterator
from functools import partial
from math import ceil

from restride.moves.moves import LINE, iterations
from restride.moves.symbols import smaller
from restride.native import tuning
from restride.native.arrangement import Arrangement, Kernel, Nest, cost_of, floor_power
from restride.native.codegen.ir import BYTE, Function, Number, Value, Words, integer, vector
from restride.native.runtime.frame import Frame

LANE = 16
"""Interleaving within this many bytes is one cheap instruction on every target."""
PLAIN = 1, 2, 4, 8, 16
"""The sizes of items that fill their slots in a register."""


def _offer_tiles(nest: Nest) -> Iterator[Arrangement]:
    nest = nest.widened
    if nest.span == nest.new_item or nest.item > LANE:
        return
    source, destination, along, across, rest = nest.crossed
    item = int(nest.item)
    spacing = across[0].source if across else 0
    # Items that must be spread out or drawn together need an instruction that shuffles bytes.
    is_plain = item in PLAIN and spacing == item
    is_odd = spacing == (2 * item if item in PLAIN else item)
    if not (is_plain or (is_odd and nest.target.lookups)):
        return

    length, height = (smaller(iterations(side), tuning.LONG_SIDE) for side in (along, across))
    widest = floor_power(LINE // item, LINE)
    rows, columns = floor_power(length, widest), floor_power(height, widest)
    if columns == LINE and across[0].destination % tuning.SAME_SET == 0:
        columns //= 2
    tiles = ((length + rows - 1) // rows) * ((height + columns - 1) // columns)
    cost = cost_of(tiles * _instructions(item, rows, columns, is_plain), length * height * item)
    if min(rows, columns) * item >= LINE // 2:
        cost = smaller(cost, tuning.GOOD_ENOUGH)
    choices = {"item": item, "spacing": int(spacing), "along": rows, "across": columns}
    yield Arrangement(TILE, choices, source, destination, item, along, across, rest)._replace(
        least_along=rows,
        least_across=columns,
        skews=_can_skew(item, rows),
        cost=cost + nest.row_cost(along),
    )


def _instructions(item: int, along: int, across: int, is_plain: bool) -> int:
    """About how many one tile takes."""
    access = 1 if is_plain else 3
    if _is_narrow(item, along, across):
        return ceil((access + 0.5) * along + (access + across.bit_length() - 1) * across)
    return ceil((access + along.bit_length() / 2) * along + access * across)


def _can_skew(item: int, along: int) -> bool:
    """Whether such tiles gain by going diagonally. Taller ones overflow a cache set anyway."""
    return item >= 4 and along * item == LINE


def _is_narrow(item: int, along: int, across: int) -> bool:
    """Whether such a tile is one square wide, so that its squares can share vectors."""
    return across < along and across * item <= LANE


def tile(k: Function, call: Value, *, item: int, spacing: int, along: int, across: int) -> None:
    """Move tiles of `along` by `across` items, which lie `spacing` bytes apart in the source.

    Each side is a power of two. In registers an item takes a slot whose size is one too.
    """
    frame = Frame(k, call)
    streaming = frame.call.streaming != 0
    skew = frame.move.skew
    segment = k.minimum(frame.move.segment, frame.end_row - frame.first_row)

    columns = partial(k.cover, frame.count, along)
    transposed = _side_by_side if _is_narrow(item, along, across) else _in_squares

    def store(rows: list[tuple[Value, Value]]) -> None:
        if along * item != LINE:
            for address, value in rows:
                k.store(_without_slots(value, item), address)
            return
        with k.either(streaming) as branches:
            for branch, write in zip(branches, (k.stream, k.store), strict=True):
                with branch:
                    for address, value in rows:
                        write(value, address)

    def corners() -> Iterator[tuple[Value, Value]]:
        """The first row and column of each tile in a segment."""
        if not _can_skew(item, along):
            yield from ((row, column) for row in k.cover(segment, across) for column in columns())
            return
        for start in k.range(0, segment, across):
            row = k.variable(start)
            for column in columns():
                yield k.minimum(row.value, segment - across), column
                row.value = k.select(row.value + skew < segment, row.value + skew, 0)

    for first_row in k.range(frame.first_row, frame.end_row, segment):
        for row, column in corners():
            top = first_row + row
            offsets = frame.along_offsets.after(column)
            place = column * item
            for rows in transposed(k, frame.source(top), offsets, item, spacing, along, across):
                store([(frame.destination(top + line) + place, value) for line, value in rows])


def _in_squares(
    k: Function, source: Value, offsets: Words, item: int, spacing: int, along: int, across: int
) -> Iterator[list[tuple[Number, Value]]]:
    """Yield a tile's numbered rows: transpose the squares that fit a lane, then their grid."""
    slot = _slot(item)
    side = min(along, across, LANE // slot)
    bands, width = along // side, across * slot
    # With more vectors than registers, pass them through the stack in loops, which compile quickly.
    scratch = k.stack(along * width) if along > 16 else None
    held: dict[tuple[Number, Number], Value] = {}

    def each(count: int) -> Iterator[Number]:
        return iter(range(count)) if scratch is None else k.range(0, count)

    for band in each(bands):
        addresses = [source + offsets[band * side + line] for line in range(side)]
        lines = [_in_slots(k, address, across, item, spacing) for address in addresses]
        for number, value in enumerate(_interleave(lines, slot, side * slot)):
            if scratch is None:
                held[band, number] = value
            else:
                k.store(value, scratch + (band + number * bands) * width)

    for line in each(side):
        parts = [
            held[band, line]
            if scratch is None
            else k.load(scratch + (line * bands + band) * width, vector(BYTE, width))
            for band in range(bands)
        ]
        rows = _recut(k, _interleave(parts, side * slot, width), along * slot)
        yield [(line + square * side, value) for square, value in enumerate(rows)]


def _side_by_side(
    k: Function, source: Value, offsets: Words, item: int, spacing: int, along: int, across: int
) -> Iterator[list[tuple[Number, Value]]]:
    """Yield the rows of a tile one square wide. Its squares share vectors, and turn together."""
    slot = _slot(item)
    width = across * slot
    # Whole words can be inserted straight from memory.
    words = vector(integer(min(width, 4)), max(1, width // 4))
    lines = [_in_slots(k, source + offsets[line], across, item, spacing) for line in range(along)]
    lines = [line.view(words) for line in lines]
    filled = [k.concatenate(lines[line::across]) for line in range(across)]
    filled = [value.view(vector(BYTE, along * slot)) for value in filled]
    yield list(enumerate(_interleave(filled, slot, width)))


def _slot(item: int) -> int:
    """The least power of two that holds so many bytes."""
    return 1 << (item - 1).bit_length()


def _in_slots(k: Function, address: Value, count: int, item: int, spacing: int) -> Value:
    """Load `count` items, and not a byte beyond the last."""
    slot, span = _slot(item), (count - 1) * spacing + item
    if spacing == slot == item:
        return k.load(address, vector(BYTE, span))
    half = _slot(span) // 2
    low, high = (k.load(address + start, vector(BYTE, half)) for start in (0, span - half))
    offsets = (i * spacing + byte % item for i in range(count) for byte in range(slot))
    return low.pick((at if at < half else at + 2 * half - span for at in offsets), high)


def _without_slots(value: Value, item: int) -> Value:
    slot = _slot(item)
    return value if slot == item else value.pick(i for i in range(value.lanes) if i % slot < item)


def _interleave(vectors: list[Value], unit: int, group: int) -> list[Value]:
    """Deal out units of the vectors in turn, separately within each `group` bytes."""
    half, bytes_type = len(vectors) // 2, vectors[0].type
    if unit == group or not half:
        return vectors
    # Wider elements mean shorter masks, which LLVM matches to instructions sooner.
    element = min(unit, 8)
    width, unit, group = bytes_type.count // element, unit // element, group // element
    masks = [
        [
            second + start + part + offset + within
            for start in range(0, width, group)
            for offset in range(0, group // 2, unit)
            for second in (0, width)
            for within in range(unit)
        ]
        for part in (0, group // 2)
    ]
    vectors = [value.view(vector(integer(element), width)) for value in vectors]
    for _ in range(half.bit_length()):
        vectors = [vectors[i].pick(mask, vectors[i + half]) for i in range(half) for mask in masks]
    return [value.view(bytes_type) for value in vectors]


def _recut(k: Function, vectors: list[Value], size: int) -> list[Value]:
    """The same bytes, as vectors of `size`."""
    width = vectors[0].lanes
    if size >= width:
        count = size // width
        return [k.concatenate(vectors[i : i + count]) for i in range(0, len(vectors), count)]
    return [value.pick(range(i, i + size)) for value in vectors for i in range(0, width, size)]


TILE = Kernel(tile, _offer_tiles, transposes=True)
