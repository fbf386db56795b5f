"""What a picture shows, whatever it is drawn with: grids of numbered cells, cropped to fit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from math import prod
from typing import NamedTuple

from ..arrays import Shape
from ..base import BaseShape
from ..checks import ShapeError, abridge
from ..layouts import Layout, PaddingValue, SparseLayout
from ..partitions import Partition
from ..tiling import Dims, Tiling, round_up, unravel, within

ELLIPSIS = "..."
_MAX_UNCROPPED = 16
_CROPPED_HEAD = 3
_MAX_GRIDS = 4
_MAX_ARRAYS = 6


class Cell(NamedTuple):
    number: int
    shade: int
    """Cells that belong together share a shade."""
    regions: tuple[int, ...] = ()
    """The tiles or the piece around the cell, outermost first. Outlines run where they differ."""
    is_padding: bool = False

    @property
    def text(self) -> str:
        return f"({self.number})" if self.is_padding else str(self.number)


class Grid(NamedTuple):
    """A plane of an array. Among its rows, columns and cells, None marks a stretch left out."""

    label: str
    rows: list[int | None]
    columns: list[int | None]
    cells: list[list[Cell | None]]

    @property
    def column_widths(self) -> list[int]:
        """The characters that each column takes: the same for all but those left out."""
        texts = [cell.text for row in self.cells for cell in row if cell]
        width = max(map(len, [*texts, *map(heading, self.columns)]))
        return [len(ELLIPSIS) if column is None else width for column in self.columns]

    @property
    def heading_width(self) -> int:
        """The characters in the longest row heading."""
        return max(len(heading(row)) for row in self.rows)

    def outline(self, one: tuple[int, int], other: tuple[int, int]) -> int | None:
        """The outermost level of region that ends between two positions, if any does."""
        regions = []
        for row, column in one, other:
            if not (0 <= row < len(self.rows) and 0 <= column < len(self.columns)):
                continue
            if (cell := self.cells[row][column]) is None:
                return None
            regions.append(cell.regions)
        if len(regions) == 1:
            return 0 if regions[0] else None
        levels = enumerate(zip(*regions, strict=True))
        return next((level for level, (ours, theirs) in levels if ours != theirs), None)


class Figure(NamedTuple):
    title: str
    notes: list[str]
    grids: Sequence[Grid] = ()


def heading(index: int | None) -> str:
    """The label of a row or a column."""
    return ELLIPSIS if index is None else str(index)


def shape_figures(shape: BaseShape) -> list[Figure]:
    """One figure for each of the first few arrays in `shape`."""
    if isinstance(shape, Shape):
        return [_array_figure(shape, abridge(shape))]
    arrays = [(path, node) for path, node in shape.subshapes() if isinstance(node, Shape)]
    notes = [f"arrays: {len(arrays)}"]
    if len(arrays) > _MAX_ARRAYS:
        notes.append(f"the first {_MAX_ARRAYS} are shown")
    return [Figure(abridge(shape), notes)] + [
        _array_figure(array, abridge(f"{list(path)} {array}"))
        for path, array in arrays[:_MAX_ARRAYS]
    ]


def partition_figure(pieces: Partition) -> Figure:
    """The figure whose cells hold the number of their piece."""

    def cell(index: Dims) -> Cell:
        piece = pieces.locate(index)
        return Cell(piece, shade=piece, regions=(piece,))

    # Dimensions that are not cut all look alike, so they appear only to complete the plane.
    uncut = [axis for axis in range(len(pieces.dims)) if axis not in pieces.axes]
    axes = [*pieces.axes, *uncut][: max(2, len(pieces.axes))]
    first, last = pieces[0], pieces[-1]
    edges = {axis: (first[axis].stop, last[axis].start) for axis in axes}
    grids, notes = _grids(pieces.dims, axes, edges, cell)
    counts = " x ".join(map(str, pieces.counts))
    title = abridge(f"{list(pieces.dims)} cut {counts} along dimensions {list(pieces.axes)}")
    return Figure(title, [f"pieces: {len(pieces)}; each cell shows its piece", *notes], grids)


def _array_figure(shape: Shape, title: str) -> Figure:
    try:
        size = f"bytes: {shape.nbytes}"
        if isinstance(shape.layout, SparseLayout):
            room = f"room for {shape.layout.max_elements} elements and their coordinates"
            return Figure(title, [f"{size}; {room}", "sparse elements have no fixed offsets"])
        tiling = shape.tiling()
    except ShapeError as error:
        # A notebook draws every value it displays, so an odd shape gets a remark and no traceback.
        return Figure(title, [str(error)])
    if shape.size == 0:
        return Figure(title, [f"{size}; no elements"])

    dims, layout = shape.dims, shape.dense_layout
    tile = _first_tile(layout)
    stored = tuple(round_up(n, tile.get(axis, 1)) for axis, n in enumerate(shape.padded_dims))
    # An array that filled the padding would be stored alike, which gives padding its offsets.
    filled = Tiling.of(stored, layout.replace(padded_dims=()))

    def cell(index: Dims) -> Cell:
        untiled, *staged = offsets = filled.trace(index)
        tiles = tuple(n // prod(s.extents) for n, s in zip(staged, filled.stages, strict=True))
        shade = tiles[0] if tiles else untiled // prod(filled.padded[-1:])
        return Cell(offsets[-1], shade, tiles, is_padding=not within(index, dims))

    edges = {axis: (tile.get(axis, 0), size) for axis, size in enumerate(dims)}
    grids, notes = _grids(stored, tiling.order, edges, cell)
    if padding := tiling.aligned_size - shape.size:
        note = f"padding, in parentheses: {padding} of {tiling.aligned_size} slots"
        if layout.padding_value is not PaddingValue.UNSET:
            note += f"; fill: {layout.padding_value}"
        if beyond := tiling.aligned_size - prod(stored):
            note += f"; {beyond} lie outside the grid"
        notes.insert(0, note)
    return Figure(title, [f"{size}; each cell shows its offset in elements", *notes], grids)


def _first_tile(layout: Layout) -> dict[int, int]:
    """The outermost tile's extent along each logical dimension that it does not merge."""
    entries = layout.tiles[0][::-1] if layout.tiles else ()
    sides = zip(layout.minor_to_major, pairwise((*entries, 1)), strict=False)
    return {axis: extent for axis, (extent, outer) in sides if extent != "*" and outer != "*"}


def _grids(
    dims: Dims,
    axes: Sequence[int],
    edges: Mapping[int, Iterable[int]],
    cell: Callable[[Dims], Cell],
) -> tuple[list[Grid], list[str]]:
    """Grids of the last two of `axes`, for the first indices of the others, and notes on them."""
    outer, plane = axes[:-2], sorted(axes[-2:])
    # A vector is drawn as one row, and a scalar as one cell.
    missing: list[list[int | None]] = [[0]] * (2 - len(plane))
    rows, columns = missing + [_visible(dims[axis], edges[axis]) for axis in plane]
    outer_dims = tuple(dims[axis] for axis in outer)

    def grid(number: int) -> Grid:
        fixed = dict(zip(outer, unravel(number, outer_dims), strict=True))

        def at(row: int | None, column: int | None) -> Cell | None:
            if row is None or column is None:
                return None
            index = fixed | dict(zip(reversed(plane), (column, row), strict=False))
            return cell(tuple(index.get(axis, 0) for axis in range(len(dims))))

        label = ", ".join(":" if a in plane else str(fixed.get(a, 0)) for a in range(len(dims)))
        cells = [[at(row, column) for column in columns] for row in rows]
        return Grid(f"[{label}]" if len(dims) > 2 else "", rows, columns, cells)

    planes = prod(outer_dims)
    notes = [f"the first {_MAX_GRIDS} of {planes} planes are shown"] if planes > _MAX_GRIDS else []
    return [grid(number) for number in range(min(planes, _MAX_GRIDS))], notes


def _visible(size: int, edges: Iterable[int]) -> list[int | None]:
    """The indices to draw: all of a short axis, or else its ends and both sides of each edge."""
    if size <= _MAX_UNCROPPED:
        return list(range(size))
    wanted = {*range(_CROPPED_HEAD), size - 1, *(i for edge in edges for i in (edge - 1, edge))}
    visible: list[int | None] = []
    for index in sorted(i for i in wanted if 0 <= i < size):
        if index and index - 1 not in wanted:
            visible.append(None)
        visible.append(index)
    return visible
