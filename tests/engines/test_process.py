"""Threads, forks, signals, failures and exits."""

import os
import sys
import textwrap
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import restride as rs
from tests.memory import numbered
from tests.processes import run_python

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import restride as rs
x = np.arange(1500 * 1400, dtype="f4").reshape(1500, 1400)
def check(): assert np.array_equal(rs.transpose(x), x.T)
def status(name):
    lines = open("/proc/self/status").read().splitlines()
    return int(next(line for line in lines if line.startswith(name)).split()[1])
"""


def run_checks(code, prelude=PRELUDE, **environment):
    return run_python(prelude + textwrap.dedent(code), **environment)


def test_import_loads_no_framework_and_no_llvm():
    loaded = run_python("import restride, sys; print(*sys.modules)").stdout.split()
    assert "restride" in loaded
    assert not {"llvmlite", "torch", "jax", "dask", "ml_dtypes", "optree", "tqdm"} & set(loaded)


def test_eight_threads_at_once(native_runs):
    def job(seed):
        x = numbered((700 + seed % 8, 900)) + seed
        with rs.config(threads=3):
            return np.array_equal(rs.transpose(x), x.T)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(job, range(160)))
    assert len(native_runs) == 160


@on_linux
def test_workers_are_started_once_and_only_when_asked():
    run_checks("""
        before = status("Threads")
        with rs.config(threads=1): check()
        assert status("Threads") == before
        with rs.config(threads=4):
            for _ in range(20): check()
        assert status("Threads") == before + 3
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_children_forked_during_compiles_and_calls():
    run_checks("""
        rs.set_threads(3)
        done = threading.Event()
        def keep_busy():
            while not done.is_set():
                for dtype in "u1", "u2", "f4", "f8": rs.transpose(x.view(dtype))
        thread = threading.Thread(target=keep_busy)
        thread.start()
        try:
            for _ in range(12):
                if not (child := os.fork()):
                    signal.alarm(60)
                    check()
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
    """)


def test_workers_cast_in_the_callers_float_mode():
    run_checks("""
        import torch
        rs.set_threads(4)
        torch.set_flush_denormal(True)  # Threads started now inherit this, as they would from XLA.
        for _ in range(2): check()
        torch.set_flush_denormal(False)
        tiny = np.ones((3000, 3000), "u4").view("f4")
        for _ in range(10): assert rs.transpose(tiny, dtype="f8").all()
    """)


def test_exit_while_daemon_threads_are_in_kernels():
    done = run_checks("""
        rs.set_threads(2)
        check()
        check()
        def forever():
            while True: rs.transpose(x)
        for _ in range(3): threading.Thread(target=forever, daemon=True).start()
        check()
    """)
    assert not done.stderr


def test_a_long_call_answers_a_signal_before_it_ends():
    run_checks("""
        out = np.zeros(3 << 30, "u1")
        def interrupt():
            while not out[0]: time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt).start()
        try:
            rs.copy(np.broadcast_to(np.uint8(1), out.shape), out=out)
        except KeyboardInterrupt:
            assert out[-1] == 0
        else:
            sys.exit("not interrupted")
        check()
    """)


def test_an_allocation_that_fails_leaves_everything_working():
    with pytest.raises(MemoryError):
        rs.copy(np.broadcast_to(np.uint8(1), (2**30, 2**30)))
    assert np._core.multiarray.get_handler_name() == "default_allocator"
    x = numbered((300, 300))
    assert np.array_equal(rs.transpose(x), x.T)


def test_the_portable_engine_and_tiny_arrays_load_no_llvm():
    run_checks("""
        with rs.config(engine="array_api"):
            rs.concat([x[0]] * 17, out=np.empty(17 * 1400, "f4"))
        with rs.config(threads=1):
            rs.transpose(x[:2, :3])
        assert "llvmlite" not in sys.modules
    """)


def test_without_llvm_the_portable_engine_serves_with_one_warning():
    done = run_checks(
        "check(); rs.copy(x[::-1]); assert rs.stack([x[:9]] * 20).ctypes.data % 64 == 0",
        prelude="import sys; sys.modules['llvmlite'] = None" + PRELUDE,
        PYTHONWARNINGS="always",
    )
    assert done.stderr.count("cannot generate machine code") == 1


def test_caches_stay_bounded():
    count = int(os.environ.get("RESTRIDE_TEST_SHAPES", 3000))
    base = np.zeros(2**20, "u1")

    def move(shapes):
        for number in shapes:
            rows, columns = 65 + number % 400, 65 + number // 400
            rs.transpose(base[: rows * columns].reshape(rows, columns))

    move(range(1500))
    objects = sys.getallocatedblocks()
    move(range(1500, 1500 + count))
    assert sys.getallocatedblocks() - objects < 3000


def test_casting_views_into_a_batch_makes_no_temporary(native_runs):
    images = [numbered((224, 224, 3), "u1")[:, ::-1].transpose(2, 0, 1) for _ in range(32)]
    rs.stack(images, dtype="f4")
    tracemalloc.start()
    batch = rs.stack(images, dtype="f4")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(batch, images)
    assert len(native_runs) == 2
    assert peak < batch.nbytes + images[0].nbytes
