import threading
from itertools import product

import numpy as np
import pytest
from numpy.exceptions import AxisError

import restride as rs
from restride.dispatch.prepared import prepared
from restride.native import engine as native_engine
from restride.native.codegen.targets import target_for
from tests.memory import fenced_bytes, numbered, same_bytes

X = numbered((5, 7, 6))


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i2", "u4", "i8", "u8"])
def test_indices_of_any_type_shape_and_strides(engine, dtype):
    indices = numbered((3, 8), dtype)[:, ::-2].T
    assert same_bytes(rs.take(X, indices), X.ravel()[indices])


@pytest.mark.parametrize("bad", [5, -6, 2**63 - 1, -(2**63), np.uint64(2**64 - 1), 2**70])
@pytest.mark.parametrize("count", [1, 9, 100])
def test_a_bad_index_leaves_out_untouched(bad, count):
    indices, out = np.array([bad] * count), np.zeros((count, 7, 6), "f4")
    indices[: count // 2], indices[count // 2 + 1 :] = 0, 0
    for engine in "native", "array_api":
        with rs.config(engine=engine), pytest.raises(IndexError, match=f"index {bad} is out"):
            rs.take(X, indices, 0, out=out)
    assert not out.any()


@pytest.mark.parametrize("width", [1, 10, 2000])
def test_indices_that_change_after_the_check_stay_within_the_operand(monkeypatch, width):
    table = fenced_bytes(50 * width * 4, at_end=True).view("u4").reshape(50, width)
    indices, run = np.zeros(64, "i8"), native_engine.run

    def with_other_indices(*arguments):
        indices[:] = np.resize([50, -51, 1 << 40, -(1 << 62), 7], 64)
        run(*arguments)

    monkeypatch.setattr(native_engine, "run", with_other_indices)
    with rs.config(engine="native"):
        taken = rs.take(table, indices, 0)
    assert same_bytes(taken, table[np.where(indices == 7, 7, 0)])


def test_counts_that_another_thread_changes_overrun_nothing():
    counts, stop = np.ones(5000, "i8"), threading.Event()

    def change():
        while not stop.is_set():
            np.subtract(101, counts, out=counts)

    (thread := threading.Thread(target=change)).start()
    try:
        for _ in range(100):
            assert set(np.unique(rs.repeat(np.full(5000, 3, "u1"), counts))) == {3}
    finally:
        stop.set()
        thread.join()


def test_out_may_hold_the_indices(engine):
    indices = np.arange(5000)[::-1].copy()
    assert np.array_equal(
        rs.take(np.arange(5000) * 3, indices, out=indices), np.arange(14997, -1, -3)
    )


@pytest.mark.parametrize(("width", "kernel"), [(3, "picks"), (5000, "rows")])
def test_take_is_one_move(native_runs, width, kernel):
    x = numbered((400, width))
    with rs.config(engine="native"):
        assert same_bytes(rs.take(x, [5, 1, -3], 0), x[[5, 1, -3]])
    assert [run.kernels for run in native_runs] == [[kernel]]


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_pads_of_every_width(engine, mode):
    for size, before, after in product([1, 2, 3, 4], [0, 1, 3, 4, 13], [0, 2, 6, 7]):
        x = numbered((size,))
        assert same_bytes(rs.pad(x, (before, after), mode), np.pad(x, (before, after), mode))


@pytest.mark.parametrize("width", [2, (1,), (1, 2), [(1, 2)], np.array([[0, 1], [2, 0], [1, 1]])])
@pytest.mark.parametrize("value", [0, 1.5, (1, 2), ((1, 2), (3, 4), (5, 6))])
def test_numpys_forms_of_widths_and_values(engine, width, value):
    assert same_bytes(
        rs.pad(X, width, constant_values=value), np.pad(X, width, constant_values=value)
    )


def test_widths_by_axis():
    assert same_bytes(rs.pad(X, {-1: 1, 0: (2, 0)}), np.pad(X, [(2, 0), (0, 0), (1, 1)]))


def test_rows_that_moves_share_are_written_whole(native_runs):
    x = numbered((50, 300))
    assert same_bytes(rs.roll(x, 7, 1), np.roll(x, 7, 1))
    assert same_bytes(rs.pad(x, {1: 3}), np.pad(x, [(0, 0), (3, 3)]))
    assert [run.kernels for run in native_runs] == [["stitch"], ["stitch"]]


@pytest.mark.skipif(not target_for("host").lookups, reason="no byte shuffle")
def test_small_images_are_padded_in_vectors(native_runs):
    x = numbered((90, 28, 28), "u1")
    widths = (0, 0), (1, 2), (2, 2)
    expected = np.pad(x, widths, constant_values=7)
    assert same_bytes(rs.pad(x, widths, constant_values=7), expected)
    assert "shuffle" in native_runs[0].kernels


def test_new_shifts_and_indices_are_no_new_requests(native_runs):
    x = numbered((50, 300))
    rs.roll(x, 1, 1), rs.take(x.T, [0], 0)
    known = prepared.cache_info().misses
    for number in range(2, 50):
        assert same_bytes(rs.roll(x, number, 1), np.roll(x, number, 1))
        assert same_bytes(rs.take(x.T, range(number), 0), x.T[:number])
    assert prepared.cache_info().misses == known


def test_many_spliced_axes_take_several_passes(engine):
    x = numbered((2,) * 14)
    assert same_bytes(rs.roll(x, 1, range(14)), np.flip(x))


@pytest.mark.parametrize(
    "x", [np.float32(3), np.zeros((0, 3), "f4"), np.array(["a", "bc"], object)]
)
def test_scalars_empties_and_objects(x):
    for name, *arguments in ("flip",), ("roll", 1), ("tile", (2, 0)), ("tile", 2), ("repeat", 2):
        ours, numpys = (np.asarray(getattr(xp, name)(x, *arguments)) for xp in (rs, np))
        assert (ours.shape, ours.dtype, ours.tolist()) == (
            numpys.shape,
            numpys.dtype,
            numpys.tolist(),
        )


def test_masks_move_too():
    x = np.ma.array([1, 2, 3], mask=[0, 1, 0])
    assert rs.take(x, [1, 2]).tolist() == [None, 3]
    assert rs.pad(x, 1, constant_values=(np.ma.masked, 9)).tolist() == [None, 1, None, 3, 9]


@pytest.mark.parametrize("order", ["F", "K"])
def test_orders(engine, order):
    x = np.asfortranarray(X)
    for result in rs.take(x, [1, 0], 1, order=order), rs.pad(x, 1, "edge", order=order):
        assert result.flags.f_contiguous


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda: rs.take(X, [0.0]), TypeError, "must be integers, got float64"),
        (lambda: rs.take(X, X[:, 0, 0] > 0, 0), TypeError, r"nonzero\(\)\[0\]"),
        (lambda: rs.take(X, np.ma.array([0], mask=[1])), ValueError, "masked"),
        (lambda: rs.take(X[:0], [0], 0), IndexError, "of size 0"),
        (lambda: rs.take(X, [0], 3), AxisError, "axis 3"),
        (lambda: rs.take(X, [0], dim=0), TypeError, "pass axis="),
        (lambda: rs.flip(X, (0, -3)), ValueError, "repeated axis"),
        (lambda: rs.roll(X, (1, 2), (0, 1, 2)), ValueError, "one for each axis"),
        (lambda: rs.roll(X, 1.5), TypeError, "shift must be integers"),
        (lambda: rs.tile(X, -1), ValueError, "negative"),
        (lambda: rs.tile(X, (2**40, 2**40)), ValueError, "the limit is 2"),
        (lambda: rs.repeat(X, -1), ValueError, "negative"),
        (lambda: rs.repeat(X, [1, -1, 1, 1, 1], 0), ValueError, "negative"),
        (lambda: rs.repeat(X, [2**62] * 5, 0), ValueError, "add up to"),
        (lambda: rs.repeat(X, [1, 2], 0), ValueError, "there are 5 items"),
        (lambda: rs.repeat(X, 1.5), TypeError, "must be integers"),
        (lambda: rs.repeat(X, np.ma.array([1], mask=[1])), ValueError, "masked"),
        (lambda: rs.pad(X, {0: [(1, 2), (3, 4)]}), ValueError, "such a pair"),
        (lambda: rs.take(X.T, [210]), IndexError, "index 210"),
        (lambda: rs.pad(X, -1), ValueError, "slice to crop"),
        (lambda: rs.pad(X, (1, 2, 3, 4)), ValueError, "such a pair for each axis"),
        (lambda: rs.pad(X, [(1, 2)] * 2), ValueError, "has 3 axes"),
        (lambda: rs.pad(X, 1.0), TypeError, "must hold integers"),
        (lambda: rs.pad(X, 1, "mean"), ValueError, "mode must be one of"),
        (lambda: rs.pad(X, 1, "edge", 5), ValueError, "uses no constant_values"),
        (lambda: rs.pad(X[:0], 1, "wrap"), ValueError, "axis 0 is empty"),
        (lambda: rs.pad(X.astype("u1"), 1, "constant", -1), ValueError, "constant_values=-1"),
    ],
)
@pytest.mark.parametrize("setting", ["native", "array_api"])
def test_bad_input(call, error, text, setting):
    with rs.config(engine=setting), pytest.raises(error, match=text):
        call()


def test_a_flat_take_from_a_view_may_overwrite_that_view():
    x = numbered((90, 100), "i4")
    indices, expected = np.arange(9000)[::-1], x.T.ravel()[::-1]
    assert np.array_equal(rs.take(x.T, indices, out=x.reshape(-1)), expected)
