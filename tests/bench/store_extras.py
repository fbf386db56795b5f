"""Stores, tables and packed samples: `python -m tests.bench.store_extras [PART ...]`."""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import polars as pl
import tensorstore
import xarray as xr
import zarr

import restride as rs
import restride_dask
from restride.bench.measure import least_times
from tests.bench.large_extras import COMMAND, REPORT_PEAK

VOLUMES = (
    ((640, 700, 670), "u2", (128, 128, 128)),
    ((500, 520, 480), "f4", (100, 100, 100)),
    ((512, 512, 512), "u2", (64, 64, 64)),
)


def volume(dims, dtype):
    """Noise of ten bits, which compresses about as a camera's frames do."""
    return np.resize(np.random.default_rng(0).integers(0, 1024, 5_000_011).astype(dtype), dims)


def gains(name, ways, create, expected, rounds=3):
    """Each way fills a new store from `create`. The median counts."""
    seconds = defaultdict(list)
    for number in range(rounds):
        for way, fill in ways.items():
            out, start = create(), perf_counter()
            fill(out)
            seconds[way].append(perf_counter() - start)
            assert number or np.array_equal(out[...], expected), way
    report(name, {way: median(each) for way, each in seconds.items()})


def report(name, times):
    ours = times.pop("ours")
    ratios = ", ".join(f"{time / ours:.2f}x {way}" for way, time in times.items())
    print(f"{name}: {ours * 1e3:.1f} ms; {ratios}", flush=True)


def with_tensorstore(source, out):
    # restride leaves syncing to zarr, which does none.
    spec = {"driver": "zarr3", "context": {"file_io_sync": False}}
    old, new = (tensorstore.open({**spec, "kvstore": str(x.store)}).result() for x in (source, out))
    new.write(old.T).result()


def reverse_zarr(dims, dtype, chunks, compressors):
    x, options = (
        volume(dims, dtype),
        {"chunks": chunks, "compressors": compressors, "overwrite": True},
    )
    source = zarr.create_array(Path("in.zarr").resolve(), data=x, **options)
    gains(
        f"zarr {dtype} {dims} in {chunks}, {'compressed' if compressors else 'plain'}",
        {
            "tensorstore": lambda out: with_tensorstore(source, out),
            "ours": lambda out: rs.transpose(source, out=out),
        },
        lambda: zarr.create_array(
            Path("out.zarr").resolve(), shape=dims[::-1], dtype=dtype, **options
        ),
        x.T,
    )


def bench_zarr():
    for dims, dtype, chunks in VOLUMES:
        for compressors in None, "auto":
            reverse_zarr(dims, dtype, chunks, compressors)


def reverse_hdf5(dims, dtype, chunks):
    with h5py.File("in.h5", "w") as old, h5py.File("out.h5", "w") as new:
        source = old.create_dataset("x", data=(x := volume(dims, dtype)), chunks=chunks)

        def create():
            new.clear()
            return new.create_dataset("x", dims[::-1], dtype, chunks=chunks)

        ways = {
            "dask": lambda out: da.from_array(source).T.store(out),
            "ours": lambda out: rs.transpose(source, out=out),
        }
        gains(f"HDF5 {dtype} {dims} in {chunks}", ways, create, x.T)


def bench_hdf5():
    for dims, dtype, chunks in *VOLUMES[:2], (*VOLUMES[2][:2], None):
        reverse_hdf5(dims, dtype, chunks)


def bench_large():
    """Reverse 4 GB from HDF5 to zarr, and then try again with a kill and with a full disk."""
    slab = volume((128, 1280, 1280), "u2")
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("x", (1280,) * 3, "u2", chunks=(128,) * 3)
        for start in range(0, 1280, 128):
            dataset[start : start + 128] = slab
    command = [sys.executable, "-c", f"{COMMAND}; {REPORT_PEAK}", "convert", "in.h5", "large.zarr"]
    start = perf_counter()
    peak = int(subprocess.check_output([*command, "--axes", "2,1,0"])) * 1024
    print(f"4 GB, HDF5 to zarr: {perf_counter() - start:.1f} s, {peak / 1e6:.0f} MB resident")

    def is_intact():
        return np.array_equal(zarr.open("large.zarr", mode="r")[..., 640:768], slab.T)

    assert is_intact()
    with subprocess.Popen([*command, "--overwrite"]) as process:
        sleep(2)
        process.kill()
    print(f"after a kill: status {process.returncode}; the earlier output is intact: {is_intact()}")
    ended = subprocess.run(
        [*command, "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6)),
        capture_output=True,
        text=True,
    )
    print(f"with no room: {ended.stderr.splitlines()[0]}; it is intact: {is_intact()}")


def compare(name, ours, **peers):
    for peer in peers.values():
        assert np.array_equal(np.asarray(peer()), np.asarray(ours()))
    report(name, least_times({"ours": ours, **peers}))


def bench_memory():
    frames = 48_000 * 120
    raw = np.random.default_rng(0).bytes(6 * frames)

    def with_numpy():
        words = np.ndarray((2, frames), "<i4", b"\0" + raw, 0, (3, 6))
        planes = np.right_shift(words, 8, order="C").astype("f4")
        return np.multiply(planes, 2**-23, out=planes)

    shape = f"s32[{frames},2]{{1,0:E(24)}}"
    compare(
        "24-bit stereo to planar float32",
        lambda: rs.transpose(rs.unpack(raw, shape), dtype="f4", scale=2**-23),
        numpy=with_numpy,
    )

    for rows, count in (1_000_000, 20), (100_000, 200), (2000, 30):
        columns = {str(n): volume(rows, ["f8", "f4", "i8", "i4"][n % 4]) for n in range(count)}
        old, new = pd.DataFrame(columns), pl.DataFrame(columns)
        compare(
            f"pandas, {rows} x {count}",
            lambda t=old: rs.stack_columns(t),
            pandas=lambda t=old: np.ascontiguousarray(t),
        )
        compare(
            f"polars, {rows} x {count}",
            lambda t=new: rs.stack_columns(t),
            polars=lambda t=new: t.to_numpy(order="c"),
        )

    fields = [xr.DataArray(volume((50, 300, 400), "f4"), dims=[*"tyx"]) for _ in range(3)]
    compare("xarray concat", lambda: rs.concat(fields, "t"), xarray=lambda: xr.concat(fields, "t"))
    x = da.from_array(volume((200, 100_000), "f8"), (10, -1)).persist()
    compare(
        "rechunk",
        lambda: restride_dask.rechunk(x, (100, 2000)).persist(),
        dask=lambda: x.rechunk((100, 2000)).persist(),
    )


def main():
    parts = {"zarr": bench_zarr, "hdf5": bench_hdf5, "large": bench_large, "memory": bench_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            parts[name]()


if __name__ == "__main__":
    main()
