import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restride.shapes import ProgramShape, Shape, ShapeError, parse_layout, parse_shape
from tests.shapes.strategies import dense_layouts, sizes, value_shapes

FRAGMENTS = [
    *"()[]{},:*?-#/ \n\x00\x1b\u00a0\u0663\ud800TLESDPb012",
    *["f32", "s4[2,3]", "token[]", "<=", "->", "/*", "*/", "//", "x:", "(unknown)", "{1,0:"],
    *["sparse", "dense", "pad(", "fill(", "one", "T(", str(2**62), "9" * 30],
]


@given(value_shapes())
def test_shape_text_round_trips(shape):
    assert parse_shape(str(shape)) == shape


@given(sizes.flatmap(dense_layouts))
def test_layout_text_round_trips(layout):
    assert parse_layout(str(layout)) == layout


@settings(max_examples=30)
@given(st.lists(value_shapes(), min_size=1, max_size=3), st.sampled_from([None, "f32", "a.1-b"]))
def test_program_text_round_trips(shapes, name):
    program = ProgramShape(shapes[1:], shapes[0], [name] * len(shapes[1:]))
    assert parse_shape(program.text()) == program


@settings(max_examples=600)
@given(
    st.sampled_from(["", "(x: s4[2,<=3]{1,0:pad(2,4)fill(one)T(*,2)(1)L(2)E(4)}) -> (f32[?])"]),
    st.lists(st.tuples(st.integers(0, 80), st.integers(0, 2), st.sampled_from(FRAGMENTS))),
    st.booleans(),
)
def test_any_text_gives_a_shape_or_our_error(text, edits, validate):
    for start, length, fragment in edits:
        text = text[:start] + fragment + text[start + length :]
    try:
        shape = parse_shape(text, validate=validate)
    except ShapeError as error:
        message = str(error)
    else:
        assert parse_shape(shape.text(), validate=validate) == shape
        return
    assert re.fullmatch(r"(line \d+, )?column \d+: [ -~]+\n[ -~]+\n +\^", message)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff(f32[2,3]{0,1}, s8[])",
        "(f32[2,3]{0,1},\r\n  s8[])\r\n",
        "(f32[2,\u00a03]{0,\u202f1},\u200b\ts8[])\n",
        "( f32[2,3] dense {0,1:} , // first\r /*index=1*/ s8[/* a\nb */] ) // end",
    ],
)
def test_pasted_text_reads_like_clean_text(text):
    assert str(parse_shape(text)) == "(f32[2,3]{0,1}, s8[])"


def test_signatures_from_an_hlo_dump():
    named = parse_shape("(Arg_0.1: f32[2,3], (unknown): (s8[])) -> f32[]")
    assert named.names == ("Arg_0.1", None)
    entry = parse_shape("(f32[2,3]{0,1}, /*index=1*/s8[])->(f32[2]{0})")
    assert entry == ProgramShape(["f32[2,3]{0,1}", "s8[]"], "(f32[2])")


def test_the_notation_for_padding_is_stable():
    layout = parse_layout("{0,1:pad(3,5)fill(lowest)T(2)}")
    assert (layout.padded_dims, layout.padding_value.value, layout.tiles) == ((3, 5), 3, ((2,),))


def test_an_error_shows_the_place():
    with pytest.raises(ShapeError) as caught:
        parse_shape("\ufeff(f32[2],\r\n\ts8[3;\x1b4])\r\n")
    assert str(caught.value).splitlines() == [
        "line 2, column 6: expected ',' or ']', found ';'",
        "   s8[3;?4])",
        "       ^",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "column 1: expected a shape"),
        ("f32[3", "column 6: expected ',' or ']', found the end"),
        ("float32[3]", "writes float32 as f32"),
        ("i32[3]", "no element type for 'i32'; use one of pred"),
        ("f32[-1]", "column 5: sizes cannot be negative"),
        ("f32[\u0663]", "expected a size"),
        ("(s8[], f32[2,2]{0,0})", "column 8: invalid shape"),
        ("f32[2]{0:S(1)E(4)}", "column 14: expected '}' or an attribute"),
        ("f32[2]{0:fill(1)}", "use one of unset, zero, one"),
        ("f32[2] /* open", "a comment that never ends"),
        ("(x: f32[2])", "expected '->'"),
        ("token[3]", "column 7"),
        ("b(f32[2])", "buffer shapes"),
        *((f"f32[2]{{0:{name}(x)}}", f"{name}(...), are not supported") for name in "D#*PM"),
        ("f32[2]{0:S(1)SC(0:1)}", "split configurations"),
    ],
)
def test_errors_name_the_fault(text, message):
    with pytest.raises(ShapeError, match=re.escape(message)):
        parse_shape(text)


OVERSIZED = {
    "1 MB": "f32[]" + " " * 2**20,
    "64 levels": "(" * 1_000_000,
    "64 levels deep": "(" * 65 + ")" * 65,
    "less than 2^63": f"f32[{'9' * 1_000_000}]",
    "2^63 bytes": f"u16[{2**62}]",
    "2^63 bytes or more": f"u8[1]{{0:T({2**40},{2**40})}}",
    "dimensions, and the limit is 64": f"u8[{f'{2**62},' * 5000}0]",
    "entries, and the limit is 64": f"u8[1]{{0:T{'(1)' * 5000}}}",
    "never ends": "f32[]" + "/* " * 300_000,
}


@pytest.mark.parametrize("message", OVERSIZED)
def test_limits_are_refused_briefly(message):
    with pytest.raises(ShapeError, match=re.escape(message)) as caught:
        parse_shape(OVERSIZED[message])
    assert len(str(caught.value)) < 400


def test_the_limits_themselves_are_allowed():
    deepest = "(" * 64 + ")" * 64
    assert str(parse_shape(deepest)) == deepest
    assert parse_shape(f"u8[{2**63 - 1}]").nbytes == 2**63 - 1
    assert parse_shape(f"u8[{'0' * 5000}7]") == Shape("u8", [7])


def test_a_layout_alone_is_validated_unless_told_not_to():
    assert parse_layout("{0,0}", validate=False).minor_to_major == (0, 0)
    assert parse_layout("sparse{10}").max_elements == 10
    for text in "{0,0}", "sparse{-1}", "{0:pad(-1)}", "{0:L(0)}", "{0:E(-1)}", "{0} x", "f32[2]":
        with pytest.raises(ShapeError, match="column"):
            parse_layout(text)
