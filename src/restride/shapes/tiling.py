"""The rule that places a dense array's elements, as data.

To lay an array out, permute it by `Tiling.order` and pad it to `Tiling.padded`. Then, for each
stage, reshape to `merged`, pad to `padded`, reshape to `split` and permute by `permutation`.
Last, flatten it and pad it from `size` to `aligned_size`. Offsets follow one element through the
same steps.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from .layouts import Layout, Tile

Dims = tuple[int, ...]


class TileStage(NamedTuple):
    """What one tile does to the dimensions that it is given."""

    merged: Dims
    """The dimensions after prepending ones for a long tile and merging those marked `*`."""
    padded: Dims
    """`merged`, with each tiled dimension rounded up to a multiple of the tile."""
    split: Dims
    """`padded`, with each tiled dimension split into a count and an extent."""
    permutation: Dims
    """The axes of `split` as stored: untouched ones, then all counts, then all extents."""

    @classmethod
    def of(cls, dims: Dims, tile: Tile) -> "TileStage":
        """The stage that applies `tile` to `dims`."""
        dims = (1,) * (len(tile) - len(dims)) + dims
        untouched = dims[: -len(tile)]
        merged, padded, split = list(untouched), list(untouched), list(untouched)
        size = 1
        for dim, extent in zip(dims[-len(tile) :], tile, strict=True):
            size *= dim
            if extent != "*":
                merged.append(size)
                padded.append(round_up(size, extent))
                split += padded[-1] // extent, extent
                size = 1
        first, end = len(untouched), len(split)
        permutation = (*range(first), *range(first, end, 2), *range(first + 1, end, 2))
        return cls(tuple(merged), tuple(padded), tuple(split), permutation)

    @property
    def tiled(self) -> Dims:
        """The dimensions that the stage leaves behind."""
        return _permute(self.split, self.permutation)

    @property
    def extents(self) -> Dims:
        """The dimensions of one tile."""
        return self.tiled[len(self.merged) :]

    def forward(self, offset: int) -> int:
        """Where the stage moves the element at `offset`."""
        offset = ravel(unravel(offset, self.merged), self.padded)
        return ravel(_permute(unravel(offset, self.split), self.permutation), self.tiled)

    def backward(self, offset: int) -> int | None:
        """Where the element at `offset` came from, or None if the stage added it as padding."""
        index = _unpermute(unravel(offset, self.tiled), self.permutation)
        index = unravel(ravel(index, self.split), self.padded)
        return ravel(index, self.merged) if within(index, self.merged) else None


class Tiling(NamedTuple):
    """The steps from an array's logical dimensions to its stored elements."""

    order: Dims
    """The logical dimension numbers, slowest-varying first."""
    dims: Dims
    """The array's sizes in that order."""
    padded: Dims
    """`dims`, widened to the layout's padded dimensions."""
    stages: tuple[TileStage, ...]
    """One stage for each tile, outermost first."""
    size: int
    """The number of stored elements before `L` rounds it up."""
    aligned_size: int
    """The number of stored elements."""

    @classmethod
    def of(cls, dims: Dims, layout: Layout) -> "Tiling":
        """The tiling of an array with these logical sizes, for which `layout` must be valid."""
        order = layout.major_to_minor
        stored = padded = _permute(layout.padded_dims or dims, order)
        stages = []
        for tile in layout.tiles:
            stages.append(TileStage.of(stored, tile))
            stored = stages[-1].tiled
        size = prod(stored)
        aligned_size = round_up(size, layout.tail_alignment)
        return cls(order, _permute(dims, order), padded, tuple(stages), size, aligned_size)

    def trace(self, index: Sequence[int]) -> list[int]:
        """The offset of the element at a logical `index`: untiled, then after each stage."""
        offsets = [ravel(_permute(index, self.order), self.padded)]
        for stage in self.stages:
            offsets.append(stage.forward(offsets[-1]))
        return offsets

    def locate(self, offset: int) -> Dims | None:
        """The logical index of the element stored at `offset`, or None for padding."""
        if offset >= self.size:
            return None
        for stage in reversed(self.stages):
            if (earlier := stage.backward(offset)) is None:
                return None
            offset = earlier
        index = unravel(offset, self.padded)
        return _unpermute(index, self.order) if within(index, self.dims) else None


def within(index: Sequence[int], dims: Dims) -> bool:
    """Whether `index` names an element of an array with these sizes."""
    return len(index) == len(dims) and all(0 <= i < n for i, n in zip(index, dims, strict=True))


def round_up(size: int, multiple: int) -> int:
    """The least multiple of `multiple` that holds `size`."""
    return size + -size % multiple


def ravel(index: Sequence[int], dims: Dims) -> int:
    """The offset of `index` in a row-major array with these sizes."""
    offset = 0
    for coordinate, size in zip(index, dims, strict=True):
        offset = offset * size + coordinate
    return offset


def unravel(offset: int, dims: Dims) -> Dims:
    """The index at `offset` in a row-major array with these sizes."""
    index = []
    for size in reversed(dims):
        offset, coordinate = divmod(offset, size)
        index.append(coordinate)
    return tuple(reversed(index))


def _permute(values: Sequence[int], permutation: Dims) -> Dims:
    return tuple([values[axis] for axis in permutation])


def _unpermute(values: Dims, permutation: Dims) -> Dims:
    return tuple([value for _, value in sorted(zip(permutation, values, strict=True))])
