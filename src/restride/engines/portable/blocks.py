"""Run moves on plain CPU memory as NumPy assignments, each small enough to stay in the cache."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.engines.moves import LINE, Loop, Move, major_to_minor, split_address
from restride.engines.passes import Host, Pass
from restride.engines.views import view_of
from restride.grids import long_runs
from restride.shapes import partition
from restride.threads import Team

BLOCK = 512 << 10
THREAD_FROM = 2 << 20
ROUND = 128 << 20
"""About the most bytes that are moved between two checks for Ctrl-C."""

Array = NDArray[Any]


class Blocks(Pass):
    def __init__(self, moves: Sequence[Move]) -> None:
        self.moves = moves
        self.nbytes = sum(move.nbytes for move in moves)

    def run(self, sources: tuple[Any, ...], destinations: tuple[Any, ...], host: Host) -> None:
        for move in self.moves:
            copy = host.cast if move.casts else np.copyto
            for source, destination in _views(move, sources, destinations):
                _copy_in_blocks(copy, destination, source, host)

    def explain(self, host: Host) -> list[str]:
        loops = [f"  loops: {' '.join(map(str, move.loops))}" for move in self.moves[:8]]
        return [
            f"portable engine, {self.nbytes:,} bytes written",
            *loops,
            f"  kernel: the library's own assignment, in blocks of {BLOCK:,} bytes",
            f"  threads: up to {host.threads()}",
        ]


def _views(
    move: Move, sources: tuple[Any, ...], destinations: tuple[Any, ...]
) -> Iterator[tuple[Array, Array]]:
    """A pair of views for each operand that the move visits."""
    tables = [loop for loop in move.loops if any(split_address(step)[0] for step in loop[1:])]
    loops = [loop for loop in move.loops if loop not in tables] or [Loop(1, 0, 0)]
    dims, source_strides, strides = zip(*loops, strict=True)
    old, new = move.source_dtype, move.destination_dtype
    if not move.casts:
        old = new = np.dtype(
            f"u{old.itemsize}" if old.itemsize in (1, 2, 4, 8) else f"V{old.itemsize}"
        )
    if move.constant is not None:
        sources = (np.frombuffer(move.constant, np.uint8),)
    for index in product(*(range(loop.extent) for loop in tables)):
        steps = list(zip(index, tables, strict=True))
        number, offset = split_address(move.source + sum(i * loop.source for i, loop in steps))
        source = view_of(sources[number], offset, dims, source_strides, old)
        number, offset = split_address(
            move.destination + sum(i * loop.destination for i, loop in steps)
        )
        yield source, view_of(destinations[number], offset, dims, strides, new)


def _copy_in_blocks(copy: Any, destination: Array, source: Array, host: Host) -> None:
    orders = range(source.ndim), major_to_minor(source.strides)
    block = long_runs(source.shape, [(order, 1) for order in orders], BLOCK // source.itemsize)
    grid = tuple(-(-size // step) for size, step in zip(source.shape, block, strict=True))
    inner = min(range(source.ndim), key=lambda axis: abs(source.strides[axis]))
    transposes = inner != source.ndim - 1 and source.shape[inner] >= 16 and prod(grid) > 1

    def copy_piece(piece: tuple[slice, ...]) -> None:
        staging = _staging_like(source, block) if transposes else None
        for corner in product(*(range(span.start, span.stop) for span in piece)):
            where = tuple(
                slice(i * step, (i + 1) * step) for i, step in zip(corner, block, strict=True)
            )
            part = source[where]
            if staging is not None:
                staged = staging[tuple(map(slice, part.shape))]
                np.copyto(staged, part)
                part = staged
            copy(destination[where], part)

    threads = 1 if destination.nbytes < THREAD_FROM else host.threads()
    if threads == 1:
        copy_piece(tuple(slice(0, count) for count in grid))
        return
    rounds = destination.nbytes // ROUND + 1
    pieces = [partial(copy_piece, piece) for piece in partition(grid, threads * rounds, even=True)]
    for first in range(0, len(pieces), threads):
        Team(*pieces[first : first + threads]).run()


def _staging_like(source: Array, block: list[int]) -> Array:
    """A block in the source's order. Its padded rows fall in different sets of the cache."""
    order = major_to_minor(source.strides)
    dims = [block[axis] for axis in order]
    dims[-1] += -(-LINE // source.itemsize)
    return np.empty(dims, source.dtype).transpose(np.argsort(order))
