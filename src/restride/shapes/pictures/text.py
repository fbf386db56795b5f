"""Figures as plain ASCII."""

from collections.abc import Iterable, Iterator, Sequence

from .figures import ELLIPSIS, Figure, Grid, heading


def render_text(figures: Sequence[Figure]) -> str:
    """The figures one below the other. Only the outermost tiles are outlined."""
    blocks = []
    for figure in figures:
        blocks.append([figure.title, *figure.notes])
        blocks += [list(_grid_lines(grid)) for grid in figure.grids]
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks)


def _grid_lines(grid: Grid) -> Iterator[str]:
    widths, margin = grid.column_widths, grid.heading_width
    rows, columns = range(len(grid.rows) + 1), range(len(grid.columns) + 1)
    walls = {(r, c) for r in rows[:-1] for c in columns if grid.outline((r, c - 1), (r, c)) == 0}
    rules = {(r, c) for r in rows for c in columns[:-1] if grid.outline((r - 1, c), (r, c)) == 0}

    def line(label: str, joints: Sequence[str], parts: Sequence[str]) -> str:
        body = "".join(joint + part for joint, part in zip(joints, [*parts, ""], strict=True))
        return f"{label:>{margin}} {body}"

    def fields(texts: Iterable[str]) -> list[str]:
        return [f" {text:>{width}} " for text, width in zip(texts, widths, strict=True)]

    def corner(row: int, column: int) -> str:
        on_wall = (row - 1, column) in walls or (row, column) in walls
        on_rule = (row, column - 1) in rules or (row, column) in rules
        return " -|+"[2 * on_wall + on_rule]

    if grid.label:
        yield grid.label
    yield line("", " " * len(columns), fields(map(heading, grid.columns)))
    for r in rows:
        if any((r, c) in rules for c in columns):
            dashes = [("-" if (r, c) in rules else " ") * (widths[c] + 2) for c in columns[:-1]]
            yield line("", [corner(r, c) for c in columns], dashes)
        if r < len(grid.rows):
            texts = fields(cell.text if cell else ELLIPSIS for cell in grid.cells[r])
            joints = ["|" if (r, c) in walls else " " for c in columns]
            yield line(heading(grid.rows[r]), joints, texts)
