"""Integers packed into fewer bits than their type has."""

import mmap

import numpy as np
import pytest

import restride as rs
from tests.differential import as_if_large
from tests.memory import fenced_bytes, same_bytes

FORMATS = [
    *(("u16", 10), ("u16", 12), ("s16", 12), ("s16", 14), ("s32", 24), ("u32", 24), ("s32", 20)),
    *(
        ("u8", 3),
        ("s8", 4),
        ("u16", 1),
        ("u16", 15),
        ("s32", 31),
        ("s64", 24),
        ("u64", 55),
        ("s64", 63),
    ),
]


def samples(name, bits, dims):
    low = -(1 << bits - 1) if name[0] == "s" else 0
    values = np.random.default_rng(bits).integers(
        low, low + (1 << bits), dims, rs.ElementType.of(name).dtype
    )
    values.flat[:2] = [low, low + (1 << bits) - 1][: values.size]
    return values


def as_bytes(values, bits):
    """By Python's own integers, low bit first."""
    number = sum(
        (value % (1 << bits)) << bits * n for n, value in enumerate(values.ravel().tolist())
    )
    return number.to_bytes(-(-values.size * bits // 8), "little")


def check(name, bits, count):
    x = samples(name, bits, count)
    raw = fenced_bytes(len(expected := as_bytes(x, bits)), at_end=True)
    assert rs.pack(x, f"{{0:E({bits})}}", out=raw).tobytes() == expected
    assert same_bytes(rs.unpack(raw, f"{name}[{count}]{{0:E({bits})}}"), x)


@pytest.mark.parametrize(("name", "bits"), FORMATS)
def test_both_ways(engine, name, bits):
    for count in 1, 8, 33, 1000:
        check(name, bits, count)
    rs.copy(np.ones(3))  # The widest have no kernel.


@pytest.mark.parametrize(("name", "bits"), FORMATS[:5])
def test_the_kernels_on_several_threads(isa, native_runs, name, bits):
    with as_if_large(), rs.config(threads=3):
        check(name, bits, 9004)
    assert {"pack_samples", "unpack_samples"} <= {
        name for run in native_runs for name in run.kernels
    }


def test_other_layouts_and_views(engine):
    x = samples("s32", 24, (50, 2))
    raw = as_bytes(x, 24)
    assert same_bytes(rs.unpack(raw, "s32[2,50]{0,1:E(24)}"), x.T)
    assert rs.pack(x.T[::-1], "{0,1:E(24)}").tobytes() == as_bytes(x[:, ::-1], 24)
    assert rs.relayout(raw, "s32[50,2]{1,0:E(24)}", "{0,1:E(28)}").tobytes() == as_bytes(x.T, 28)


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview])
def test_unpack_takes_plain_bytes(wrap):
    x = np.arange(6, dtype="f4").reshape(2, 3)
    assert same_bytes(rs.unpack(wrap(x.tobytes()), "f32[3,2]{0,1}"), x.T)
    with pytest.raises(ValueError, match="has 24 bytes, got 23"):
        rs.unpack(wrap(bytes(23)), "f32[3,2]")


def test_unpack_takes_a_map():
    with mmap.mmap(-1, 3) as mapped:
        mapped[:] = b"\x21\x43\x65"
        assert rs.unpack(mapped, "u16[2]{0:E(12)}").tolist() == [0x321, 0x654]


@pytest.mark.parametrize(("dtype", "value"), [("u2", 4096), ("i2", 2048), ("i2", -2049)])
@pytest.mark.parametrize("setting", ["native", "array_api"])
@pytest.mark.parametrize("layout", ["{1,0:E(12)}", "{0,1:E(12)}"])
def test_a_value_that_does_not_fit(dtype, value, setting, layout):
    x, out = np.ones((30, 40), dtype), np.zeros(1800, "u1")
    x[17, 5] = value
    with (
        rs.config(engine=setting),
        pytest.raises(ValueError, match=rf"{value} does not fit E\(12\)"),
    ):
        rs.pack(x, layout, out=out)
    assert not out.any()
    assert rs.pack(x.clip(0, 2047), layout, out=out).any()
