import sys

import array_api_strict
import numpy as np
import pandas as pd
import pytest
from numpy.exceptions import AxisError

import restride as rs
from tests.memory import numbered, same_bytes


def test_unlike_sizes_strides_and_dtypes(engine):
    arrays = [numbered((50, 3), "u1"), numbered((70, 50), "i2").T, numbered((50, 2))[::-1]]
    assert same_bytes(rs.concat(arrays, -1), np.concatenate(arrays, -1))
    assert same_bytes(rs.concat(iter(arrays), None), np.concatenate(arrays, None))


def test_each_operand_is_cast_directly(engine):
    arrays = [np.array([2**53 + 1]), np.array([3], "u8")]
    assert rs.concat(arrays, dtype="i8").tolist() == [2**53 + 1, 3]


@pytest.mark.parametrize("dtypes", [("U2", "U5"), (">f4", ">f4"), ("M8[D]", "M8[s]"), ("i8", "U1")])
def test_numpy_decides_the_promotion(dtypes):
    arrays = [numbered((5000,), "i8").astype(dtype) for dtype in dtypes]
    assert same_bytes(rs.stack(arrays), np.stack(arrays))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("count", [100, 20_000])
def test_many_operands_of_many_lengths(native_runs, axis, count):
    lengths = np.random.default_rng(0).integers(0, 9, count)
    shapes = [[3, 4, 5] for _ in lengths]
    for shape, length in zip(shapes, lengths, strict=True):
        shape[axis] = length
    arrays = [numbered(shape) + number for number, shape in enumerate(shapes)]
    assert same_bytes(rs.concat(arrays, axis), np.concatenate(arrays, axis))
    assert [run.kernels for run in native_runs] == [["pieces"]]


def test_many_operands_of_many_lengths_take_a_cast():
    arrays = [numbered((length,)) for length in range(20)]
    assert same_bytes(rs.concat(arrays, dtype=np.dtype("f8")), np.concatenate(arrays, dtype="f8"))


def test_many_small_unlike_operands():
    columns = [numbered((9,), dtype) for dtype in ["u1", "f4", "i2"] * 40]
    assert same_bytes(rs.stack(columns, 1), np.stack(columns, 1))


def test_strings_and_objects_keep_their_reference_counts():
    word = "x" * 50
    objects = np.array([word] * 3000, object)
    count = sys.getrefcount(word)
    joined = rs.stack([objects, objects], 1)
    assert sys.getrefcount(word) == count + joined.size
    strings = objects.astype(np.dtypes.StringDType())
    assert rs.stack([strings[:1], strings[:2]], pad="-").tolist() == [[word, "-"], [word, word]]


def test_pad_fills_the_end_of_every_axis(engine):
    result = rs.stack([np.ones((1, 2), "i2"), np.full((2, 1), 2, "i2")], axis=-1, pad=-1)
    assert result.tolist() == [[[1, 2], [1, -1]], [[-1, 2], [-1, -1]]]
    for pad in 0.0, -0.0, np.nan:
        result = rs.stack([np.ones(1), np.ones(2)], pad=pad)
        assert result[0, 1].tobytes() == np.float64(pad).tobytes()


def test_many_sequences_are_padded(native_runs):
    rows = [numbered((length % 13, 2)) for length in range(500)]
    expected = [np.pad(row, [(0, 12 - len(row)), (0, 0)], constant_values=-1) for row in rows]
    assert same_bytes(rs.stack(rows, pad=-1), np.stack(expected))
    assert [run.kernels for run in native_runs] == [["padded"]]


@pytest.mark.parametrize(
    "nested",
    [
        [[numbered((2, 3)), numbered((2, 2))], [numbered((1, 1)), numbered((4,), "i2")]],
        [[numbered((2, 2))] * 2] * 2,
        [[[1], [2.5]], [[3], [4]]],
        [numbered((2, 2, 3)), numbered((2, 2, 1))],
        numbered((3,)),
    ],
)
def test_block(engine, nested):
    assert same_bytes(rs.block(nested), np.block(nested))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtypes", ["fff", "dfb", "bBe", "?bB"])
def test_tiny_stacks_are_numpys(axis, dtypes):
    arrays = [np.arange(6).reshape(2, 3).T.astype(dtype) for dtype in dtypes]
    result, expected = rs.stack(arrays, axis), np.stack(arrays, axis)
    assert (result.flags.c_contiguous, result.flags.owndata) == (True, True)
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("shapes", [[(1,), ()], [(0, 3), (0, 4)], [(1, 3), (3,)], [(2, 1), (2, 3)]])
def test_tiny_stacks_refuse_unlike_shapes(shapes):
    with pytest.raises(ValueError, match="operand 1"):
        rs.stack([np.ones(shape) for shape in shapes])


def test_tiny_results_are_in_c_order_too():
    assert rs.concat([numbered((3, 4)).T] * 2).flags.c_contiguous


def test_order_k_follows_the_first_operand(engine):
    planes = [numbered((4, 5, 3)).transpose(2, 0, 1)] * 2
    assert rs.stack(planes, order="K").transpose(0, 2, 3, 1).flags.c_contiguous
    assert rs.concat([numbered((4, 5)).T] * 2, order="K").flags.f_contiguous
    assert rs.concat([numbered((4, 1))] * 2, axis=1, order="K").flags.c_contiguous


@pytest.mark.parametrize(
    ("how", "cuts"),
    [
        ({"count": 5}, 5),
        ({"count": 3, "uneven": True}, [4, 7]),
        ({"count": 12, "uneven": True}, 12),
        ({"sizes": [3, 0, 7]}, [3, 3]),
        ({"at": [2, -3, 99]}, [2, -3, 99]),
    ],
)
def test_split(engine, how, cuts):
    x = numbered((3, 10))
    pieces = rs.split(x, axis=-1, **how)
    assert isinstance(pieces, tuple)
    assert all(same_bytes(*pair) for pair in zip(pieces, np.array_split(x, cuts, -1), strict=True))
    assert all(piece.flags.owndata for piece in pieces)


def test_unstack_of_a_vector_and_of_nothing(engine):
    assert [(x.shape, x.item()) for x in rs.unstack(np.arange(2))] == [((), 0), ((), 1)]
    assert rs.unstack(np.zeros((0, 3))) == ()


A, B = numbered((2, 3)), numbered((2, 4))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda out: rs.concat([], out=out), ValueError, "at least one array"),
        (lambda out: rs.concat([A, A, B], out=out), ValueError, r"operand 2 has shape \(2, 4\)"),
        (lambda out: rs.concat([A] * 30 + [A[0]], out=out), ValueError, "operand 30 .*rank"),
        (lambda out: rs.concat([A, A], 2, out=out), AxisError, "axis 2"),
        (lambda out: rs.concat([A[0, 0]] * 2, out=out), ValueError, "use stack"),
        (lambda out: rs.concat([A, A], dim=0, out=out), TypeError, "pass axis="),
        (lambda out: rs.concat({"a": A}, out=out), TypeError, "restride.tree"),
        (lambda out: rs.concat([A, array_api_strict.asarray(A)], out=out), TypeError, "operand 1"),
        (lambda out: rs.concat([A, A, A.astype("M8[s]")], out=out), TypeError, "operand 2"),
        (lambda out: rs.concat([A.astype("i4"), A], dtype="i4", out=out), TypeError, "operand 1"),
        (lambda out: rs.stack(pd.DataFrame(A), out=out), TypeError, "labels"),
        (lambda out: rs.stack([A, B], out=out), ValueError, "operand 1 .*pad="),
        (lambda out: rs.stack([A.astype("u1")] * 2, pad=-1, out=out), ValueError, "hold pad=-1"),
        (lambda out: rs.stack([A.astype("i4")] * 2, pad=0.5, out=out), ValueError, "hold pad=0.5"),
        (lambda out: rs.block([[A, B], [A, A]], out=out), ValueError, "block from operand 2"),
        (lambda out: rs.block([[A], A], out=out), ValueError, "equally deep"),
        (lambda out: rs.block([(A, A)], out=out), TypeError, "tuple"),
    ],
)
def test_bad_input_is_named_and_leaves_out_untouched(call, error, message):
    out = np.zeros((4, 3), "f4")
    with pytest.raises(error, match=message):
        call(out)
    assert not out.any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda out: rs.split(A, 2, out=out), TypeError, "count=, sizes= or at="),
        (lambda out: rs.split(A, count=2, at=[1], out=out), TypeError, "exactly one"),
        (lambda out: rs.split(A, axis=1, count=2, out=out), ValueError, "uneven=True"),
        (lambda out: rs.split(A, sizes=[1, 2], out=out), ValueError, "add up to 2"),
        (lambda out: rs.split(B, axis=1, at=[3, 1], out=out), ValueError, "ascending"),
    ],
)
def test_bad_splits_leave_out_untouched(call, error, message):
    out = np.zeros((2, 1, 3), "f4")
    with pytest.raises(error, match=message):
        call(list(out))
    assert not out.any()


@pytest.mark.parametrize(
    "lists",
    [
        [[1, 2], (3,)],
        [[1], []],
        [[True], [2]],
        [[0.5], [2**53 + 1]],
        [[1], [2**63]],
        [[[1]], [[2]]],
    ],
    ids=str,
)
def test_lists_promote_one_by_one(lists):
    assert same_bytes(rs.concat(lists), np.concatenate(lists))
    as_integers = {"dtype": "i8", "casting": "unsafe"}
    assert same_bytes(rs.concat(lists, **as_integers), np.concatenate(lists, **as_integers))


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(("pad_to", "dims"), [(9, (9, 4)), ((None, 6), (5, 6)), ([5, 4], (5, 4))])
def test_padding_to_a_fixed_size_on_either_side(engine, side, pad_to, dims):
    rows = [numbered((length, 4)) for length in (5, 0, 2)]
    widths = [
        [(0, n)[:: 1 if side == "right" else -1] for n in np.subtract(dims, x.shape)] for x in rows
    ]
    expected = np.stack(
        [np.pad(x, w, constant_values=-1) for x, w in zip(rows, widths, strict=True)]
    )
    assert same_bytes(rs.stack(rows, pad=-1, pad_to=pad_to, pad_side=side), expected)


@pytest.mark.parametrize(
    ("keywords", "error", "text"),
    [
        ({"pad": 0, "pad_to": 3000}, ValueError, "operand 1 is longer on axis 0"),
        ({"pad": 0, "pad_to": (9000, 1)}, ValueError, "operands of rank 1"),
        ({"pad": 0, "pad_to": 1.5}, TypeError, "pad_to must be a size"),
        ({"pad": 0, "pad_side": "start"}, ValueError, "pad_side must be one of"),
        ({"pad_to": 9000}, TypeError, "pass pad=0"),
    ],
)
def test_an_operand_is_never_cut(keywords, error, text):
    with rs.config(engine="native"), pytest.raises(error, match=text):
        rs.stack([np.ones(2000), np.ones(4000)], **keywords)


def test_numbers_and_lists_of_them():
    for numbers in [1, 2], [1, 2.5], [True, False], [2**70, 1], [np.float32(1)] * 2, [1j, 2j]:
        assert rs.stack(numbers).dtype == np.array(numbers).dtype
        assert (
            rs.stack(numbers, -1, dtype="c8", casting="unsafe").tolist()
            == np.array(numbers, "c8").tolist()
        )
    assert same_bytes(rs.stack([[], [1, 2]], pad=0), np.array([[0, 0], [1, 2]]))
