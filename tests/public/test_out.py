import random
import tracemalloc
from array import array
from contextlib import nullcontext
from itertools import combinations
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import restride as rs
from restride.memory import mapped
from tests.memory import numbered


def test_out_may_overlap_the_input(engine):
    x = numbered((300, 300))
    expected = x.T.copy()
    assert rs.transpose(x, out=x) is x
    assert np.array_equal(x, expected)


@pytest.mark.parametrize("lengths", [[3] * 40, [2, 4] * 20])
def test_out_may_overlap_one_of_many_operands(lengths):
    out = numbered((120,))
    parts = [np.zeros(length, "f4") for length in lengths[:-1]] + [out[: lengths[-1]]]
    expected = np.concatenate(parts)
    assert np.array_equal(rs.concat(parts, out=out), expected)


@pytest.mark.parametrize("side", [30, 600])
def test_out_may_be_another_map_of_the_inputs_file(engine, tmp_path, side):
    x = numbered((side, side))
    np.save(tmp_path / "x.npy", x)
    source, out = (np.load(tmp_path / "x.npy", mmap_mode=mode) for mode in ("r", "r+"))
    assert rs.transpose(np.asarray(source), out=out) is out
    assert np.array_equal(out, x.T)


def test_hidden_fields_of_a_record_view_stay(engine):
    table = np.ones((40, 50), [("a", "i4"), ("secret", "i4"), ("b", "i4")])
    other = np.zeros((50, 40), table.dtype)
    rs.transpose(rs.copy(other[["a", "b"]]), out=table[["a", "b"]])
    assert table.view("i4").reshape(-1, 3).sum(axis=0).tolist() == [0, 2000, 0]


def test_a_cast_that_fails_halfway_writes_nothing():
    out = np.zeros(3)
    with pytest.raises(ValueError, match="could not convert"):
        rs.copy(np.array(["1", "2", "x"]), dtype="f8", casting="unsafe", out=out)
    assert not out.any()


def test_interleaved_strides_that_do_not_collide_are_accepted(engine):
    out = as_strided(np.zeros(20, "f4"), (3, 2), (8, 12))
    assert np.array_equal(rs.copy(numbered((3, 2)), out=out), numbered((3, 2)))


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.zeros((2, 3), "f4"), ValueError, r"shape \(2, 3\), but the result has \(3, 2\)"),
        (np.zeros((3, 2), "f8"), TypeError, "dtype=out.dtype"),
        (read_only(np.zeros((3, 2), "f4")), ValueError, "read-only"),
        (as_strided(np.zeros(9, "f4"), (3, 2), (4, 4)), ValueError, "overlaps itself"),
        (as_strided(np.zeros(9, "f4"), (3, 2), (8, 2)), ValueError, "overlaps itself"),
        ([[0, 0]] * 3, TypeError, "must be an array"),
        (np.ma.zeros((3, 2), "f4"), TypeError, "cannot be written"),
    ],
)
def test_refusals(out, error, message):
    with pytest.raises(error, match=message):
        rs.transpose(numbered((2, 3)), out=out)
    assert not np.any(out)


def test_the_outs_of_a_split_may_interleave_but_not_collide():
    x, matrix = numbered((3, 4)), np.zeros((4, 3), "f4")
    rs.unstack(x, out=list(matrix.T))
    assert np.array_equal(matrix, x.T)
    with pytest.raises(ValueError, match="overlap each other"):
        rs.unstack(x, out=[matrix[:, 0], matrix[:, 1], matrix[:, 0]])
    with pytest.raises(ValueError, match="must hold 3 arrays, got 2"):
        rs.unstack(x, out=list(matrix.T[:2]))


def test_thousands_of_interleaved_outs_are_not_compared_in_pairs(monkeypatch):
    widths = [1, 3, 2] * 1000
    x, whole = numbered((8, sum(widths))), np.zeros((8, sum(widths)), "f4")
    outs = np.split(whole, np.cumsum(widths)[:-1], axis=1)
    compare = Mock(wraps=np.shares_memory)
    monkeypatch.setattr(np, "shares_memory", compare)
    rs.split(x, axis=1, sizes=widths, out=outs)
    assert np.array_equal(whole, x)
    assert compare.call_count < 10 * len(outs)
    outs[1500] = whole[:, 4:5]
    with pytest.raises(ValueError, match="overlap each other"):
        rs.split(x, axis=1, sizes=widths, out=outs)


@given(seed=st.integers(0, 2**32))
def test_outs_are_refused_exactly_when_two_share_a_byte(seed):
    rng, memory = random.Random(seed), np.zeros(400, "u1")
    pitch = rng.choice([7, 12, 40])
    outs = [
        np.ndarray(
            (3, 2), "u2", memory, rng.randrange(100, 200), (pitch * rng.choice([1, -1, 2]), 2)
        )
        for _ in range(rng.randint(2, 4))
    ]
    collide = any(np.shares_memory(*pair) for pair in combinations(outs, 2))
    with pytest.raises(ValueError, match="overlap each other") if collide else nullcontext():
        rs.unstack(np.ones((len(outs), 3, 2), "u2"), out=outs)


@pytest.mark.parametrize("kind", [bytearray, lambda size: memoryview(array("B", bytes(size)))])
def test_borrowed_memory_needs_no_temporary_without_proc(monkeypatch, kind):
    monkeypatch.setattr(mapped, "_MAPS", "absent")
    x, out = (np.frombuffer(kind(4_000_000), "f4").reshape(1000, 1000) for _ in range(2))
    x[...] = numbered(x.shape)
    for _ in range(2):
        rs.transpose(x, out=out)
    tracemalloc.start()
    rs.transpose(as_strided(x), out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(out, x.T)
    assert peak < x.nbytes / 10


def test_two_maps_of_one_file_are_safe_without_proc(monkeypatch, tmp_path):
    monkeypatch.setattr(mapped, "_MAPS", "absent")
    np.save(tmp_path / "x.npy", x := numbered((600, 600)))
    source, out = (np.from_dlpack(np.load(tmp_path / "x.npy", mmap_mode="r+")) for _ in range(2))
    rs.transpose(source, out=np.load(tmp_path / "x.npy", mmap_mode="r+"))
    assert np.array_equal(out, x.T)
