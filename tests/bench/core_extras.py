"""Figures beyond the case files: `python -m tests.bench.core_extras [NAME...]`."""

import os
import subprocess
import sys
import time
from functools import partial
from random import Random
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory

import numpy as np

import restride as rs
from restride.bench.cases import Case
from restride.bench.contenders import our_call, peer_call
from restride.bench.jobs import VARYING, crops
from restride.bench.measure import least_times, plain_copies
from restride.plans.operands import Group
from restride.plans.relayouts import pack_plan
from restride.portable.steps import Namespace

TILINGS = [
    ("f32", (4096, 4096), (4090, 4100), "{1,0:T(8,128)}"),
    ("bf16", (4096, 8192), (4090, 8200), "{1,0:T(8,128)(2,1)}"),
    ("f32", (4096, 4096), (4090, 4100), "{0,1:T(16,16)}"),
    ("f32", (20, 256, 56, 56), (21, 250, 56, 56), "{3,2,1,0:T(16,1,1)}"),
]


def ratio(theirs, ours):
    times = least_times({"theirs": theirs, "ours": ours})
    return times["theirs"] / times["ours"]


def layouts():
    """NumPy's chain is the plan's own steps: pad, reshape, transpose, and one copy."""
    gains, copies = [], []
    for name, *sizes, layout in TILINGS:
        for dims in sizes:
            shape = rs.Shape(name, dims, layout)
            (x,) = Case("", "copy", name, dims).inputs()
            for direction, gain, copy in _both_ways(x, shape):
                gains.append(gain)
                copies.append(copy)
                print(f"{direction:7}{shape!s:45} gain {gain:5.2f}  copy {copy:4.2f}")
    print(f"mean gain {geometric_mean(gains):.2f}, mean copy {geometric_mean(copies):.2f}")


def _both_ways(x, shape):
    plan, buffer = pack_plan(Group(x.shape, x.dtype), shape.layout), rs.pack(x, shape).copy()
    for function, steps, source, result in (
        (rs.pack, plan, x, buffer),
        (rs.unpack, plan.inverse, buffer, x),
    ):
        calls = _layout_calls(function, steps, source, shape, np.empty_like(result))
        assert calls["chain"]().tobytes() == calls["ours"]().tobytes() == result.tobytes()
        copies = plain_copies(result.nbytes, with_torch=False)
        times = least_times(calls | copies)
        plain = min(times[name] for name in copies)
        yield function.__name__, times["chain"] / times["ours"], plain / times["out"]


def _layout_calls(function, steps, source, shape, out):
    return {
        "chain": lambda: np.ascontiguousarray(Namespace().run(steps, [source])[0]),
        "ours": lambda: function(source, shape),
        "out": lambda: function(source, shape, out=out),
    }


def nibbles():
    rows, columns = 8192, 16384
    packed = np.random.default_rng(0).integers(0, 256, rows * columns // 2, np.uint8)

    def chain():
        loose = np.stack([packed & 15, packed >> 4], -1).reshape(rows, columns).T.ravel()
        return loose[::2] | loose[1::2] << 4

    def ours():
        return rs.relayout(packed, f"u4[{rows},{columns}]{{1,0:E(4)}}", "{0,1:E(4)}")

    assert np.array_equal(chain(), ours())
    print(f"4-bit transpose of 64 MB: gain {ratio(chain, ours):.1f}")


def trees():
    batch = [{f"k{j}": np.full(4 + j, i, "f4") for j in range(8)} for i in range(256)]
    gain = ratio(
        lambda: {key: np.stack([item[key] for item in batch]) for key in batch[0]},
        lambda: rs.tree.stack(batch),
    )
    print(f"tree.stack of 256 dicts of 8 arrays: gain {gain:.2f}")


def images_and_portable():
    flip = Case("", "copy", "uint8", (480, 640, 3), steps=(1, 1, -1))
    arrays = flip.inputs()
    gain = ratio(peer_call("cv2", flip, arrays), our_call("numpy", flip, arrays))
    print(f"channel flip beside cvtColor: gain {gain:.2f}")
    for dtype, dims in ("f4", (4096, 4096)), ("f8", (3000, 3001)), ("f4", (5003, 3571)):
        x = np.ones(dims, dtype)
        with rs.config(engine="array_api"):
            gain = ratio(x.T.copy, lambda x=x: rs.transpose(x))
        print(f"portable engine on {dtype} {dims}: gain {gain:.2f}")


def scaling():
    def growth(ours, theirs, small, large):
        ratios = (ratio(partial(call, large), partial(call, small)) for call in (ours, theirs))
        return "{:.1f} (NumPy {:.1f})".format(*ratios)

    for name, length in ("like", lambda i: 4), ("ragged", lambda i: 1 + i % 7):
        arrays = [np.ones(length(i), "f4") for i in range(10**6)]
        for count in 10**3, 10**4, 10**5:
            grown = growth(rs.concat, np.concatenate, arrays[:count], arrays[: 10 * count])
            print(f"10 times {count:,} {name} operands: {grown}")
    calls = {
        "transpose": rs.transpose,
        "flip": rs.flip,
        "roll": lambda x: rs.roll(x, (3, 5), (0, 1)),
        "pad": lambda x: rs.pad(x, 3, "reflect"),
        "take": lambda x: rs.take(x, np.arange(len(x))[::-1], 0),
        "split": lambda x: rs.split(x, count=4, axis=1),
    }
    # The largest of these results is too large to be recycled.
    for rows in 4500, 8000:
        small, large = np.ones((rows, 2000), "f4"), np.ones((10 * rows, 2000), "f4")
        for name, call in calls.items():
            print(
                f"{name} of 10 times {small.nbytes >> 20} MB: {growth(call, np.copy, small, large)}"
            )


def planning():
    """The first call on each input, beside a second one. Both find the data in the cache."""
    for job in VARYING:
        first, again, counts = [], [], []
        for seed in range(200):
            arrays = job.draw(Random(seed))
            job.ours(job.draw(Random(seed + 1000)))
            job.peers["numpy"](np, arrays)
            for seconds in first, again:
                start = time.perf_counter()
                job.ours(arrays)
                seconds.append(time.perf_counter() - start)
                job.peers["numpy"](np, arrays)
            counts.append(len(arrays))
        more, times = median(np.subtract(first, again)), median(np.divide(first, again))
        print(f"{job.name}, {median(counts):.0f} operands: {more * 1e6:+.1f} us, {times:.2f} times")
    for side in 28, 64, 224:
        unlike = crops(side, 100, 100, Random(0))
        like = [rs.copy(x.base.reshape(-1)[: 3 * side**2]).reshape(side, side, 3) for x in unlike]
        calls = (
            partial(rs.stack, x, dtype="f4") for x in (unlike, [x.transpose(2, 0, 1) for x in like])
        )
        print(f"crops of {side} take {ratio(*calls):.2f} times as long as dense images")


def many_operands():
    lists = [[n, n + 1, n + 2][: 1 + n % 3] for n in range(500_000)]
    print(
        "500,000 short lists: gain "
        f"{ratio(partial(np.concatenate, lists), partial(rs.concat, lists)):.2f}"
    )
    for rows in 100, 1000, 10_000:
        dtypes = ["f4", "f8", "i4", "i8", "?"] * 8
        nested = [[np.ones((rows + n, 1), dtype) for dtype in dtypes] for n in range(50)]

        def loop(nested=nested):
            table, top = np.empty((sum(len(batch[0]) for batch in nested), 40), "f4"), 0
            for batch in nested:
                for number, column in enumerate(batch):
                    table[top : top + len(column), number : number + 1] = column
                top += len(column)
            return table

        ours = partial(rs.block, nested, dtype="f4")
        assert np.array_equal(ours(), loop())
        print(f"block of 50 batches of 40 mixed columns of {rows}: gain {ratio(loop, ours):.2f}")


def start_up():
    with TemporaryDirectory() as folder:
        # An installed package has its bytecode compiled.
        environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}

        def process(code):
            return partial(
                subprocess.run, [sys.executable, "-c", code], check=True, env=environment
            )

        ours = "import numpy, restride as rs; x = numpy.ones((2048, 2048), 'f4')"
        ours += "; rs.transpose(x)" * 2
        times = least_times({"numpy": process("import numpy"), "ours": process(ours)}, rounds=8)
    print(f"two large transposes: {times['ours'] / times['numpy']:.2f} times importing NumPy")


def memory():
    code = """
import numpy as np, restride as rs
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
x = np.ones((8192, 8192), "f4")
for _ in range(2): rs.transpose(x[:1024, :1024])
before = peak()
y = rs.transpose(x)
print(f"peak memory beyond input and output: {peak() - before - y.nbytes / 2**20:.1f} MB")
"""
    subprocess.run([sys.executable, "-c", code], check=True)


ALL = (
    layouts,
    nibbles,
    trees,
    images_and_portable,
    scaling,
    planning,
    many_operands,
    start_up,
    memory,
)

if __name__ == "__main__":
    for benchmark in ALL:
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            benchmark()
