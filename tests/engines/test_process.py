"""Threads, forks, signals, failures and exits."""

import os
import sys
import textwrap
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
    pytest.importorskip("torch")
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


@pytest.mark.skipif(os.name != "posix", reason="sends itself a signal")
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
        a, b = x[:2, :3], np.ones((2, 3), "i2")
        rs.transpose(a), rs.swapaxes(a, 0, 1, dtype="f8"), rs.copy(b, out=b), rs.copy(a, order="F")
        rs.concat([a, b] * 40), rs.stack([a, b[:1]], pad=0), rs.block([[a, b]] * 9), rs.copy([[1]])
        rs.split(a, count=2), rs.unstack(a), rs.plan_transpose(a)(a), rs.tree.ravel([a, b])
        rs.unpack(rs.pack(a, "{0,1:T(2,2)}"), "f32[2,3]{0,1:T(2,2)}"), rs.pack(b > 0, "{1,0:E(1)}")
        rs.transpose_inplace(b), rs.copy(np.zeros(3, "u1,f4"))
        assert "llvmlite" not in sys.modules
    """)


def test_without_llvm_the_portable_engine_serves_with_one_warning():
    done = run_checks(
        "check(); rs.copy(x[::-1]); assert rs.stack([x[:9]] * 20).ctypes.data % 64 == 0",
        prelude="import sys; sys.modules['llvmlite'] = None" + PRELUDE,
        PYTHONWARNINGS="always",
    )
    assert done.stderr.count("cannot generate machine code") == 1


@on_linux
def test_caches_stay_bounded():
    """Resident memory counts templates, compiled code and whatever generated code leaks."""
    run_checks("""
        rs.native.tuning.TEMPLATE_BYTES = 1 << 20
        base = x.view("u1").ravel()
        def move(numbers):
            for n in numbers:
                image = base[: 6000 * 9].reshape(-1, 9)[: 600 + n % 5000]
                rs.transpose(image)
                rs.stack([image[:, 0], image[1:, 1]], pad=n, dtype="i4")  # A new request each time.
                for _ in range(20): rs.concat([image, image[::-1]] * 4)
        move(range(500))
        before = status("RssAnon")
        move(range(500, 500 + int(os.environ.get("RESTRIDE_TEST_SHAPES", 1000))))
        assert status("RssAnon") - before < 4000
    """)


LATE_CALLS = """
import numpy as np, restride as rs, tempfile
def calls():
    x = np.arange(1500 * 1400, dtype="f4").reshape(1500, 1400)
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/x.npy", x)
        rs.convert(f"{folder}/x.npy", f"{folder}/y.npy", (1, 0), memory="4MB", progress=True)
        results = [np.load(f"{folder}/y.npy"), rs.tree.stack([{"x": x.T}])["x"][0]]
    results += [rs.transpose(x), rs.transpose(x, dtype="c16"), rs.transpose_inplace(x.copy())]
    print(all(np.array_equal(result, x.T) for result in results))
"""


@pytest.mark.parametrize(
    "start",
    [
        "import atexit; atexit.register(calls)",
        "from threading import *; Thread(target=lambda: (main_thread().join(), calls())).start()",
    ],
)
def test_first_calls_after_the_main_thread_has_ended(start):
    assert run_python(LATE_CALLS + start).stdout.split() == ["True"]


def test_calls_where_no_thread_can_start():
    refuse = """
def refuse(*_): raise RuntimeError("can't start new thread")
rs.threads.start_new_thread = refuse
calls()
"""
    assert run_python(LATE_CALLS + refuse).stdout.split() == ["True"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_no_late_import_adds_a_lock_to_forks():
    spy = """
import os, sys
register = os.register_at_fork
def spy(**hooks):
    assert "after_in_parent" not in hooks, sys._getframe(1).f_globals["__name__"]
    register(**hooks)
os.register_at_fork = spy
calls()
rs.ElementType.bf16.dtype
"""
    assert run_python(LATE_CALLS + spy).stdout.split() == ["True"]


@on_linux
def test_a_fork_finds_no_workers_and_they_come_back():
    done = run_checks(
        """
        rs.set_threads(4)
        for pause in 0, 0.05, 0:
            assert any(check() or status("Threads") == 4 for _ in range(200))
            time.sleep(pause)
            if not (child := os.fork()): os._exit(0)
            os.waitpid(child, 0)
            assert status("Threads") == 1
        """,
        OPENBLAS_NUM_THREADS="1",
        PYTHONWARNINGS="always::DeprecationWarning",
    )
    assert not done.stderr


def test_a_deep_stack_is_not_taken_for_a_missing_compiler():
    done = run_checks("""
        def descend():
            try: descend()
            except RecursionError: check()
        descend()
        assert "native engine" in rs.plan_transpose(x).explain(x)
    """)
    assert not done.stderr


def test_other_processors_get_the_portable_engine():
    done = run_checks("""
        import llvmlite.binding
        llvmlite.binding.get_process_triple = lambda: "riscv64-unknown-linux-gnu"
        check()
        assert "portable engine" in rs.plan_transpose(x).explain(x)
    """)
    assert "this is riscv64" in done.stderr


@pytest.mark.skipif(not os.path.exists("/sys/kernel/mm/transparent_hugepage"), reason="no THP")
@on_linux
@pytest.mark.parametrize("setting", "01")
def test_numpys_switch_for_huge_pages(setting):
    code = """
        result = rs.transpose(x)
        for line in open("/proc/self/smaps"):
            if "-" in (first := line.split()[0]):
                start, end = (int(address, 16) for address in first.split("-"))
            elif first == "VmFlags:" and start <= result[700].ctypes.data < end:
                print(int(" hg" in line))
    """
    assert bool(int(run_checks(code, NUMPY_MADVISE_HUGEPAGE=setting).stdout)) == (setting == "1")


def test_workers_start_under_tracemalloc_while_objects_hold_the_gil():
    run_checks("""
        import faulthandler, tracemalloc
        faulthandler.dump_traceback_later(60, exit=True)
        rs.set_threads(8)
        objects = np.full((2000, 2000), 1, object)
        rs.transpose(objects)
        tracemalloc.start()
        for _ in range(10): assert rs.transpose(objects)[-1, -1] == 1
    """)


@on_linux
def test_a_storm_of_threads_forks_and_signals():
    run_python("""
        from tests.storms import storm
        counts = storm(3)
        assert counts["forks"] and counts["calls"], counts
    """)


@on_linux
def test_damaged_shapes_and_patterns_end_soon_and_clearly():
    run_python("""
        from tests.fuzzing import fuzz
        counts = fuzz([*range(1500), 5108])
        assert counts["try_shape", "accepted"] and counts["try_pattern", "accepted"], counts
    """)
