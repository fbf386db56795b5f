from functools import partial

import numpy as np
import pytest

import restride as rs
from restride.native import engine
from restride.settings import thread_count

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
restride_dask = pytest.importorskip("restride_dask")

VALUES = np.random.default_rng(0).integers(0, 30000, (61, 47, 53), np.int16)
UNEVEN = (20, 41), (5, 0, 30, 12), (50, 3)
OTHER = (33, 28), (47,), (9, 44)

CALLS = {
    "transpose": (lambda x, y: rs.transpose(x, (2, 0, 1)), VALUES.transpose(2, 0, 1)),
    "cast": (lambda x, y: rs.transpose(x, dtype="f4"), VALUES.T.astype("f4")),
    "moveaxis": (lambda x, y: rs.moveaxis(x, 0, -1), np.moveaxis(VALUES, 0, -1)),
    "swapaxes": (lambda x, y: rs.swapaxes(x, 0, 1), VALUES.swapaxes(0, 1)),
    "copy": (lambda x, y: rs.copy(y[::-1, :, ::2]), VALUES[::-1, :, ::2] / 2),
    "concat": (lambda x, y: rs.concat([x, y], -1), np.concatenate([VALUES, VALUES / 2], -1)),
    "with NumPy": (lambda x, y: rs.concat([VALUES, x]), np.concatenate([VALUES, VALUES])),
    "flat concat": (lambda x, y: rs.concat([y, y], None), np.tile(VALUES.ravel() / 2, 2)),
    "stack": (lambda x, y: rs.stack([x, y], -1), np.stack([VALUES, VALUES / 2], -1)),
    "split": (lambda x, y: rs.split(y, at=[7])[1], VALUES[7:] / 2),
    "rechunk": (lambda x, y: restride_dask.rechunk(x.T, (17, 40, 25)), VALUES.T),
    "partition": (
        lambda x, y: restride_dask.rechunk(x, rs.partition(x.shape, counts=(3, 2), even=True)),
        VALUES,
    ),
}


@pytest.fixture
def operands():
    return da.from_array(VALUES, UNEVEN), da.from_array(VALUES / 2, OTHER)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


def check(result, expected, scheduler):
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    whole, *chunks = dask.compute(result, *result.to_delayed().flat, scheduler=scheduler)
    assert np.array_equal(whole, expected)
    for index, chunk in zip(np.ndindex(result.numblocks), chunks, strict=True):
        assert (chunk.shape, chunk.dtype) == (result.blocks[index].shape, expected.dtype)
        assert chunk.flags.c_contiguous
        assert not np.shares_memory(chunk, VALUES)


@pytest.mark.parametrize("name", CALLS)
def test_results_are_lazy_and_dense(name, operands, native_runs):
    call, expected = CALLS[name]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed early")):
        result = call(*operands)
    assert not native_runs
    check(result, expected, "threads")
    assert native_runs
    assert call(*operands).name == result.name


def test_on_two_worker_processes(client, operands):
    def start_counting():
        execute, engine.count = engine.execute, 0

        def counting(*arguments):
            engine.count += 1
            execute(*arguments)

        engine.execute = counting

    client.run(start_counting)
    for call, expected in CALLS.values():
        check(call(*operands), expected, client)
    counts = client.run(lambda: engine.count)
    assert len(counts) == 2
    assert all(counts.values())


def test_each_new_chunk_is_one_pass_on_one_thread(monkeypatch):
    threads, execute = [], engine.execute

    def recording(*arguments):
        threads.append(thread_count())
        execute(*arguments)

    monkeypatch.setattr(engine, "execute", recording)
    x = da.from_array(VALUES, (25, 20, 30))
    result = restride_dask.rechunk(x, rs.partition(x.shape, counts=(2, 3), even=True))
    assert result.chunks == ((31, 30), (16, 16, 15), (53,))
    with rs.config(threads=2):
        result.compute(scheduler="synchronous")
    assert threads == [1] * 6


@pytest.mark.parametrize(
    "chunks",
    [10, -1, "auto", "20kB", {-1: 7}, (None, 9, -1), ((0, 61, 0), (47,), (1, 0, 52))],
    ids=str,
)
def test_chunks_mean_what_they_do_to_dask(chunks, operands):
    result = restride_dask.rechunk(operands[1], chunks)
    assert result.chunks == operands[1].rechunk(chunks).chunks
    assert np.array_equal(result.compute(), VALUES / 2)


@pytest.mark.parametrize(
    "x",
    [np.array(5.0), np.ones((0, 4)), VALUES[0].astype(">i4"), VALUES[0].astype("U5")],
    ids=range(4),
)
def test_unusual_arrays(x):
    lazy = da.from_array(x, 9)
    check(rs.transpose(lazy), x.T, "synchronous")
    check(restride_dask.rechunk(lazy, 2 + x.size // 200), x, "synchronous")
    check(rs.stack([lazy, lazy]), np.stack([x, x]), "synchronous")


def test_masks_are_kept():
    masked = np.ma.masked_less(VALUES, 9000)
    result = restride_dask.rechunk(rs.transpose(da.from_array(masked, 30)), 40).compute()
    assert np.array_equal(result.mask, masked.mask.T)


def test_unknown_sizes(operands):
    _, y = operands
    kept = y[y[:, 0, 0] > 5000]
    assert np.array_equal(rs.transpose(kept).compute(), kept.compute().T)
    for call in restride_dask.rechunk, lambda x: rs.concat([x, x]):
        with pytest.raises(ValueError, match="compute_chunk_sizes"):
            call(kept)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: rs.copy(x, out=VALUES.copy()), TypeError, "da.store"),
        (lambda x: rs.copy(VALUES, out=x), TypeError, "cannot be written"),
        (lambda x: rs.copy(x, order="F"), ValueError, "no memory order"),
        (lambda x: rs.copy(x, dtype="u1"), TypeError, "cannot cast"),
        (lambda x: rs.concat([x, x.T]), ValueError, "operand 1"),
        (lambda x: restride_dask.rechunk(x, rs.partition((8, 8), 2)), ValueError, "partition"),
        (lambda x: restride_dask.rechunk(VALUES, 5), TypeError, "dask array"),
    ],
)
def test_refusals(call, error, message, operands):
    with pytest.raises(error, match=message):
        call(operands[0])


@pytest.mark.parametrize(
    "call",
    [
        lambda x: rs.tile(x, 2),
        lambda x: rs.pad(x, 2, "edge"),
        lambda x: rs.flip(x, dtype="u1", scale=2),
        lambda x: rs.pad(x, 1, scale=[1, 2, 3, 4, 5]),
        lambda x: rs.repeat(x, 0),
        lambda x: rs.take(x, np.zeros((0, 2), int)),
    ],
)
def test_masked_chunks_and_empty_results(call):
    x = np.ma.array([1.0, 2, 3], mask=[0, 0, 1])
    assert call(da.from_array(x, 2)).compute().tolist() == call(x).tolist()


@pytest.mark.parametrize("keywords", [{}, {"dtype": ">f4"}, {"dtype": ">i8", "scale": [2]}])
def test_joined_chunks_keep_a_swapped_byte_order(keywords):
    values = np.arange(12).reshape(3, 4).astype(">i2")
    for call in (
        lambda x: rs.pad(x, 1, **keywords),
        lambda x: rs.roll(x, 1, 0, **keywords),
        lambda x: rs.concat([x, x], **keywords),
        lambda x: rs.stack([x, x], **keywords),
    ):
        result, expected = call(da.from_array(values, 2)), call(values)
        assert result.dtype == result.partitions[0].compute().dtype == expected.dtype
        assert np.array_equal(result, expected)


@pytest.mark.parametrize("scale", [2, np.ones(6)])
@pytest.mark.parametrize("chunks", [(0,), (0, 0)])
def test_scaling_an_empty_array(scale, chunks):
    x = da.ones((0, 6), chunks=(chunks, (4, 2)))
    assert rs.stack([x, x.rechunk(3)]).compute().shape == (2, 0, 6)
    assert rs.flip(x).compute().shape == (0, 6)
    result = rs.concat([x, x], dtype="f4", scale=scale, offset=1).compute()
    assert (result.shape, result.dtype) == ((0, 6), "f4")


@pytest.mark.parametrize("chunks", [((0, 1), (3, 0, 3)), ((1, 0, 0), (0, 5, 1, 0))])
@pytest.mark.parametrize("keywords", [{}, {"scale": 2, "offset": 1}, {"scale": np.full(1, 2)}])
def test_empty_chunks_change_nothing(chunks, keywords):
    values = np.arange(6.0).reshape(1, 6)
    for call in (
        rs.copy,
        rs.flip,
        partial(rs.pad, pad_width={1: 1}),
        partial(rs.roll, shift=1),
        partial(rs.tile, repetitions=(2, 2)),
        partial(rs.take, indices=[0, -1], axis=1),
        lambda x, **keywords: rs.rearrange(x, "a b -> (b a)", **keywords),
    ):
        result = call(da.from_array(values, chunks), **keywords)
        assert np.array_equal(result.compute(), call(values, **keywords))
