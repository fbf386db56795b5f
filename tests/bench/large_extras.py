"""In-place transposes, `restride convert` and dask, each beside its peer.

Run as `python -m tests.bench.large_extras [inplace|convert|dask]`.
"""

import argparse
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from math import inf, prod
from pathlib import Path
from time import perf_counter

import numpy as np

import restride as rs
from restride.bench.measure import least_times

# The first two have a target. The rest are primes and skinny shapes.
INPLACE = (512, 512, 512), (400, 300, 250), (401, 307, 251), (7001, 4999), (3, 10**7), (10**7, 3)
CONVERT = (1000, 1000, 1000), (40_000, 25_000)
DASK = ((8192, 8192), (2048, 2048)), ((600, 500, 400), (250, 200, 150))

REPORT_PEAK = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
COMMAND = "import sys, restride.cli; assert not restride.cli.main(sys.argv[1:])"
MEMMAP = """
import sys, numpy as np
x = np.load(sys.argv[1], mmap_mode="r")
out = np.lib.format.open_memmap(sys.argv[2], "w+", x.dtype, x.shape[::-1])
"""


def noise(dims, dtype):
    return np.random.default_rng(0).integers(0, 1 << 16, dims, np.uint16).astype(dtype, copy=False)


def scaled(dims, scale):
    """Shrinks the long axes, so that the array has `scale` of its items."""
    long_axes = sum(size > 3 for size in dims)
    return tuple(round(size * scale ** (1 / long_axes)) if size > 3 else size for size in dims)


def bench_inplace(options):
    import fastremap

    print("uint16 reversals in place (target: 5x fastremap; scratch under 8 MB or 5%)")
    for dims in INPLACE:
        x = noise(scaled(dims, options.scale), np.uint16)
        expected = rs.transpose(x)
        assert np.array_equal(fastremap.asfortranarray(x.copy()).T, expected)
        assert np.array_equal(rs.transpose_inplace(x.copy()), expected)
        tracemalloc.start()
        rs.transpose_inplace(x)
        _, scratch = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        # The values no longer matter, so every call shuffles the same memory under the same shape.
        times = least_times(
            {
                "ours": partial(rs.transpose_inplace, x),
                "fastremap": partial(fastremap.asfortranarray, x),
                "copy": partial(rs.copy, x, out=expected.reshape(x.shape)),
            },
            options.rounds,
        )
        print(
            f"  {x.shape!s:20} {times['ours'] * 1e3:8.1f} ms"
            f"  {times['fastremap'] / times['ours']:6.1f}x fastremap"
            f"  {times['ours'] / times['copy']:5.1f} plain copies"
            f"  scratch {scratch / 1e6:.1f} MB ({scratch / x.nbytes:.1%})"
        )


def bench_convert(options):
    print("float32 reversals, --memory 256MB (targets: 5x NumPy; 3 times cp; peak under 406 MB)")
    for dims in CONVERT:
        dims = scaled(dims, options.scale)
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            source, out = Path(folder, "in.npy"), Path(folder, "out.npy")
            x = np.lib.format.open_memmap(source, "w+", np.float32, dims)
            row = noise(dims[1:], np.float32)
            for number in range(len(x)):
                x[number] = row + number
            x.flush()
            axes = ",".join(map(str, range(len(dims))[::-1]))
            commands = {
                "cp": ["cp", "--reflink=never", source, out],
                "convert": python(
                    COMMAND, "convert", source, out, f"--axes={axes}", "--memory=256MB"
                ),
                "rs.transpose on maps": python(
                    f"{MEMMAP}import restride; restride.transpose(x, out=out)", source, out
                ),
                "NumPy on maps": python(f"{MEMMAP}out[...] = x.T", source, out),
            }
            times, peaks = dict.fromkeys(commands, inf), {}
            samples = tuple(np.random.default_rng(0).integers(size, size=1000) for size in dims)
            for _ in range(options.rounds):
                for name, command in commands.items():
                    start = perf_counter()
                    peaks[name] = subprocess.check_output(command)
                    times[name] = min(times[name], perf_counter() - start)
                    result = np.load(out, mmap_mode="r")
                    assert np.array_equal(
                        (result if name == "cp" else result.T)[samples], x[samples]
                    )
                    del result
                    out.unlink()
        print(f"  {dims}, {4 * prod(dims) / 1e9:.2f} GB; whole processes, input in the page cache")
        for name, seconds in times.items():
            peak = f"  peak {int(peaks[name]) * 1024 / 1e6:.0f} MB" if peaks[name] else ""
            print(
                f"    {name:22} {seconds:7.2f} s  {seconds / times['cp']:5.1f} times cp"
                f"  {times['NumPy on maps'] / seconds:5.1f}x NumPy{peak}"
            )


def python(code, *arguments):
    return [sys.executable, "-c", f"{code}\n{REPORT_PEAK}", *arguments]


def bench_dask(options):
    import dask.array as da

    from restride_dask import rechunk

    print("float32 to dense chunks, threaded scheduler (target for transposes: 2x dask)")
    for dims, chunks in DASK:
        dims, chunks = scaled(dims, options.scale), scaled(chunks, options.scale)
        x = da.from_array(noise(dims, np.float32), chunks).map_blocks(np.copy).persist()
        pieces = rs.partition(dims, x.npartitions, even=True)
        pairs = {
            "transpose": (rs.transpose(x), x.T),
            "rechunk": (rechunk(x, pieces), x.rechunk(rechunk(x, pieces).chunks)),
        }
        for name, (ours, view) in pairs.items():
            theirs = view.map_blocks(np.ascontiguousarray)
            assert np.array_equal(ours.compute(), theirs.compute())
            times = least_times({"ours": ours.persist, "dask": theirs.persist}, options.rounds)
            print(
                f"  {name:10} {dims!s:18} {times['ours'] * 1e3:8.1f} ms"
                f"  {times['dask'] / times['ours']:5.1f}x dask"
            )


def main():
    parts = {"inplace": bench_inplace, "convert": bench_convert, "dask": bench_dask}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="the default runs all")
    parser.add_argument("--scale", type=float, default=1, help="shrink the arrays to this share")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", help="where convert's two files go")
    options = parser.parse_args()
    for name in [options.part] if options.part else parts:
        parts[name](options)


if __name__ == "__main__":
    main()
