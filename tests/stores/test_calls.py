import asyncio
import gc
import sys
import threading
import tracemalloc
from collections import defaultdict

import dask.array as da
import einops
import h5py
import jax.numpy as jnp
import numcodecs
import numpy as np
import pytest
import torch
import zarr

import restride as rs
from restride.stores import coroutines
from tests.differential import tuned
from tests.memory import numbered, same_bytes, scaled

X = numbered((20, 18, 14), "i2")
KINDS = "contiguous", "gzip", "zarr2", "zarr3", "sharded", "map"


@pytest.fixture
def stored(tmp_path):
    names = map(str, range(1000))
    with h5py.File(tmp_path / "all.h5", "w") as file:

        def make(kind, x):
            name, chunks = next(names), tuple(max(1, min(n, 6)) for n in x.shape)
            if kind == "map":
                np.save(tmp_path / f"{name}.npy", x)
                return np.load(tmp_path / f"{name}.npy", mmap_mode="r+")
            if kind in ("contiguous", "gzip"):
                options = {"chunks": chunks, "compression": "gzip"} if kind == "gzip" else {}
                return file.create_dataset(name, data=x, **options)
            options = {
                "zarr2": {"zarr_format": 2, "order": "F"},
                "zarr3": {},
                "sharded": {"shards": tuple(2 * n for n in chunks)},
            }
            return zarr.create_array(tmp_path / name, data=x, chunks=chunks, **options[kind])

        yield make


@pytest.mark.parametrize("old", KINDS)
@pytest.mark.parametrize("new", [*KINDS, None])
def test_every_pair(stored, old, new):
    expected = scaled(X.transpose(2, 0, 1), "f4", numbered((14, 1, 1)), 0.5)
    out = new and stored(new, np.zeros_like(expected, order="C"))
    with rs.config(memory="30kB"):
        result = rs.transpose(
            stored(old, X), (2, 0, 1), out=out, dtype="f4", scale=numbered((14, 1, 1)), offset=0.5
        )
    assert result is out or type(result) is np.ndarray
    assert same_bytes(np.asarray(result[...]), expected)


def test_joins_and_patterns(stored):
    operands = [stored("gzip", X), X + 1, stored("zarr3", (X + 2).astype("f4"))]
    plain, pattern = [X, X + 1, (X + 2).astype("f4")], "n (a p) b c -> (p c) (n a) b"
    with rs.config(memory="130kB"):
        assert same_bytes(rs.concat(operands, 1), np.concatenate(plain, 1))
        out = stored("sharded", np.zeros((20, 18, 14, 3), "f4"))
        assert same_bytes(rs.stack(operands, -1, out=out)[...], np.stack(plain, -1))
        assert same_bytes(
            rs.rearrange(operands, pattern, p=4), einops.rearrange(plain, pattern, p=4)
        )
        assert rs.copy(operands[0], order="F").flags.f_contiguous


@pytest.mark.parametrize("wrap", [np.array, torch.tensor, jnp.asarray])
def test_any_array_in_memory_fills_a_store(stored, wrap):
    out = stored("zarr3", np.zeros(X.T.shape, "i2"))
    assert same_bytes(rs.transpose(wrap(X), out=out)[...], X.T)


def test_a_store_fills_a_tensor(stored):
    assert torch.equal(
        rs.copy(stored("gzip", X), out=torch.empty(X.shape, dtype=torch.int16)), torch.tensor(X)
    )


@pytest.mark.parametrize("kind", ["contiguous", "zarr3"])
@pytest.mark.parametrize(
    "x", [np.array(3.5), np.zeros((0, 3)), np.array([[(1, 2.5)]], "u1,f8")], ids=str
)
@pytest.mark.filterwarnings("ignore:The data type")
def test_scalars_empties_and_records(stored, kind, x):
    assert same_bytes(rs.transpose(stored(kind, x)), x.T)
    assert np.array_equal(rs.transpose(x, out=stored(kind, np.zeros_like(x.T)))[...], x.T)


def test_strings_of_any_length(stored):
    words = np.array([["a", "bc"], ["def", ""]], h5py.string_dtype())
    assert rs.transpose(stored("contiguous", words)).tolist() == [[b"a", b"def"], [b"bc", b""]]


def test_empty_chunks_of_zarr_stay_unwritten(stored):
    x, out = np.ones((12, 12)), stored("zarr3", np.zeros((12, 12)))
    assert rs.copy(x, out=out).nchunks_initialized == 4
    x[:6, :6] = 0
    assert rs.copy(x, out=out).nchunks_initialized == 3


@pytest.mark.parametrize("kind", ["zarr2", "zarr3", "sharded"])
def test_local_zarr_chunks_are_coded_on_the_thread_that_moves_them(stored, kind, monkeypatch):
    source, out, threads = stored(kind, X), stored(kind, np.zeros_like(X.T)), defaultdict(set)

    def watched(name, method):
        def call(*arguments, **keywords):
            threads[name].add(threading.current_thread())
            return method(*arguments, **keywords)

        return call

    for name in "encode", "decode":
        monkeypatch.setattr(numcodecs.Zstd, name, watched(name, getattr(numcodecs.Zstd, name)))
    with rs.config(threads=1):
        rs.transpose(source, out=out)
    assert threads == {name: {threading.current_thread()} for name in ("encode", "decode")}
    assert same_bytes(out[...], X.T)


@pytest.mark.parametrize("threads", [1, 2])
def test_zarr_in_a_running_event_loop(stored, threads):
    async def cell():
        with rs.config(threads=threads, memory="30kB"):
            return rs.transpose(stored("zarr3", X), out=stored("sharded", np.zeros_like(X.T)))

    assert same_bytes(asyncio.run(cell())[...], X.T)


def test_a_few_event_loops_serve_all_blocks_and_are_then_closed(stored, monkeypatch):
    source, loops, make = stored("zarr3", X), [], coroutines._InlineLoop
    monkeypatch.setattr(coroutines, "_InlineLoop", lambda: loops.append(make()) or loops[-1])
    with rs.config(threads=2, memory="5kB"):
        assert same_bytes(rs.transpose(source), X.T)
    gc.collect()
    assert [loop.is_closed() for loop in loops] in ([True], [True, True])


def test_a_wrapped_zarr_store_stays_on_zarrs_own_loop():
    loops = set()

    class Remote(zarr.storage.WrapperStore):
        async def get(self, *arguments, **keywords):
            loops.add(asyncio.get_running_loop())
            return await super().get(*arguments, **keywords)

    source = zarr.create_array(Remote(zarr.storage.MemoryStore()), data=X, chunks=(6, 6, 6))
    assert same_bytes(rs.transpose(source), X.T)
    assert len(loops) == 1


def test_a_damaged_chunk_of_zarr_raises_and_leaves_nothing_running(stored, caplog):
    source = stored("zarr3", X)
    (source.store.root / "c/1/1/1").write_bytes(b"no chunk")
    with pytest.raises(RuntimeError, match="Zstd"):
        rs.transpose(source)
    gc.collect()
    assert not caplog.records


def test_plans_read_no_data(tmp_path):
    with h5py.File(tmp_path / "vast.h5", "w") as file:
        rows = file.create_dataset("rows", (200_000, 100_000), "f4", chunks=(1, 100_000))
        columns = file.create_dataset("columns", rows.shape[::-1], "f4", chunks=(1, 200_000))
        assert "f32[100000,200000]" in str(rs.plan_transpose(rows))
        small = [file.create_dataset(name, (3000, 3000), "f4", chunks=(1, 3000)) for name in "ab"]
        with rs.config(memory="10MB"):
            assert "reads the input 5 times" in rs.plan_transpose(small[0]).explain(
                small[0], out=small[1]
            )
        assert "reads the input" in rs.plan_transpose(rows).explain(rows, out=columns)


def test_buffers_stay_within_the_budget(tmp_path):
    with h5py.File(tmp_path / "big.h5", "w") as file:
        x = file.create_dataset("x", data=numbered((3000, 4000)), chunks=(250, 250))
        out = zarr.create_array(
            tmp_path / "out", shape=x.shape[::-1], dtype="f4", chunks=(400, 300)
        )
        with rs.config(memory="12MB"):
            rs.transpose(x, out=out)
            tracemalloc.start()
            rs.transpose(x, out=out)
            _, peak = tracemalloc.get_traced_memory()
            tracemalloc.stop()
        assert peak < 13e6
        assert same_bytes(out[...], x[...].T)


def test_a_budget_too_small_for_a_chunk_names_the_size_needed(stored):
    out = stored("sharded", np.zeros_like(X))
    with rs.config(memory=5000), pytest.raises(ValueError, match="allow at least 10368"):
        rs.copy(X, out=out)
    assert not out[...].any()
    with rs.config(memory=10368):
        assert same_bytes(rs.copy(X, out=out)[...], X)


def test_long_work_shows_a_bar_on_a_terminal(stored, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    rs.copy(x := stored("gzip", X))
    assert not capsys.readouterr().err
    with tuned(PROGRESS_AFTER=0):
        rs.copy(x)
    assert "100%" in capsys.readouterr().err


def test_an_out_in_the_inputs_own_storage_is_refused(tmp_path):
    square = numbered((30, 30))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file["other"] = square, square
        file["link"] = file["x"]
        layout = h5py.VirtualLayout(square.shape, "f4")
        layout[...] = h5py.VirtualSource(".", "x", square.shape)
        file.create_virtual_dataset("virtual", layout)
    (tmp_path / "alias.h5").symlink_to(tmp_path / "a.h5")
    folder = zarr.create_array(tmp_path / "g.zarr", name="x", data=square, compressors=None)
    (tmp_path / "alias").symlink_to(tmp_path / "g.zarr" / "x")
    in_memory = zarr.create_array({}, data=square)
    with (
        h5py.File(tmp_path / "a.h5", "r+") as file,
        h5py.File(tmp_path / "alias.h5", "r+") as alias,
    ):
        mapped = np.memmap(tmp_path / "a.h5", "f4", "r+", file["x"].id.get_offset(), square.shape)
        pairs = [
            *((file["x"], other) for other in (file["link"], alias["x"], file["virtual"], mapped)),
            (folder, zarr.open(tmp_path / "alias", mode="r+")),
            (folder, zarr.open(zarr.storage.WrapperStore(folder.store), path="x", mode="r+")),
            (folder, np.memmap(tmp_path / "g.zarr/x/c/0/0", "f4", "r+", shape=square.shape)),
            (in_memory, zarr.open(in_memory.store, mode="r+")),
        ]
        for first, second in pairs:
            for x, out in (first, second), (second, first):
                with pytest.raises(ValueError, match="write to another array"):
                    rs.transpose(x, out=out)
                assert same_bytes(np.asarray(out[...]), square)
        assert same_bytes(rs.transpose(file["x"], out=file["other"])[...], square.T)


def test_refusals(stored, tmp_path):
    x = stored("zarr3", X)
    with pytest.raises(ValueError, match="read-only"):
        rs.copy(X, out=zarr.open(x.store_path.store.root, mode="r"))
    with pytest.raises(ValueError, match="out has shape"):
        rs.transpose(X, out=x)
    with pytest.raises(TypeError, match=r"da\.store"):
        rs.copy(da.from_array(X), out=x)
    for call in lambda: rs.take(x, [0], 0), lambda: rs.flip(X, out=x):
        with pytest.raises(TypeError, match=r"as x\[\.\.\.\]"):
            call()
    assert same_bytes(rs.take(x[...], [0], 0), X[:1])
    assert same_bytes(rs.split(x, count=2)[1], X[10:])
    with h5py.File(tmp_path / "closed.h5", "w") as file:
        closed = file.create_dataset("x", data=X)
    with pytest.raises(ValueError, match="closed"):
        rs.copy(closed)


def test_a_file_object_and_a_name_can_be_one_file(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["x"] = numbered((9, 9))
    with path.open("rb") as raw, h5py.File(raw) as first, h5py.File(path, "r+") as second:
        with pytest.raises(ValueError, match="write to another array"):
            rs.transpose(first["x"], out=second["x"])
        with pytest.raises(ValueError, match="overlap each other"):
            rs.tree.concat([[numbered((9, 9))] * 2], out=[second["x"]] * 2)


def test_many_small_operands_fill_a_store(stored):
    assert same_bytes(rs.stack(list(X), out=stored("gzip", np.zeros_like(X)))[...], X)
