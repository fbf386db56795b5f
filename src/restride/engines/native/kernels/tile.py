"""Transposes in registers."""

from collections.abc import Iterator

from restride.engines.native.ir import BYTE, Function, Number, Value, vector
from restride.engines.native.kernels.frame import Frame

LANE = 16
"""Interleaving within this many bytes is one cheap instruction on every target."""


def tile(k: Function, call: Value, *, item: int, along: int, across: int, streaming: bool) -> None:
    """Move tiles of `along` by `across` items, each side a power of two up to a line."""
    frame = Frame(k, call)
    segment = k.minimum(frame.move.segment, frame.end_row - frame.first_row)
    for first_row in k.range(frame.first_row, frame.end_row, segment):
        for row in k.cover(segment, across):
            for column in k.cover(frame.count, along):
                top = first_row + row
                for line, value in _transposed(k, frame, top, column, item, along, across):
                    (k.stream if streaming else k.store)(
                        value, frame.destination(top + line) + column * item
                    )


def _transposed(
    k: Function, frame: Frame, row: Value, column: Value, item: int, along: int, across: int
) -> Iterator[tuple[Number, Value]]:
    """Yield a tile's numbered rows: transpose the squares that fit a lane, then their grid."""
    side = min(along, across, LANE // item)
    bands, squares, lane = along // side, across // side, side * item
    loaded = vector(BYTE, across * item)
    source = frame.source(row)

    # More vectors than registers: pass them through the stack, in loops that compile quickly.
    spills = along > 16
    scratch = k.stack(along * across * item) if spills else None
    held: dict[tuple[Number, Number], Value] = {}

    def each(count: int) -> Iterator[Number]:
        return k.range(0, count) if spills else iter(range(count))

    for band in each(bands):
        offsets = [frame.along_offsets[column + band * side + line] for line in range(side)]
        lines = _interleave([k.load(source + offset, loaded) for offset in offsets], item, lane)
        for line, value in enumerate(lines):
            if scratch is None:
                held[band, line] = value
            else:
                k.store(value, scratch + (band + line * bands) * loaded.count)

    for line in each(side):
        parts = [
            held[band, line]
            if scratch is None
            else k.load(scratch + (line * bands + band) * loaded.count, loaded)
            for band in range(bands)
        ]
        rows = _recut(k, _interleave(parts, lane, loaded.count), along * item)
        for square in range(squares):
            yield line + square * side, rows[square]


def _interleave(vectors: list[Value], unit: int, group: int) -> list[Value]:
    """Deal out units of the vectors in turn, separately within each `group` bytes."""
    half, width = len(vectors) // 2, vectors[0].lanes
    if unit == group:
        return vectors
    masks = [
        [
            second + start + part + offset + byte
            for start in range(0, width, group)
            for offset in range(0, group // 2, unit)
            for second in (0, width)
            for byte in range(unit)
        ]
        for part in (0, group // 2)
    ]
    for _ in range(half.bit_length()):
        vectors = [vectors[i].pick(mask, vectors[i + half]) for i in range(half) for mask in masks]
    return vectors


def _recut(k: Function, vectors: list[Value], size: int) -> list[Value]:
    """The same bytes, as vectors of `size`."""
    width = vectors[0].lanes
    if size >= width:
        count = size // width
        return [k.concatenate(vectors[i : i + count]) for i in range(0, len(vectors), count)]
    return [value.pick(range(i, i + size)) for value in vectors for i in range(0, width, size)]
