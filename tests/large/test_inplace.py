import mmap
import signal
import sys
import tracemalloc
from itertools import count, permutations

import numpy as np
import pytest

import restride as rs
from restride.inplace import swaps
from restride.inplace import transpose as inplace
from restride.native import engine as native
from tests.processes import run_python


def noise(dims, dtype="u2", order="C"):
    dtype = np.dtype(dtype)
    data = np.random.default_rng(0).bytes(int(np.prod(dims)) * dtype.itemsize)
    return np.ndarray(dims, dtype, bytearray(data), order=order).copy(order)


def check(x, axes):
    expected = x.transpose(axes).copy()
    result = rs.transpose_inplace(x, axes)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert result.flags.c_contiguous
    assert result.ctypes.data == x.ctypes.data
    assert result.tobytes() == expected.tobytes(), (x.shape, axes)


@pytest.fixture
def tiny_scratch(monkeypatch):
    """Cuts small arrays as finely as large ones."""
    monkeypatch.setattr(inplace, "SCRATCH_BYTES", 512)
    monkeypatch.setattr(swaps, "SHORTEST_RUN", 1)


@pytest.mark.usefixtures("tiny_scratch")
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "dims",
    [
        (97, 89),
        (70, 70),
        (3, 2003),
        (2003, 2),
        (13, 17, 19),
        (21, 21, 21),
        (2, 999, 2),
        (5, 7, 5, 7),
    ],
    ids=str,
)
def test_every_permutation(dims, order, native_runs):
    for axes in permutations(range(len(dims))):
        check(noise(dims, order=order), axes)
    assert native_runs


@pytest.mark.usefixtures("tiny_scratch")
@pytest.mark.parametrize("engine", ["auto", "array_api"])
def test_random_shapes_and_items(engine):
    random = np.random.default_rng(7)
    for _ in range(120):
        rank = random.integers(2, 8)
        dims = tuple(random.integers(1, int(3000 ** (1 / rank)) + 3, rank))
        dtype = random.choice(["u1", ">u2", "f4", "M8[s]", "c16", "S3", "V20"])
        with rs.config(engine=engine):
            check(noise(dims, dtype), tuple(random.permutation(rank)))


@pytest.mark.usefixtures("tiny_scratch")
def test_items_larger_than_the_scratch():
    check(noise((5, 3), "V1001"), None)


@pytest.mark.parametrize("dims", [(), (5,), (0, 3), (1, 1), (1, 4, 1), (1,) * 62 + (2, 3)], ids=len)
def test_trivial_shapes(dims):
    check(noise(dims), None)


@pytest.mark.parametrize(
    ("dims", "axes"),
    [
        ((400, 300, 250), None),
        ((256, 256, 256), None),
        ((211, 211, 211), (1, 2, 0)),
        ((4001, 3989), None),
        ((3001, 3001), None),
        ((3, 5_000_011), None),
        ((5_000_011, 3), None),
        ((2,) * 24, (*range(1, 24, 2), *range(22, -1, -2))),
    ],
    ids=str,
)
def test_large_arrays_within_the_scratch_bound(dims, axes, native_runs):
    x = noise(dims)
    with rs.config(threads=2):
        expected = rs.transpose(x, axes)
        rs.transpose_inplace(x.copy(), axes)  # Compiling has memory of its own.
        inplace._hops.cache_clear()
        native_runs.clear()
        tracemalloc.start()
        result = rs.transpose_inplace(x, axes)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert np.array_equal(result, expected)
    assert peak < 8_000_000
    assert native_runs


@pytest.mark.usefixtures("tiny_scratch")
@pytest.mark.parametrize("dims", [(13, 11, 7), (30, 30), (3, 401), (4, 5)], ids=str)
def test_ctrl_c_at_any_line(dims):
    original = noise(dims)
    x = original.copy()
    rs.transpose_inplace(x.copy())

    def interrupt_at(moment):
        lines = count()

        def trace(frame, event, _):
            if event == "line" and next(lines) == moment:
                raise KeyboardInterrupt
            # Python looks for signals on entering a function and going round a loop, but not on
            # the way out of `transpose_inplace`.
            return None if frame.f_code is rs.transpose_inplace.__code__ else trace

        return trace

    for moment in count(0, 3):
        tracer = sys.gettrace()
        sys.settrace(interrupt_at(moment))
        try:
            rs.transpose_inplace(x)
            break
        except KeyboardInterrupt:
            assert np.array_equal(x, original), moment
        finally:
            sys.settrace(tracer)
    assert moment > 20


@pytest.mark.usefixtures("tiny_scratch")
@pytest.mark.parametrize("dims", [(37, 29, 7), (60, 60)], ids=str)
def test_kernels_that_stop_working(dims, monkeypatch):
    x, calls, run = noise(dims), count(), native.execute

    def failing(*arguments):
        if next(calls) > 20:
            raise MemoryError
        run(*arguments)

    monkeypatch.setattr(native, "execute", failing)
    with pytest.raises(MemoryError):
        rs.transpose_inplace(x)
    assert np.array_equal(x, noise(dims))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer's signals")
@pytest.mark.parametrize("engine", ["auto", "array_api"])
def test_a_storm_of_signals(engine):
    run_python(
        """
        import random, signal, sys, numpy as np, restride as rs
        random.seed(0)
        rs.inplace.transpose.SCRATCH_BYTES = 3 << 20 if sys.argv[1] == "array_api" else 1 << 18
        original = np.arange(1201 * 1999, dtype="u4").reshape(1201, 1999)

        def press(_, frame):
            while frame and frame.f_code is not rs.transpose_inplace.__code__:
                frame = frame.f_back
            if frame:
                raise random.choice([KeyboardInterrupt, RuntimeError])

        signal.signal(signal.SIGALRM, press)
        interrupted = 0
        with rs.config(engine=sys.argv[1], threads=2):
            for _ in range(2): rs.transpose_inplace(original.copy())
            for _ in range(150):
                x, gap = original.copy(), random.uniform(2e-5, 3e-4)
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-4, 3e-3), gap)
                try:
                    x, expected = rs.transpose_inplace(x), original.T
                except (KeyboardInterrupt, RuntimeError):
                    expected, interrupted = original, interrupted + 1
                signal.setitimer(signal.ITIMER_REAL, 0)
                assert np.array_equal(x, expected)
        assert interrupted
        """,
        engine,
    )


def test_a_memmap_that_owns_its_memory(tmp_path):
    np.save(tmp_path / "x.npy", noise((40, 60)))
    check(np.load(tmp_path / "x.npy", mmap_mode="r").astype("f4"), None)


@pytest.mark.parametrize(
    ("x", "axes", "error", "message"),
    [
        (np.ones((4, 6))[:, ::2], None, ValueError, "not dense"),
        (np.frombuffer(bytes(8), "u1"), None, ValueError, "read-only"),
        (np.ones((2, 3), object), None, TypeError, "not plain bytes"),
        (np.ma.ones((2, 3)), None, TypeError, "MaskedArray"),
        ([[1, 2]], None, TypeError, "got list"),
        (np.ones((2, 3)), (0, 0), ValueError, "repeated axis"),
    ],
)
def test_refusals(x, axes, error, message):
    with pytest.raises(error, match=message):
        rs.transpose_inplace(x, axes)


def test_files_are_refused_but_anonymous_maps_are_not(tmp_path):
    mapped = np.memmap(tmp_path / "x", "u1", "w+", shape=(4, 6))
    for x in [mapped, np.asarray(mapped)] + [np.from_dlpack(mapped)] * (sys.platform == "linux"):
        with pytest.raises(ValueError, match="mapped from a file"):
            rs.transpose_inplace(x)
    x = np.ndarray((4, 6), "u2", mmap.mmap(-1, 48))
    x[...] = noise((4, 6))
    check(x, None)


def test_tensors(native_runs):
    torch = pytest.importorskip("torch")
    values = torch.arange(240).to(torch.bfloat16).reshape(2, 4, 5, 6)
    for x in (
        values.clone()[1],
        values[0].clone().permute(2, 1, 0),
        values[0].clone().share_memory_(),
    ):
        expected, version = x.permute(2, 0, 1).clone(), x._version
        result = rs.transpose_inplace(x, (2, 0, 1))
        assert torch.equal(result, expected)
        assert result.is_contiguous()
        assert result.data_ptr() == x.data_ptr()
        assert x._version > version
    assert native_runs
    with pytest.raises(ValueError, match="autograd"):
        rs.transpose_inplace(torch.ones(2, 3, requires_grad=True) * 2)
    for x in torch.ones(2, 3, device="meta"), torch.ones(2, 3).to_sparse():
        with pytest.raises(TypeError, match="plain CPU memory"):
            rs.transpose_inplace(x)
