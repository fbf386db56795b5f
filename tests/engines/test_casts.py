from itertools import permutations

import ml_dtypes
import numpy as np
import pytest

import restride as rs
from restride.native.codegen.float8 import FORMATS
from tests.memory import fenced_bytes

BF16 = ml_dtypes.bfloat16
TYPES = (
    "?",
    "u1",
    "i1",
    "u2",
    "i2",
    "u4",
    "i4",
    "u8",
    "i8",
    "f2",
    BF16,
    "f4",
    "f8",
    ">f4",
    "c8",
    "c16",
)
COMMON = [
    *((old, "f4") for old in ("u1", "i1", "u2", "i2", "f2", BF16, "f8", ">f4")),
    *(("f4", new) for new in ("f2", BF16, "f8", ">f4")),
    ("f4", ml_dtypes.float8_e4m3fn),
    (ml_dtypes.float8_e5m2, BF16),
    (">i2", "<i2"),
    (">c16", "<c16"),
]


def every_kind_of_value(dtype):
    """Random bits, which bring subnormals and NaNs, and all that ties when rounded to 16 bits."""
    if np.dtype(dtype).itemsize == 2:
        return np.arange(2**16, dtype="u2").view(dtype).reshape(256, 256)
    x = fenced_bytes(2**16 * np.dtype(dtype).itemsize, at_end=True).view(dtype)
    if x.dtype == np.float32:
        x.view("u4")[:8192] &= 0xFFFF8000
        x.view("u4")[8192:16384] &= 0xFFFFF000
    return (x.view("u1") > 127 if x.dtype == bool else x).reshape(256, 256)


def check_cast(old, new):
    x = every_kind_of_value(old)
    with np.errstate(all="ignore"):
        expected = x.T.astype(new, order="C")
        gappy = np.zeros((256, 512), new)[:, ::2]
        results = [rs.transpose(x, dtype=new, casting="unsafe", out=out) for out in (None, gappy)]
        numbers = expected == expected
        for result in results:
            assert np.array_equal(result == result, numbers)
            assert np.array_equal(result[numbers].view("u1"), expected[numbers].view("u1"))


@pytest.mark.parametrize(("old", "new"), COMMON)
def test_common_casts_are_fused(native_runs, old, new):
    check_cast(old, new)
    assert len(native_runs) == 2


def test_common_casts_on_each_instruction_set(isa):
    for old, new in COMMON:
        check_cast(old, new)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_every_other_pair_gives_numpys_values():
    for old, new in permutations(TYPES, 2):
        # What a float becomes outside an integer's range depends on the loop that NumPy picks.
        if np.dtype(new).kind not in "iu" or np.dtype(old).kind in "biu":
            check_cast(old, new)


@pytest.mark.parametrize("name", FORMATS)
def test_float8_casts_are_fused(native_runs, name):
    small, others = getattr(ml_dtypes, name), ["f4", "f2", BF16, ml_dtypes.float8_e5m2fnuz]
    pairs = [(small, new) for new in (*others, "f8")] + [(old, small) for old in (*others, "i2")]
    for old, new in pairs:
        check_cast(old, new)
    assert len(native_runs) == 2 * len(pairs)


def test_a_cast_that_is_not_fused_goes_in_blocks(native_runs):
    x = np.random.default_rng(0).uniform(-100, 100, (1500, 1700))
    plan = rs.plan_transpose(x, dtype="i2", casting="unsafe")
    assert np.array_equal(plan(x), x.T.astype("i2"))
    assert "in blocks" in plan.explain(x)
    assert not native_runs
