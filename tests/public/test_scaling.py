from itertools import product

import ml_dtypes
import numpy as np
import pytest

import restride as rs
from restride.dispatch.prepared import prepared
from restride.native.codegen import compiler
from tests.differential import as_if_large
from tests.memory import numbered, same_bytes, scaled

INTEGERS = "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"
EDGES = np.array(
    [2.0**n + d for n in (0, 1, 7, 8, 15, 16, 23, 31, 32, 52, 63, 64) for d in (-1, -0.5, 0, 0.5)]
)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("source", ["f4", "f8"])
def test_rounding_and_saturation_at_every_edge(isa, source, dtype):
    x = np.concatenate([EDGES, -EDGES, [np.nan, np.inf, -np.inf, -0.0]]).astype(source)
    limits = np.iinfo(dtype)
    exact = [min(max(round(v), limits.min), limits.max) for v in np.nan_to_num(x).tolist()]
    assert rs.copy(x, dtype=dtype, scale=1).tolist() == exact
    with rs.config(engine="array_api"):
        assert rs.copy(x, dtype=dtype, scale=1).tolist() == exact


@pytest.mark.parametrize("dtype", ["f4", "f2", ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ">f8"])
@pytest.mark.parametrize("source", ["u1", "?", "i2", "f2", ml_dtypes.bfloat16, "f4"])
def test_each_step_is_rounded(engine, source, dtype):
    rng = np.random.default_rng(0)
    x, (scale, offset) = rng.uniform(0, 255, (90, 3)).astype(source), rng.normal(size=(2, 3, 1))
    result = rs.transpose(x, dtype=dtype, scale=scale, offset=offset)
    assert same_bytes(result, scaled(x.T, dtype, scale, offset))


@pytest.mark.parametrize("order", ["C", "F"])
def test_factors_along_any_axis_take_one_pass(native_runs, order):
    for dims, axis in product([(7, 300, 3), (3, 5, 2000), (1500, 3, 5)], range(3)):
        x, scale = numbered(dims[::-1], "u1"), numbered((dims[axis], *[1] * (2 - axis))) - 1.5
        expected, wider = scaled(x.T, "f4", scale, 3), np.zeros(np.add(dims, 1), "f4", order)
        native_runs.clear()
        with as_if_large():
            assert same_bytes(
                rs.transpose(x, dtype="f4", order=order, scale=scale, offset=3), expected
            )
        rs.transpose(x, dtype="f4", out=wider[1:, 1:, 1:], scale=scale, offset=3)
        assert same_bytes(wider[1:, 1:, 1:], expected)
        assert [run.nbytes for run in native_runs] == [expected.nbytes] * 2
        assert all(run.scales for run in native_runs)


@pytest.mark.parametrize("width", [2, 7, 16, 33, 255])
def test_a_factor_for_each_short_row(native_runs, width):
    x = np.random.default_rng(0).integers(-99, 99, (2, 1500, width), "i1")
    scale, offset = np.random.default_rng(1).random((2, 1500, 1), "f4")
    for out in None, np.empty((2, 1503, width), "f4")[:, 3:]:
        result = rs.copy(x, out=out, dtype="f4", scale=scale, offset=offset)
        assert same_bytes(result, x * scale + offset)
    assert len(native_runs) == 2


@pytest.mark.parametrize("dtype", [">i2", ">i8", ">f4"])
@pytest.mark.parametrize("dims", [(), (6,), (5, 6)])
def test_a_swapped_result_stays_swapped(engine, dtype, dims):
    x, scale = np.arange(12.0).reshape(3, 4), np.full(dims, 2)
    padded = np.pad(x, 1)
    expected = (2 * padded).astype(dtype)
    for result in rs.pad(x, 1, dtype=dtype, scale=scale), rs.copy(padded, dtype=dtype, scale=scale):
        assert result.dtype == dtype
        assert same_bytes(result, expected)


def test_each_operand_has_its_own_working_type(engine):
    columns = [numbered((500,), dtype) + 2**24 * (dtype == "i4") for dtype in ("i4", "u1", "f4")]
    expected = np.stack([scaled(x, "f4", 0.1, 1 / 3) for x in columns], 1)
    assert same_bytes(rs.stack(columns, 1, dtype="f4", scale=[0.1] * 3, offset=1 / 3), expected)


def test_a_missing_offset_keeps_the_sign_of_zero(engine):
    assert np.signbit(rs.copy(np.zeros(100), scale=-1)).all()


def test_new_values_need_no_new_code_or_plan(native_runs):
    x = numbered((300, 3))
    with rs.config(engine="native"):
        rs.transpose(x, scale=2.0)
        known = prepared.cache_info().misses, len(compiler._addresses)
        for scale in 3, np.arange(300), np.ones((3, 1), "f2"):
            assert same_bytes(
                rs.transpose(x, scale=scale, offset=scale), scaled(x.T, "f4", scale, scale)
            )
    assert (prepared.cache_info().misses, len(compiler._addresses)) == known


def test_out_may_hold_the_input_or_the_factors(engine):
    x = numbered((3, 2000))
    expected = scaled(x, "f4", x[0])
    assert same_bytes(rs.copy(x.copy(), out=x, scale=x[0]), expected)
    assert same_bytes(rs.transpose(x.T, out=x, offset=1), expected + 1)


def test_complex_numbers():
    x = numbered((4, 5), "c8")
    assert same_bytes(rs.transpose(x, scale=1j, offset=2), scaled(x.T, "c8", 1j, 2))


@pytest.mark.parametrize(
    ("source", "keywords", "error", "text"),
    [
        ("u1", {"scale": 2}, TypeError, "pass dtype='float32'"),
        ("f4", {"scale": 2, "dtype": bool}, TypeError, "cannot be bool"),
        ("f4", {"scale": 2, "dtype": "i2", "casting": "safe"}, TypeError, "'safe'"),
        ("c8", {"scale": 2, "dtype": "f4"}, TypeError, "pass x.real"),
        ("U2", {"scale": 2}, TypeError, "need numbers"),
        ("O", {"scale": 2}, TypeError, "need numbers"),
        ("f4", {"scale": "2"}, TypeError, "scale must be a number"),
        ("f4", {"offset": 1j}, TypeError, "offset is complex"),
        ("f4", {"scale": np.ones(3)}, ValueError, r"shape \(3,\), which does not broadcast"),
        ("f4", {"offset": np.ones((1, 1, 1))}, ValueError, "does not broadcast"),
        ("f4", {"scale": np.ma.array([1.0], mask=[1])}, ValueError, "masked"),
    ],
)
@pytest.mark.parametrize("setting", ["native", "array_api"])
def test_bad_input(source, keywords, error, text, setting):
    with rs.config(engine=setting), pytest.raises(error, match=text):
        rs.copy(np.zeros((3, 50), source), **keywords)
