"""Moves of elements that lie several to a byte.

They come folded as if each element had a byte of its own. Loops that step within a real byte are
the *fields* of that side.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from restride.engines.moves import Loop, Move, major_to_minor
from restride.engines.native.arrangement import Part
from restride.engines.native.conversions import COPY, PACKED, Conversion, Scalar
from restride.engines.native.strategies.chains import cell_of, chained, steps_through
from restride.engines.native.strategies.parts import part_for
from restride.engines.native.targets import Target

SOURCE, DESTINATION = 1, 2
"""Where a `Loop` holds each side's stride."""


class Packing(NamedTuple):
    """How many elements share a byte, on each side."""

    source: int
    destination: int


def packed_parts(move: Move, packing: Packing, target: Target) -> list[Part] | None:
    """None unless the move covers whole bytes."""
    if move.constant is not None:
        packing = Packing(1, packing.destination)
        move = move._replace(constant=move.constant * packing.destination)
    loops: Sequence[Loop] | None = move.loops
    for side, count in (SOURCE, packing.source), (DESTINATION, packing.destination):
        loops = None if loops is None else _with_fields(loops, side, count)
    if loops is None or move.source % packing.source or move.destination % packing.destination:
        return None
    move = move._replace(loops=tuple(loops))
    if move.constant or all(loop.source == loop.destination for loop in _fields(move, packing)):
        return [_part(move, packing, target)]

    # The fields part company: unpack a cell, move its elements, and pack them.
    cell = move._replace(loops=cell_of(loops, 1))
    _, *strides = zip(*cell.loops, strict=True)
    orders = [
        major_to_minor(side) for side, count in zip(strides, packing, strict=True) if count > 1
    ]
    unpack = [Packing(packing.source, 1)] if packing.source > 1 else []
    pack = [Packing(1, packing.destination)] if packing.destination > 1 else []
    packings = [*unpack, Packing(1, 1), *pack]
    steps = [
        _part(*step, target) for step in zip(steps_through(cell, orders), packings, strict=True)
    ]
    return list(chained(_in_bytes(move, packing), cell, steps))


def _with_fields(loops: Sequence[Loop], side: int, count: int) -> list[Loop] | None:
    """Split loops so that some fill exactly one byte. None if the others do not step by bytes."""
    result, filled = [], 1
    for loop in sorted(loops, key=lambda loop: abs(loop[side])):
        if filled < count:
            extent, source, destination = loop
            inside = min(extent, count // filled)
            if loop[side] != filled or extent % inside or count % (filled * inside):
                return None
            filled *= inside
            result.append(Loop(inside, source, destination))
            loop = Loop(extent // inside, source * inside, destination * inside)
        if loop.extent > 1:
            if loop[side] % count:
                return None
            result.append(loop)
    return result if filled == count else None


def _fields(move: Move, packing: Packing) -> list[Loop]:
    return [
        loop
        for loop in move.loops
        if 0 < loop.source < packing.source or 0 < loop.destination < packing.destination
    ]


def _in_bytes(move: Move, packing: Packing) -> Move:
    old, new = packing
    loops = [Loop(extent, source // old, step // new) for extent, source, step in move.loops]
    return move._replace(
        loops=tuple(loops), source=move.source // old, destination=move.destination // new
    )


def _part(move: Move, packing: Packing, target: Target) -> Part:
    """For a move whose fields stay together, and so are one scalar on a side that is not packed."""
    count, fields = max(packing), _fields(move, packing)
    loose = Scalar("bool" if move.source_dtype.kind == "b" else "loose", count)
    old, new = (loose if each < count else PACKED for each in packing)
    move = move._replace(
        loops=tuple([loop for loop in move.loops if loop not in fields]),
        source_dtype=np.dtype(f"u{old.size}"),
        destination_dtype=np.dtype(f"u{new.size}"),
    )
    conversion = COPY if old == new else Conversion(old, new)
    return part_for(_in_bytes(move, packing).simplified(), conversion, target)
