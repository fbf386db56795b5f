"""Run moves on plain CPU memory as NumPy assignments, each small enough to stay in the cache."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.memory.views import view_of
from restride.moves.blocking import long_spans
from restride.moves.moves import LINE, Loop, Move, is_table, major_to_minor, split_address
from restride.native import tuning
from restride.settings import Host
from restride.shapes import partition
from restride.threads import Team

Array = NDArray[Any]

_STAGE_FROM = 16
"""A transposed block is staged if the source's contiguous axis has at least this many items."""


def run_moves(
    moves: Sequence[Move], sources: tuple[Any, ...], destinations: tuple[Any, ...], host: Host
) -> None:
    """Each operand is a NumPy array or an address."""
    for move in moves:
        copy = host.cast if move.operation.kind == "cast" else np.copyto
        for source, destination in _views(move, sources, destinations):
            _copy_in_blocks(copy, destination, source, host)


def _views(
    move: Move, sources: tuple[Any, ...], destinations: tuple[Any, ...]
) -> Iterator[tuple[Array, Array]]:
    """A pair of views for each operand that the move visits."""
    tables = [loop for loop in move.loops if is_table(loop.source) or is_table(loop.destination)]
    loops = [loop for loop in move.loops if loop not in tables] or [Loop(1, 0, 0)]
    dims, source_strides, strides = zip(*loops, strict=True)
    kind, old, new, constant, *_ = move.operation
    if kind != "cast":
        size = old.itemsize
        old = new = np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")
    if kind == "fill":
        sources = (np.frombuffer(constant, np.uint8),)
    for index in product(*(range(loop.extent) for loop in tables)):
        steps = list(zip(index, tables, strict=True))
        read = move.source + sum(i * loop.source for i, loop in steps)
        written = move.destination + sum(i * loop.destination for i, loop in steps)
        number, offset = split_address(read)
        source = view_of(sources[number], offset, dims, source_strides, old)
        number, offset = split_address(written)
        yield source, view_of(destinations[number], offset, dims, strides, new)


def _copy_in_blocks(copy: Any, destination: Array, source: Array, host: Host) -> None:
    orders = range(source.ndim), major_to_minor(source.strides)
    block = long_spans(
        source.shape, [(order, 1) for order in orders], tuning.PORTABLE_BLOCK // source.itemsize
    )
    grid = tuple(-(-size // step) for size, step in zip(source.shape, block, strict=True))
    inner = min(range(source.ndim), key=lambda axis: abs(source.strides[axis]))
    stages = inner != source.ndim - 1 and source.shape[inner] >= _STAGE_FROM and prod(grid) > 1

    def copy_piece(piece: tuple[slice, ...]) -> None:
        staging = _staging_like(source, block) if stages else None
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

    threads = 1 if destination.nbytes < tuning.PORTABLE_THREAD_FROM else host.threads()[0]
    if threads == 1:
        copy_piece(tuple(slice(0, count) for count in grid))
        return
    rounds = 4 * destination.nbytes // tuning.ROUND + 1
    pieces = [partial(copy_piece, piece) for piece in partition(grid, threads * rounds, even=True)]
    for first in range(0, len(pieces), threads):
        Team(*pieces[first : first + threads]).run()


def _staging_like(source: Array, block: list[int]) -> Array:
    """A block in the source's order. Its padded rows fall in different sets of the cache."""
    order = major_to_minor(source.strides)
    dims = [block[axis] for axis in order]
    dims[-1] += -(-LINE // source.itemsize)
    return np.empty(dims, source.dtype).transpose(np.argsort(order))
