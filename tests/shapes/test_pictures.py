import runpy
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings

from restride.shapes import ProgramShape, parse_shape, partition
from restride.shapes.pictures import draw_svg, draw_text
from restride.shapes.pictures.figures import shape_figures
from tests.shapes.strategies import dense_shapes, value_shapes

DOCS_PICTURES = Path(__file__).parents[2] / "docs" / "pictures"


def svg_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).findall("{*}text")]


def test_a_partition_as_text():
    assert draw_text(partition("f32[2,3]{0,1}", 2)).splitlines()[3:] == [
        "    0   1   2",
        "  +---+-------+",
        "0 | 0 | 1   1 |",
        "1 | 0 | 1   1 |",
        "  +---+-------+",
    ]


@given(dense_shapes())
def test_cells_hold_true_offsets_and_mark_true_padding(shape):
    (figure,) = shape_figures(shape)
    assert bool(figure.grids) == bool(shape.size)
    for grid in figure.grids:
        for row, cells in zip(grid.rows, grid.cells, strict=True):
            for column, cell in zip(grid.columns, cells, strict=True):
                assert (shape.index(cell.number) is None) == cell.is_padding
                if shape.rank == 2 and not cell.is_padding:
                    assert shape.index(cell.number) == (row, column)


@settings(max_examples=30)
@given(value_shapes())
def test_every_shape_draws_under_its_own_name(shape):
    title = draw_text(shape).splitlines()[0]
    assert str(shape).startswith(title.removesuffix("..."))
    assert svg_texts(shape._repr_svg_())[0] == title


def test_notation_does_not_become_markup():
    program = ProgramShape(["f32[<=2]"], "()", ["x"])
    assert svg_texts(draw_svg(program))[0] == "(x: f32[<=2]) -> ()"


def test_huge_subjects_are_cropped_around_their_edges():
    texts = svg_texts(draw_svg("u8[9,1000000,1000000]{2,1,0:T(8,128)}"))
    assert {"127", "128", "999999", "...", "the first 4 of 9 planes are shown"} <= set(texts)
    assert len(texts) < 600
    assert "999999999999" in svg_texts(partition((10**6, 10**6), 10**12)._repr_svg_())


@pytest.mark.parametrize(
    ("text", "remark"),
    [("f32[?]", "has no size"), ("f32[2,2]{0,0}", "invalid"), ("f32[4]sparse{2}", "room for 2")],
)
def test_shapes_without_offsets_say_why(text, remark):
    assert remark in draw_text(parse_shape(text, validate=False))


def test_the_manual_has_current_pictures():
    for name, subject in runpy.run_path(DOCS_PICTURES / "regenerate.py")["PICTURES"].items():
        assert (DOCS_PICTURES / f"{name}.svg").read_text() == draw_svg(subject)
