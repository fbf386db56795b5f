"""What generated code assumes of NumPy's and CPython's binary layouts. These notice a change."""

import numpy as np
from numpy._core.multiarray import get_handler_name

import restride as rs
from restride.engines import native
from tests.memory import numbered


def test_sizes_strides_dtypes_and_types_are_read_rightly():
    x = numbered((4, 6))
    equal_dtype = x.view(np.dtype("f4", metadata={"not": "the same object"}))
    for odd in x[:3], x.T.copy().T, x.view("i4"), x[None], x.view(np.recarray), x.tolist():
        assert native.run_end((odd, x, equal_dtype, x.copy(), odd, x), 1) == 4


def test_flags_and_addresses_are_read_rightly():
    x, starts = numbered((4, 6)), np.zeros(3, "i8")
    assert native.row_starts((x, x[:, :2].copy()), 1, 4, starts) == 32
    assert starts.tolist() == [0, 24, 32]
    assert native.row_starts((x, x[:, :2]), 1, 4, starts) == -1
    address = x.ctypes.data
    assert native.any_within((x[2:], x[::-1]), address, address + 1)
    assert not native.any_within((x[2:], x[:0:-1]), address, address + 24)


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
