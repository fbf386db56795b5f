"""The memory of NumPy results."""

import os
import pickle
import random
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import restride as rs
from restride import limits, settings
from tests.engines.test_process import on_linux, run_checks
from tests.memory import numbered

PRELUDE = """
import os, random
import numpy as np
import restride as rs
def filled(size, value=1): return rs.copy(np.broadcast_to(np.uint8(value), size))
def megabytes(name):
    lines = [*open("/proc/self/smaps_rollup"), *open("/proc/self/status")]
    return int(next(line for line in lines if line.startswith(name)).split()[1]) * 1024 / 1e6
for size in 10**5, 10**6, 10**7, 10**8, 10**8: filled(size)
rs.release_memory()
start = megabytes("Anonymous")  # How much of LLVM is mapped in depends on the page cache.
def resident(): return megabytes("Anonymous") - start
"""


@pytest.fixture(autouse=True)
def no_idle_memory():
    rs.release_memory()
    yield
    rs.set_idle_memory(None)


def filled(size, value=1):
    return rs.copy(np.broadcast_to(np.uint8(value), size))


def test_freed_neighbours_serve_a_larger_result():
    filled(3_000_000)
    results = [filled(100_000) for _ in range(4)]
    address = results[0].ctypes.data
    del results[1], results[0], results[0]
    assert filled(300_000).ctypes.data == address


def test_results_pickle_and_show_in_tracemalloc():
    x = numbered((500, 600))
    rs.transpose(x)
    tracemalloc.start()
    result = rs.transpose(x)
    held, _ = tracemalloc.get_traced_memory()
    assert np.array_equal(pickle.loads(pickle.dumps(result)), x.T)
    del result
    left, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert left < x.nbytes <= held


def test_old_contents_never_show():
    gapped = np.dtype({"names": ["a"], "formats": ["u1"], "itemsize": 4})
    calls = [
        lambda: rs.stack([np.zeros(90_000, "u1"), np.zeros(3, "u1")], pad=0),
        lambda: rs.pack(np.zeros((301, 301), "u1"), "{1,0:T(8,128)}"),
        lambda: rs.copy(np.zeros(90_000, [("a", "i1")]), dtype=gapped, casting="unsafe"),
        lambda: rs.tree.ravel([np.zeros(90_001, "u1"), np.zeros(9)])[0],
    ]
    for call in calls:
        rs.release_memory()
        address = filled(2_000_000, 0xA5).ctypes.data
        result = call()
        assert 0 <= result.ctypes.data - address < 2_000_000
        assert not any(result.tobytes())
        del result


@pytest.mark.parametrize("limit", [None, "3MB", 0])
def test_live_results_keep_their_values_among_threads(limit):
    def churn(seed):
        rng, alive = random.Random(seed), []
        for turn in range(400):
            alive.append((filled(int(2 ** rng.uniform(16, 20)), turn % 256), turn % 256))
            if turn % 7 == 0:
                alive[-1][0].resize(rng.randrange(1, 60_000), refcheck=False)
            if turn % 97 == 0:
                rs.release_memory()
            if rng.random() < 0.7:
                result, value = alive.pop(rng.randrange(len(alive)))
                assert (result == value).all()
        return all((result == value).all() for result, value in alive)

    rs.set_idle_memory(limit)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(churn, range(4)))


@on_linux
@pytest.mark.parametrize("huge_pages", ["0", "1"])
def test_idle_memory_is_bounded_offered_and_given_back(huge_pages):
    code = """
        results = [filled(40_000_000) for _ in range(20)]
        del results
        assert 300 < resident() < 520
        assert megabytes("LazyFree") > resident() - 75
        rs.set_idle_memory("100MB")
        assert 30 < resident() < 108
        rs.set_idle_memory(None)

        pairs = [(filled(70_000, 7), filled(900_000)) for _ in range(400)]
        small = [pair[0] for pair in pairs]
        del pairs
        rs.release_memory()
        assert resident() < 40 and all((x == 7).all() for x in small)
        del small
        rs.release_memory()
        assert resident() < 8
    """
    run_checks(code, PRELUDE, NUMPY_MADVISE_HUGEPAGE=huge_pages)


@on_linux
def test_survivors_pin_neither_address_space_nor_maps():
    code = """
        def maps(): return len(open("/proc/self/maps").readlines())
        def survivors(size):
            return [(filled(size), rs.release_memory()) for _ in range(100)]
        before = megabytes("VmSize"), maps()
        small = survivors(70_000)
        assert megabytes("VmSize") < before[0] + 20 and maps() < before[1] + 20
        large = survivors(2_500_000)
        assert megabytes("VmSize") < before[0] + 280
    """
    run_checks(code, PRELUDE)


@on_linux
def test_the_environment_can_forbid_idle_memory():
    code = """
        for size in 10**5, 10**7, 10**8: filled(size)
        assert resident() < 4
    """
    run_checks(code, PRELUDE, RESTRIDE_IDLE_MEMORY="0")


@on_linux
def test_an_allocation_gives_back_idle_memory_before_it_fails():
    code = """
        import resource
        def idle(): return [filled(50_000_000) for _ in range(5)] and None
        idle()
        room = int(megabytes("VmSize") * 1e6) + 50_000_000
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
        assert filled(200_000_000).all()
        idle()
        try:
            filled(10**10)
        except MemoryError:
            assert resident() < 8
        else:
            raise AssertionError
    """
    run_checks(code, PRELUDE)


@on_linux
def test_a_forked_child_has_results_of_its_own():
    code = """
        kept = filled(10**6, 3)
        filled(10**8)
        if not (child := os.fork()):
            del kept
            os._exit(int(resident() > 8 or not filled(10**6, 9).all()))
        assert os.waitpid(child, 0)[1] == 0 and (kept == 3).all()
    """
    run_checks(code, PRELUDE)


@pytest.mark.skipif(os.name != "posix", reason="control groups")
@pytest.mark.parametrize(
    "name", ["jobs/memory.max", "memory/jobs/ours/memory.limit_in_bytes"], ids=["v2", "v1"]
)
def test_a_small_memory_limit_lowers_the_cap(monkeypatch, tmp_path, name):
    for path, text in {name: "800000000\n", "memory.max": "max\n", "own": "0::/jobs/ours"}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    assert settings.idle_memory_limit() == 100_000_000


@pytest.mark.parametrize("bad", ["lots", -1, float("nan")])
def test_a_bad_limit_is_refused_with_a_remedy(monkeypatch, bad):
    with pytest.raises(ValueError, match="0 or a size such as 64MB"):
        rs.set_idle_memory(bad)
    monkeypatch.setenv("RESTRIDE_IDLE_MEMORY", str(bad))
    with pytest.raises(ValueError, match="RESTRIDE_IDLE_MEMORY must be"):
        settings.idle_memory_limit()
    monkeypatch.setenv("RESTRIDE_IDLE_MEMORY", " 64MB\r\n")
    assert settings.idle_memory_limit() == 64_000_000
