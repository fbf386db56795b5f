"""What generated code assumes of NumPy's and CPython's binary layouts. These notice a change."""

import sys

import numpy as np
import pytest
from numpy._core.multiarray import get_handler_name

import restride as rs
from restride.moves.moves import memory_of
from restride.native import engine
from restride.native.layouts import Reader
from tests.memory import numbered


def test_addresses_sizes_strides_and_dtypes_are_read_rightly():
    x = numbered((4, 6))
    equal_dtype = x.view(np.dtype("f4", metadata={"not": "the same object"}))
    arrays = x, equal_dtype, x[:3], x.T, x.view("i4"), x[None, ::-1], x.view("V12"), x[0, 0, ...], x
    addresses, layouts, dtypes, groups = engine.read_arrays(arrays)
    assert Reader(addresses).words(len(arrays)) == tuple(array.ctypes.data for array in arrays)
    assert Reader(layouts).groups(dtypes) == memory_of(arrays)
    assert (groups, dtypes) == (8, ("f4", "i4", "V12"))
    for odd in x.view(np.recarray), x.tolist():
        assert engine.read_arrays((x, odd)) is None


def test_bounds_take_in_the_whole_of_each_item():
    def overlap(*arrays):
        first, second = (engine.read_arrays((x,))[:2] for x in arrays)
        return engine.overlap(*first, *second)

    x = numbered((4, 6))
    assert overlap(x[::-1], x[0, :1])
    assert overlap(x[:1].view("V12"), x.view("u1")[0, 23:])
    assert not overlap(x[:0:-1], x[0])


def test_large_results_own_aligned_memory_that_can_be_resized():
    x = numbered((300, 301))
    result = rs.transpose(x)
    assert get_handler_name(result) == "restride"
    assert get_handler_name() == "default_allocator"
    assert result.flags.owndata
    result.resize(200_000, refcheck=False)
    assert result.ctypes.data % 64 == 0
    assert np.array_equal(result[: x.size], x.T.ravel())
    assert not result[x.size :].any()


@pytest.mark.parametrize("side", [70, 400])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (rs.transpose, lambda x: x.T.copy()),
        (lambda x: rs.copy(np.broadcast_to(x[0], x.shape), order="F"), lambda x: x[[0] * len(x)]),
        (lambda x: rs.concat([x, x[:, ::-3]], 1), lambda x: np.concatenate([x, x[:, ::-3]], 1)),
        (lambda x: rs.split(x, count=2, axis=1), lambda x: [*map(np.copy, np.split(x, 2, 1))]),
    ],
)
def test_moved_objects_hold_one_reference_each(native_runs, side, ours, theirs):
    things = [object() for _ in range(101)]
    x = np.resize(np.array(things), (side, side))

    def counts():
        return [*map(sys.getrefcount, things)]

    before, expected = counts(), theirs(x)
    wanted = counts()
    ours(x)
    nones = sys.getrefcount(None)
    assert np.array_equal(ours(x), expected)
    assert abs(sys.getrefcount(None) - nones) < 1000
    del expected
    result = ours(x)
    assert counts() == wanted
    del result
    assert counts() == before
    assert len(native_runs) == 3
