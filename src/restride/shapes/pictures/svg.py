"""Figures as SVG."""

from collections.abc import Sequence
from html import escape
from itertools import accumulate, product

from .figures import ELLIPSIS, Figure, Grid, heading

_FONT_SIZE = 13
_CHARACTER_WIDTH = 8
_LINE_HEIGHT = 19
_CELL_HEIGHT = 26
_MARGIN = 12
_INK, _FAINT_INK, _PADDING_FILL = "#1f2328", "#656d76", "#f0f1f3"
# A prime number of shades, so that power-of-two grids do not repeat them down a column.
_SHADES = ("#cfe3f7", "#fde2bd", "#d3edcf", "#f6d3dc", "#e1d8f3", "#faf3b9", "#c9ece8")


def render_svg(figures: Sequence[Figure]) -> str:
    """The figures one below the other, as a document with its own background."""
    page = _Page()
    for figure in figures:
        page.paragraph(figure.title, fill=_INK, font_weight="bold")
        for note in figure.notes:
            page.paragraph(note, fill=_FAINT_INK)
        for grid in figure.grids:
            page.grid(grid)
        page.bottom += _MARGIN
    width, height = page.right + _MARGIN, page.bottom
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-size="{_FONT_SIZE}" '
            'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace">',
            f'<rect width="{width}" height="{height}" fill="white"/>',
            *page.elements,
            "</svg>\n",
        ]
    )


class _Page:
    """SVG elements, and the corner of the space that they fill so far."""

    def __init__(self) -> None:
        self.elements: list[str] = []
        self.right = self.bottom = _MARGIN

    def add(self, tag: str, text: str = "", **attributes: object) -> None:
        listed = " ".join(f'{key.replace("_", "-")}="{value}"' for key, value in attributes.items())
        self.elements.append(f"<{tag} {listed}>{escape(text)}</{tag}>")

    def paragraph(self, text: str, **style: str) -> None:
        self.add("text", text, x=_MARGIN, y=self.bottom + _FONT_SIZE, **style)
        self.right = max(self.right, _MARGIN + len(text) * _CHARACTER_WIDTH)
        self.bottom += _LINE_HEIGHT

    def grid(self, grid: Grid) -> None:
        if grid.label:
            self.bottom += _MARGIN
            self.paragraph(grid.label, fill=_INK)
        widths = [max(_CELL_HEIGHT, (n + 1) * _CHARACTER_WIDTH) for n in grid.column_widths]
        left = _MARGIN + (grid.heading_width + 1) * _CHARACTER_WIDTH
        xs = list(accumulate(widths, initial=left))
        ys = [self.bottom + _CELL_HEIGHT * (row + 1) for row in range(len(grid.rows) + 1)]

        for x, width, column in zip(xs, widths, grid.columns, strict=False):
            self._centred(heading(column), x, x + width, self.bottom, _FAINT_INK)
        for y, row, cells in zip(ys, grid.rows, grid.cells, strict=False):
            self._centred(heading(row), _MARGIN, left, y, _FAINT_INK)
            for x, width, cell in zip(xs, widths, cells, strict=False):
                if cell:
                    fill = _PADDING_FILL if cell.is_padding else _SHADES[cell.shade % len(_SHADES)]
                    box = {"x": x, "y": y, "width": width, "height": _CELL_HEIGHT}
                    self.add("rect", "", **box, fill=fill, stroke="white")
                ink = _INK if cell and not cell.is_padding else _FAINT_INK
                self._centred(cell.text if cell else ELLIPSIS, x, x + width, y, ink)
        self._outlines(grid, xs, ys)
        self.right, self.bottom = max(self.right, xs[-1]), ys[-1]

    def _centred(self, text: str, left: int, right: int, top: int, ink: str) -> None:
        baseline = top + (_CELL_HEIGHT + _FONT_SIZE) // 2 - 2
        self.add("text", text, x=(left + right) // 2, y=baseline, text_anchor="middle", fill=ink)

    def _outlines(self, grid: Grid, xs: list[int], ys: list[int]) -> None:
        outer: list[str] = []
        inner: list[str] = []
        for (r, y), (c, x) in product(enumerate(ys), enumerate(xs)):
            if r < len(grid.rows) and (level := grid.outline((r, c - 1), (r, c))) is not None:
                (inner if level else outer).append(f"M{x} {y}V{ys[r + 1]}")
            if c < len(grid.columns) and (level := grid.outline((r - 1, c), (r, c))) is not None:
                (inner if level else outer).append(f"M{x} {y}H{xs[c + 1]}")
        for strokes, ink, thickness in (inner, _FAINT_INK, 0.7), (outer, _INK, 2):
            if strokes:
                path = "".join(strokes)
                self.add(
                    "path", d=path, stroke=ink, stroke_width=thickness, stroke_linecap="square"
                )
