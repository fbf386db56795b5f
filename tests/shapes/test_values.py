"""Element types, layouts and shapes as values."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings

from restride.shapes import (
    ElementType,
    Layout,
    PaddingValue,
    ProgramShape,
    Shape,
    ShapeError,
    SparseLayout,
    TupleShape,
    as_array_shape,
    parse_shape,
)
from tests.processes import run_python
from tests.shapes.strategies import value_shapes


def test_slow_modules_load_only_when_needed():
    script = """
import sys
from restride.shapes import PaddingValue, parse_shape
assert parse_shape("bf16[2]").nbytes == 4 and PaddingValue.LOWEST.scalar("f32") < 0
print({"ml_dtypes", "optree", "restride.shapes.pictures"} & set(sys.modules))
"""
    assert run_python(script).stdout.strip() == "set()"


@pytest.mark.parametrize("element_type", ElementType)
def test_element_types_map_to_dtypes_and_back(element_type):
    dtype = element_type.dtype
    assert dtype.itemsize == element_type.itemsize
    for spelling in dtype, dtype.type, dtype.name, element_type.name:
        assert ElementType.of(spelling) is element_type


@pytest.mark.parametrize("element_type", [t for t in ElementType if t.name[0] in "bfsu"])
def test_lowest_and_highest_fills_bound_every_value(element_type):
    dtype = element_type.dtype
    if element_type.name[0] in "su":
        expected = ml_dtypes.iinfo(dtype).min, ml_dtypes.iinfo(dtype).max
    elif np.isinf(np.array(np.inf).astype(dtype)):
        expected = -np.inf, np.inf
    else:
        expected = ml_dtypes.finfo(dtype).min, ml_dtypes.finfo(dtype).max
    fills = PaddingValue.LOWEST.scalar(dtype), PaddingValue.HIGHEST.scalar(dtype)
    assert fills == expected
    assert fills[0].dtype == dtype


def test_other_fills():
    assert [value.scalar("pred") for value in PaddingValue] == [0, 0, 1, 0, 1, 0]
    assert PaddingValue.ONE.scalar("c64") == 1
    assert PaddingValue.ZERO.scalar("f8e8m0fnu").tobytes() == b"\0"


def test_constructors_take_natural_arguments_and_freeze_them():
    dims, tile = [3, np.int64(5)], [2, 2]
    shape = Shape(np.float32, dims, Layout([1, 0], tiles=[tile]))
    dims[0] = tile[0] = 9
    assert {shape} == {Shape("f32", (3, 5), "{1,0:T(2,2)}")}
    assert str(Shape("s8", [None, 4], dynamic=[False, True])) == "s8[?,<=4]{1,0}"
    assert Shape("f32", 3) == parse_shape("f32[3]")
    assert list(TupleShape(["f32[3]", shape])) == [Shape("f32", 3), shape]
    with pytest.raises(AttributeError):
        shape.layout = None


@settings(max_examples=30)
@given(value_shapes())
def test_shapes_survive_pickling(shape):
    program = ProgramShape([shape], shape)
    assert {pickle.loads(pickle.dumps(program))} == {program}


def test_order_queries():
    layout = Layout((1, 3, 0, 2))
    assert [layout.minor(i) for i in range(4)] == [1, 3, 0, 2]
    assert [layout.major(i) for i in range(4)] == [2, 0, 3, 1]
    assert layout.logical_to_physical == (1, 3, 0, 2)
    assert layout == Layout.from_major_to_minor((2, 0, 3, 1))
    for dims in (), (2,), (0, 3), (2, 3, 0):
        assert layout.are_consecutive(dims)
    for dims in (0, 1), (3, 3):
        assert not layout.are_consecutive(dims)


@pytest.mark.parametrize(
    ("order", "minor", "major"),
    [((), 1, 1), ((0,), 1, 1), ((0, 1, 2), 1, 0), ((2, 1, 0), 0, 1), ((1, 2, 0), 0, 0)],
)
def test_monotonic_orders(order, minor, major):
    assert (Layout(order).is_dim0_minor, Layout(order).is_dim0_major) == (minor, major)


def test_layout_operations_reach_through_tuples_and_programs():
    program = parse_shape("(x: (f32[2,3]{0,1:pad(4,4)T(2)}, token[])) -> s8[4,4]sparse{2}")
    reset = "(x: (f32[2,3]{1,0:pad(4,4)T(2)}, token[])) -> s8[4,4]{1,0}"
    assert program.with_default_layout().text() == reset
    bare = program.without_layout()
    assert (program.has_layout, bare.has_layout) == (True, False)
    assert bare.text() == str(program)
    assert bare.with_layouts_from(program) == program
    assert bare.layouts_equal(bare)
    assert not bare.layouts_equal(program)


@pytest.mark.parametrize(
    ("a", "b", "compatible", "same_layouts"),
    [
        ("f32[2,3]{0,1}", "f32[2,3]", True, False),
        ("f32[2,3]", "s8[4,5]", False, True),
        ("f32[2]{0:pad(2)}", "f32[2]", True, False),
        ("token[]", "f32[]", False, False),
        ("token[]", "()", False, False),
        ("token[]", "opaque[]", False, True),
        ("(x: f32[]) -> s8[]", "(y: f32[]) -> s8[]", True, True),
        ("(f32[]) -> s8[]", "(f32[], s8[])", False, False),
    ],
)
def test_comparisons_are_symmetric(a, b, compatible, same_layouts):
    for left, right in (a, b), (b, a):
        assert parse_shape(left).is_compatible(right) == compatible
        assert parse_shape(left).layouts_equal(right) == same_layouts


@pytest.mark.parametrize(
    ("text", "dense", "sparse", "nbytes"),
    [
        ("f32[<=3]", True, False, 12),
        ("pred[9]{0:E(1)}", True, False, 2),
        ("pred[3]{0:E(32)}", True, False, 12),
        ("s4[9]sparse{2}", False, True, 18),
        ("(f32[9], (s8[], s8[]))", False, False, 16),
        ("opaque[]", False, False, 8),
    ],
)
def test_formats_and_sizes(text, dense, sparse, nbytes):
    shape = parse_shape(text)
    assert (shape.is_dense, shape.is_sparse, shape.nbytes) == (dense, sparse, nbytes)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Shape("f32", [-1]), ShapeError, "negative"),
        (lambda: Shape("f32", [2.0]), TypeError, "dims: expected an integer, got 2.0"),
        (lambda: Shape("f32", [10**5000]), ShapeError, "less than 2"),
        (lambda: Shape("f32", [2], dynamic=[]), ShapeError, "needs 1 flags"),
        (lambda: Shape("f32", [2, 3], (1, 0)), TypeError, "expected a layout"),
        (lambda: Shape("f32", [2, 3], "{0}"), ShapeError, "layout has rank 1"),
        (lambda: Shape("f32", [], SparseLayout(1)), ShapeError, "scalar"),
        (lambda: Shape("f32", [None], "{0:pad(2)}"), ShapeError, "unbounded"),
        (lambda: Shape(np.dtype("f4").newbyteorder(), []), ShapeError, "byte-swapped"),
        (lambda: Shape(np.dtype("M8[s]"), []), ShapeError, "no element type for 'datetime64"),
        (lambda: Shape(None, []), ShapeError, "no element type"),
        (lambda: parse_shape("f32[?]").nbytes, ShapeError, "has no size"),
        (lambda: parse_shape("f32[2,2]{0,0}", False).nbytes, ShapeError, "each dimension"),
        (lambda: parse_shape("f32[2]sparse{1}").offset(0), ShapeError, "sparse layout"),
        (lambda: parse_shape("f32[2]").offset(-1), IndexError, "out of bounds"),
        (lambda: parse_shape("f32[2]").offset((0, 0)), IndexError, "out of bounds"),
        (lambda: parse_shape("f32[2]").index(2), IndexError, "stores 2 elements"),
        (lambda: parse_shape(b"f32[2]"), TypeError, "got bytes"),
        (lambda: Layout((1, 0), tiles=(8, 128)), TypeError, "list of tiles"),
        (lambda: Layout("{1,0}"), TypeError, "parse_layout"),
        (lambda: Layout((1, 0)).major(-1), IndexError, "rank 2"),
        (lambda: PaddingValue.LOWEST.scalar("c64"), ShapeError, "unordered"),
        (lambda: PaddingValue.ONE.scalar("s1"), ShapeError, "only -1 and 0"),
        (lambda: TupleShape(["() -> ()"]), ShapeError, "program shape"),
        (lambda: TupleShape("f32[2]"), TypeError, "parse_shape"),
        (lambda: ProgramShape(["()"], "()", ["a b"]), ShapeError, "cannot name"),
        (lambda: ProgramShape([], "()", ["a"]), ShapeError, "0 parameter names"),
        (lambda: as_array_shape("()"), ShapeError, "one array"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
