"""What generated code assumes of NumPy's and CPython's binary layouts. These notice a change."""

import numpy as np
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
