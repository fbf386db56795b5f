"""Give an array new dense chunks, each written in one pass."""

from itertools import product
from math import isnan
from operator import getitem
from typing import Any

import dask.array as da
import dask.local
import dask.threaded
from dask.array.core import normalize_chunks
from dask.array.rechunk import old_to_new
from dask.base import get_scheduler, tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef

import restride as rs
from restride.extension import Array, Dims, DType, wrap_axis

Chunks = tuple[Dims, ...]
Slices = tuple[slice, ...]


def rechunk(x: Array, chunks: Any = "auto") -> Array:
    """Lazily cut a dask array into new C-ordered chunks.

    Args:
        x: A dask array of known chunk sizes.
        chunks: A `restride.partition` of its shape, or anything that `x.rechunk` takes.
    """
    if not isinstance(x, da.Array):
        raise TypeError(f"rechunk takes a dask array, got {type(x).__name__}; see da.from_array")
    check_sizes_known(x)
    return with_chunks(x, _normalized(chunks, x), x.dtype)


def check_sizes_known(x: Array) -> None:
    if any(map(isnan, x.shape)):
        raise ValueError(f"the shape {x.shape} is not known yet; call x.compute_chunk_sizes()")


def dense_chunks(x: Array, dtype: DType) -> Array:
    return x.map_blocks(copy_chunk, dtype, dtype=dtype, meta=_meta(x, dtype))


def with_chunks(x: Array, chunks: Chunks, dtype: DType) -> Array:
    if chunks == x.chunks:
        return dense_chunks(x, dtype)
    if not x.size:
        return da.empty_like(x, dtype=dtype, chunks=chunks)
    token = tokenize(x, chunks, dtype)
    name = f"restride-rechunk-{token}"
    layer: dict[Any, Any] = {}

    is_local = get_scheduler(collections=[x]) in (dask.threaded.get, dask.local.get_sync)

    def piece(numbers: Dims, slices: Slices) -> tuple[TaskRef, Slices]:
        old = TaskRef((x.name, *numbers))
        sizes = (along[number] for along, number in zip(x.chunks, numbers, strict=True))
        if is_local or all(part == slice(0, n) for part, n in zip(slices, sizes, strict=True)):
            return old, slices
        # A view, in a task of its own so that no more than the piece is sent between workers.
        key = f"restride-piece-{token}", len(layer)
        layer[key] = Task(key, getitem, old, slices)
        return TaskRef(key), ()

    for numbered in product(*map(enumerate, old_to_new(x.chunks, chunks))):
        key = name, *(number for number, _ in numbered)
        # An empty new chunk may meet no old one.
        axes = [cuts or [(0, slice(0, 0))] for _, cuts in numbered]
        pieces = [piece(*zip(*cuts, strict=True)) for cuts in product(*axes)]
        olds, slices = zip(*pieces, strict=True)
        layer[key] = Task(key, assemble_chunk, tuple(map(len, axes)), slices, dtype, *olds)
    graph = HighLevelGraph.from_collections(name, layer, dependencies=[x])
    return da.Array(graph, name, chunks, meta=_meta(x, dtype))


def copy_chunk(chunk: Array, target: DType) -> Array:
    """Each task keeps to one thread, since dask fills the cores with tasks."""
    with rs.config(threads=1):
        return rs.copy(chunk, dtype=target, casting="unsafe")


def assemble_chunk(grid: Dims, slices: tuple[Slices, ...], target: DType, *olds: Array) -> Array:
    """Join a grid of pieces of old chunks, which are listed in C order."""
    pieces: list[Any] = list(map(getitem, olds, slices))
    with rs.config(threads=1):
        if len(pieces) in grid:
            return rs.concat(pieces, grid.index(len(pieces)), dtype=target, casting="unsafe")
        for count in reversed(grid):
            pieces = [pieces[first : first + count] for first in range(0, len(pieces), count)]
        return rs.block(pieces[0], dtype=target, casting="unsafe")


def _meta(x: Array, dtype: DType) -> Array:
    return da.utils.meta_from_array(x, dtype=dtype)


def _normalized(chunks: Any, x: Array) -> Chunks:
    if isinstance(chunks, rs.Partition):
        return _chunks_of(chunks, x.shape)
    # As in dask's own rechunk, an axis that is left out or None keeps its chunks.
    if isinstance(chunks, dict):
        named = {wrap_axis(axis, x.ndim): along for axis, along in chunks.items()}
        chunks = [named.get(axis) for axis in range(x.ndim)]
    if isinstance(chunks, tuple | list) and len(chunks) == x.ndim:
        chunks = tuple(
            old if new is None else new for new, old in zip(chunks, x.chunks, strict=True)
        )
    normal: Chunks = normalize_chunks(chunks, x.shape, dtype=x.dtype, previous_chunks=x.chunks)
    return normal


def _chunks_of(pieces: rs.Partition, dims: Dims) -> Chunks:
    if pieces.dims != dims:
        raise ValueError(f"the partition is of shape {pieces.dims}, but the array has {dims}")
    chunks: list[Dims] = [(size,) for size in dims]
    step = len(pieces)
    for depth, (axis, count) in enumerate(zip(pieces.axes, pieces.counts, strict=True)):
        step //= count
        chunks[axis] = tuple(pieces.bounds(position * step)[depth][1] for position in range(count))
    return tuple(chunks)
