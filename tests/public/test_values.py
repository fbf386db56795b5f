"""No value turns into another, no stale byte shows, and no call depends on an earlier one."""

import ml_dtypes
import numpy as np
import pytest

import restride as rs
from tests.memory import leave_stale_memory, numbered, same_bytes
from tests.processes import run_python

PADDED = np.dtype("u1,f8", align=True)
NESTED = np.dtype([("pairs", PADDED, 2), ("last", "u1")], align=True)


def bytes_of(x):
    return x[..., None].view("u1")


@pytest.mark.parametrize(
    "move",
    [
        rs.transpose,
        lambda x, **keywords: rs.concat([x[:3], x[3:]], **keywords),
        lambda x, **keywords: rs.stack([x[0], *x[1:, :9]], pad=1, **keywords),
        lambda x, **keywords: rs.block([[x]], **keywords),
    ],
)
def test_a_cast_to_a_padded_record_leaves_its_gaps_alone(move):
    x, out = np.ones((10, 10), "u1,f4"), np.full(1600, 7, "u1").view(PADDED).reshape(10, 10)
    leave_stale_memory()
    for result, gap in (move(x, dtype=PADDED), 0), (move(x, dtype=PADDED, out=out), 7):
        assert (result == np.ones((), PADDED)).all()
        assert (bytes_of(result)[..., 1:8] == gap).all()


@pytest.mark.parametrize("dtype", [PADDED, NESTED])
@pytest.mark.parametrize("overlaps", [False, True])
def test_the_gaps_of_out_stay(dtype, overlaps):
    out = numbered((9, 9, dtype.itemsize), "u1").view(dtype)[..., 0]
    x = out if overlaps else np.zeros_like(out)
    before, expected = bytes_of(out)[..., 1:8].copy(), x.T.copy().tolist()
    rs.transpose(x, out=out)
    assert np.array_equal(bytes_of(out)[..., 1:8], before)
    assert repr(out.tolist()) == repr(expected)


@pytest.mark.skipif(np.finfo("g").nmant != 63, reason="a long double has no padding here")
@pytest.mark.parametrize("dtype", ["g", "G"])
def test_a_cast_to_long_double_leaves_no_stale_bytes(dtype):
    leave_stale_memory()
    result = rs.transpose(np.ones((10, 10)), dtype=dtype)
    assert (result == 1).all()
    assert not result.view("u1").reshape(-1, np.dtype("g").itemsize)[:, 10:].any()


def padded_with(pad, dtype, count=2):
    return rs.stack([np.zeros(1, dtype), np.zeros(2, dtype)] * (count // 2), pad=pad)[0, 1]


@pytest.mark.parametrize("count", [2, 40])
@pytest.mark.parametrize(
    ("pad", "dtype"),
    [
        (-100, ml_dtypes.int4),
        (0.5, ml_dtypes.uint4),
        (-np.inf, ml_dtypes.float8_e4m3fn),
        (1000, ml_dtypes.float8_e4m3fn),
        (100, ml_dtypes.float4_e2m1fn),
        (np.nan, ml_dtypes.float4_e2m1fn),
        (0, ml_dtypes.float8_e8m0fnu),
        (-1e9, "f2"),
        (1e300j, "c8"),
        (np.complex64(1j), "f4"),
        (np.uint64(2**63), "i8"),
        (2, "?"),
        (np.datetime64("9999-01-01"), "M8[ns]"),
        ("9999-01-01", "M8[ns]"),
        (np.timedelta64(1500, "ms"), "m8[s]"),
        ("abc", "U1"),
        ("abc", [("name", "U1")]),
        (300, [("fits", "i4"), ("small", "u1", 2)]),
    ],
)
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_a_pad_that_would_become_another_value_is_refused(pad, dtype, count):
    with pytest.raises(ValueError, match="cannot hold pad="):
        padded_with(pad, dtype, count)


@pytest.mark.parametrize(
    ("pad", "dtype"),
    [
        (-8, ml_dtypes.int4),
        (-np.inf, ml_dtypes.float8_e5m2),
        (np.nan, ml_dtypes.float8_e4m3fn),
        (0.1, ml_dtypes.bfloat16),
        (2**70, "f4"),
        (-1.0, "i2"),
        (1j, "c8"),
        ("NaT", "M8[ns]"),
        ("2020", "M8[s]"),
        (np.datetime64("2020-01-01"), "M8[ns]"),
        ("abc", np.dtypes.StringDType()),
        (7, [("a", "i4"), ("b", "f2", 2)]),
        (np.array((1, "x"), "i8,U5"), "u1,U1"),
        (frozenset(), object),
    ],
)
def test_a_pad_that_fits(pad, dtype):
    expected = np.zeros(1, dtype)
    expected[0] = pad
    assert repr(padded_with(pad, dtype)) == repr(expected[0])


def test_pads_that_print_alike_are_told_apart():
    for bits in 0x7FC00001, 0xFFC00002:
        assert padded_with(np.uint32(bits).view("f4"), "f4").view("u4") == bits
    with np.printoptions(legacy="1.13"):
        for pad in np.float64(0.1), np.float32(0.1):
            assert padded_with(pad, "f8") == np.float64(pad)
    for pad in bytearray(0).join, bytearray(0).join:
        assert padded_with(pad, object) is pad


def test_masks_are_kept():
    x = np.ma.masked_greater(numbered((2, 3)), 3)
    x.fill_value = -1
    assert rs.transpose(x).filled().tolist() == x.T.filled().tolist()
    assert rs.concat([x.data, x]).tolist() == np.ma.concatenate([x.data, x]).tolist()
    assert rs.stack([x[0], x[1, :2]], pad=9).tolist() == [[0, 1, 2], [3, None, 9]]
    assert rs.stack([x[0], x[0, :1]], pad=np.ma.masked).tolist() == [[0, 1, 2], [0, None, None]]


@pytest.mark.parametrize("dtype", ["i2", "i8", "f4"])
def test_a_fill_value_survives_a_cast(dtype):
    x = np.ma.array(np.array([1, 2], ">i2"), mask=[0, 1], fill_value=-999)
    assert rs.copy(x, dtype=dtype).filled().tolist() == [1, -999]
    assert rs.concat([np.zeros(1, dtype), x]).filled().tolist() == [0, 1, -999]
    default = rs.copy(np.ma.array(x.data, mask=x.mask), dtype=dtype).fill_value
    assert default == np.ma.zeros(1, dtype).fill_value


MOVES = {
    "transpose": lambda x: rs.transpose(x),
    "copy with its dtype": lambda x: rs.copy(x, dtype=x.dtype),
    "concat": lambda x: rs.concat([x, x]),
    "many": lambda x: rs.concat([x[:1], x[:2]] * 20),
    "stack": lambda x: rs.stack([x, x[:1]], pad=0),
    "split": lambda x: rs.split(x, count=2)[1],
    "plan": lambda x: rs.plan_transpose(x)(x),
}


@pytest.mark.parametrize("side", [4, 100])
@pytest.mark.parametrize("name", MOVES)
@pytest.mark.parametrize(
    "dtypes",
    [
        [np.dtype("i4", metadata={"enum": label}) for label in "ab"] + [np.dtype("i4")],
        [np.dtype("M8[1000ms]"), np.dtype("M8[s]")],
        [np.dtype("q"), np.dtype("p")],
    ],
    ids=["metadata", "units", "names"],
)
def test_equal_dtypes_do_not_stand_in_for_each_other(dtypes, name, side):
    for dtype in dtypes:
        result = MOVES[name](np.zeros((side, side), dtype)).dtype
        assert (result.str, result.char) == (dtype.str, dtype.char)
        # NumPy's promotion drops metadata, but must not bring another array's.
        assert result.metadata in (
            dtype.metadata,
            None if name in ("concat", "many", "stack") else 0,
        )


@pytest.mark.parametrize("name", MOVES)
def test_renaming_a_results_fields_changes_no_other_call(name):
    a, b, c = (np.zeros((100, 100), [("x", "f4"), ("y", "f4")]) for _ in range(3))
    first = MOVES[name](a)
    MOVES[name](b).dtype.names = "y", "x"
    assert a.dtype.names == first.dtype.names == MOVES[name](c).dtype.names == ("x", "y")


@pytest.mark.parametrize("side", [4, 100])
def test_axes_that_equal_good_ones_are_still_checked(side):
    x = numbered((side, side))
    assert same_bytes(rs.transpose(x, (1, 0)), x.T)
    for keywords in {}, {"order": "F"}:
        with pytest.raises(TypeError, match="must be integers"):
            rs.transpose(x, (1.0, 0.0), **keywords)


@pytest.mark.parametrize(
    "call",
    [
        "rs.transpose(x, dtype=name)",
        "rs.plan_transpose(x, dtype=name)(x)",
        "rs.tree.stack([(x,)], dtype=name)[0]",
        "rs.unstack_columns(x, [name] * 2)[0]",
    ],
)
def test_a_name_of_ml_dtypes_needs_no_earlier_import(call):
    run_python(f"""
        import sys, numpy as np, restride as rs
        assert "ml_dtypes" not in sys.modules
        x, name = np.ones((2, 2), "f4"), "bfloat16"
        assert {call}.dtype.name == name
    """)
