import sys

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from numpy.exceptions import AxisError
from PIL import Image

import restride as rs
from tests.memory import fenced_bytes, numbered, same_bytes

PADDED_RECORD = np.dtype([("a", "u1"), ("b", "f8")], align=True)
PLAIN = (
    "?",
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e5m2,
    "f4",
    ">f8",
    "g",
    "c16",
    "M8[ns]",
    "U3",
    PADDED_RECORD,
)


@pytest.mark.parametrize("dtype", PLAIN, ids=str)
@pytest.mark.parametrize("shape", [(3, 5), (70, 90)])
def test_every_bit_is_kept(dtype, shape):
    x = fenced_bytes(np.prod(shape) * np.dtype(dtype).itemsize, True).view(dtype).reshape(shape)
    assert same_bytes(rs.transpose(x), x.T)


def test_the_family(engine):
    x = numbered((2, 3, 4, 5))
    assert same_bytes(rs.permute_dims(x, np.array([1, -1, 0, 2])), x.transpose(1, 3, 0, 2))
    assert same_bytes(rs.swapaxes(x, -1, 1), x.swapaxes(-1, 1))
    assert same_bytes(rs.moveaxis(x, 0, -2), np.moveaxis(x, 0, -2))
    assert same_bytes(rs.moveaxis(x, [3, 0], [1, 3]), np.moveaxis(x, [3, 0], [1, 3]))
    assert same_bytes(rs.copy(x[::-1, 1, ::2]), x[::-1, 1, ::2])


@pytest.mark.parametrize("shape", [(), (1,), (0,), (3, 0, 2), (1,) * 60 + (2, 3, 1, 2)])
def test_extreme_ranks_and_sizes(engine, shape):
    x = numbered(shape) + 1 if shape else np.array(7, "f4")
    result = rs.transpose(x)
    assert type(result) is np.ndarray
    assert same_bytes(result, x.T)
    assert not np.shares_memory(result, x)


def test_order(engine):
    x = numbered((4, 5, 6)).transpose(1, 0, 2)
    strides = {order: rs.transpose(x, (2, 0, 1), order=order).strides for order in "CFK"}
    assert strides == {order: x.transpose(2, 0, 1).copy(order).strides for order in "CFK"}
    assert same_bytes(rs.transpose(x, (2, 0, 1), order="K"), x.transpose(2, 0, 1))


@pytest.mark.parametrize("order", "CF")
def test_large_results_start_on_a_line(engine, order):
    kept = [rs.copy(np.zeros((2, 2**15 + extra), "u1"), order=order) for extra in range(8)]
    assert {result.ctypes.data % 64 for result in kept} == {0}


def test_casting_is_numpys_rule_with_narrow_floats_as_floats():
    x = numbered((2, 3))
    for narrow in ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn:
        assert rs.copy(rs.copy(x, dtype=narrow), dtype="f2").tolist() == x.tolist()
        with pytest.raises(TypeError, match="casting='unsafe'"):
            rs.copy(x.astype(narrow), dtype="i4")
    with pytest.raises(TypeError, match="'safe'"):
        rs.copy(x, dtype="f2", casting="safe")
    assert same_bytes(rs.transpose(x, dtype=str), x.T.astype(str))


def test_array_likes_and_memory_maps(tmp_path):
    x = numbered((80, 90, 3), "u1")
    mapped = np.memmap(tmp_path / "x", x.dtype, "w+", shape=x.shape)
    mapped[:] = x
    for like in x.tolist(), Image.fromarray(x), memoryview(x), mapped:
        result = rs.transpose(like)
        assert type(result) is np.ndarray
        assert np.array_equal(result, x.T)


def test_objects_and_variable_strings_go_through_numpy():
    thing = object()
    x = np.full((100, 100), thing)
    count = sys.getrefcount(thing)
    result = rs.transpose(x)
    assert sys.getrefcount(thing) == count + x.size
    del result
    assert sys.getrefcount(thing) == count
    words = numbered((100, 100)).astype(np.dtypes.StringDType()) + "x" * 40
    assert np.array_equal(rs.transpose(words), words.T)


X = numbered((2, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rs.transpose(X, 0, 1), TypeError, "swapaxes"),
        (lambda: rs.transpose(X, dim0=0, dim1=1), TypeError, "swapaxes"),
        (lambda: rs.transpose(X, axis=0), TypeError, "unexpected keyword argument 'axis'"),
        (lambda: rs.transpose(X, (0,)), ValueError, r"\(0,\) do not match an array of rank 2"),
        (lambda: rs.transpose(X, (0, -2)), ValueError, "repeated axis"),
        (lambda: rs.transpose(X, (0, 2)), AxisError, "axis 2 is out of bounds"),
        (lambda: rs.transpose(X, (0.5, 1)), TypeError, "must be integers"),
        (lambda: rs.swapaxes(X, 0, -3), AxisError, "axis -3"),
        (lambda: rs.moveaxis(X, (0, 1), 0), ValueError, "same number of axes"),
        (lambda: rs.transpose(X, order="A"), ValueError, "order must be one of"),
        (lambda: rs.transpose(X, casting="any"), ValueError, "casting must be one of"),
        (lambda: rs.transpose(pd.DataFrame(X)), TypeError, "has labels"),
        (lambda: rs.transpose(X.view(np.recarray)), TypeError, "np.asarray"),
        (lambda: rs.copy(np.broadcast_to(np.uint8(0), 2**62), dtype="f8"), ValueError, r"2\^63"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_axes_need_an_order():
    with pytest.raises(TypeError, match="in order"):
        rs.transpose(np.ones((2, 3)), {1, 0})
