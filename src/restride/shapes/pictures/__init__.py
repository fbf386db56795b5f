"""Pictures of layouts and partitions, for notebooks and terminals."""

from ..base import BaseShape, as_shape
from ..partitions import Partition
from .figures import Figure, partition_figure, shape_figures
from .svg import render_svg
from .text import render_text

__all__ = ["draw_svg", "draw_text"]


def draw_svg(subject: BaseShape | Partition | str) -> str:
    """An SVG document that shows a shape's layout or a partition's pieces."""
    return render_svg(_figures(subject))


def draw_text(subject: BaseShape | Partition | str) -> str:
    """The same picture as `draw_svg`, in plain ASCII."""
    return render_text(_figures(subject))


def _figures(subject: BaseShape | Partition | str) -> list[Figure]:
    if isinstance(subject, Partition):
        return [partition_figure(subject)]
    return shape_figures(as_shape(subject))
