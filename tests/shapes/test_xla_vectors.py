"""Known answers from XLA."""

import itertools

import numpy as np
import pytest

from restride.shapes import (
    Layout,
    OpaqueShape,
    ProgramShape,
    Shape,
    ShapeError,
    ShapeTree,
    SparseLayout,
    TokenShape,
    TupleShape,
    parse_shape,
    partition,
)

OUR_NAMES = {
    "padded_dimensions": "padded_dims",
    "tail_padding_alignment": "tail_alignment",
    "element_size_in_bits": "element_bits",
}
# These faults cannot be built as values here, so their text must be what is refused.
UNREPRESENTABLE = {
    "tuple_layout": "(){0}",
    "sparse_padded": "f32[2,3]sparse{4:pad(2,3)}",
    "sparse_tiled": "f32[2,3]sparse{4:T(2,2)}",
}


def build_layout(fields):
    if fields is None:
        return None
    if "max_sparse_elements" in fields:
        return SparseLayout(fields["max_sparse_elements"])
    return Layout(**{OUR_NAMES.get(name, name): value for name, value in fields.items()})


def build(fields):
    match fields["type"]:
        case "tuple":
            return TupleShape(map(build, fields["elements"]))
        case "token":
            return TokenShape()
        case "opaque":
            return OpaqueShape()
    layout, dynamic = build_layout(fields["layout"]), fields.get("dynamic")
    return Shape(fields["type"], fields["dims"], layout, dynamic=dynamic, validate=False)


def array_of(case):
    return Shape("f32", case["dims"], Layout(case["minor_to_major"], tiles=case.get("tiles", ())))


def nested(structure):
    return Shape("f32", [2]) if structure == 0 else TupleShape(map(nested, structure))


def or_none(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except ShapeError:
        return None


@pytest.fixture
def cases(xla_vectors):
    return lambda *groups: [case for group in groups for case in xla_vectors[group]]


def test_partition_counts(cases):
    for case in cases("partition_counts", "partition_counts_observed", "partition_header_examples"):
        assert list(partition(array_of(case), case["target"]).counts) == case["counts"], case


def test_partition_pieces(cases):
    for case in cases("partition_pieces"):
        pieces = partition(array_of(case), counts=case["counts"])
        bounds = [list(map(list, pieces.bounds(i))) for i in range(len(pieces))]
        assert bounds == case["partitions"], case


def test_partition_ranges(cases):
    for case in cases("partition_header_examples"):
        pieces = partition(case["dims"], case["target"])
        ranges = [tuple([piece[a].start, piece[a].stop] for a in pieces.axes) for piece in pieces]
        assert ranges == list(itertools.product(*case["ranges"])), case


def test_layout_validity(cases):
    for case in cases("layout_validity", "layout_validity_derived"):
        if case["reason"] in UNREPRESENTABLE:
            assert or_none(parse_shape, UNREPRESENTABLE[case["reason"]]) is None
            continue
        shape = build(case["shape"])
        if case["valid"]:
            shape.validate(allow_missing_layouts=case["allow_missing"])
        else:
            with pytest.raises(ShapeError):
                shape.validate(allow_missing_layouts=case["allow_missing"])


def test_is_padded(cases):
    for case in cases("is_padded"):
        assert build(case["shape"]).is_padded == case["expected"], case


def test_layouts_equal(cases):
    for case in cases("layouts_equal"):
        a, b = build(case["a"]), build(case["b"])
        assert a.layouts_equal(b) == b.layouts_equal(a) == case["expected"], case


def test_copy_layout(cases):
    for case in cases("copy_layout"):
        source, destination = build(case["src"]), build(case["dst"])
        copied = or_none(destination.with_layouts_from, source)
        assert (copied is not None) == case["ok"], case
        if case["ok"]:
            assert copied.layouts_equal(source), case
            assert copied.is_compatible(destination), case


def test_printing(cases):
    for case in cases("human_strings"):
        assert str(build(case["shape"])) == case["text"]


def test_program_text(cases):
    for case in cases("program_strings"):
        program = ProgramShape(map(build, case["parameters"]), build(case["result"]), case["names"])
        assert str(program) == case["text"]
        assert parse_shape(case["text"]) == program.with_default_layout()


def test_parsing(cases):
    for case in cases("parse"):
        expected = case["shape"] and build(case["shape"])
        assert or_none(parse_shape, case["text"], validate=False) == expected, case


def test_canonical_text(cases):
    for case in cases("parse_observed"):
        shape = or_none(parse_shape, case["text"], validate=False)
        assert (None if shape is None else str(shape)) == case["canonical"], case


def test_byte_sizes(cases):
    kinds = "", "_derived", "_observed", "_divergent"
    for case in cases(*(f"byte_sizes{kind}" for kind in kinds)):
        assert build(case["shape"]).nbytes == case["bytes"], case


def test_offsets(cases):
    for case in cases("linear_index", "tiled_index"):
        assert array_of(case).offset(case["index"]) == case["offset"], case
        assert array_of(case).index(case["offset"]) == tuple(case["index"]), case


def test_whole_offset_maps(cases):
    for case in cases("tiled_maps_observed"):
        shape = array_of(case)
        assert list(map(shape.offset, np.ndindex(shape.dims))) == case["offsets"], case


def test_combined_dimensions(cases):
    for case in cases("combined_dims"):
        starred, merged = array_of(case), array_of(case["same_as"])
        assert starred.nbytes == merged.nbytes
        for ours, theirs in zip(np.ndindex(starred.dims), np.ndindex(merged.dims), strict=True):
            assert starred.offset(ours) == merged.offset(theirs)


def test_tree_structure(cases):
    for case in cases("shape_tree", "shape_tree_index_table"):
        tree = ShapeTree(nested(case["structure"]))
        facts = {
            "structure": case["structure"],
            "node_count": len(tree),
            "preorder": [list(path) for path, _ in tree],
            "leaves": [list(path) for path, _ in tree.leaves()],
            "invalid_paths": [path for path in case.get("invalid_paths", []) if path not in tree],
            "table": list(map(list, tree.index_table)),
        }
        assert {name: facts[name] for name in case} == case


def test_tree_copy(cases):
    for case in cases("shape_tree_copy"):
        source = ShapeTree.from_values(nested(case["src"]), case["src_values"])
        tree = ShapeTree.from_values(nested(case["dst"]), case["dst_values"])
        tree.copy_subtree(source, case["src_path"], case["dst_path"])
        assert [value for _, value in tree] == case["result"], case
