import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import restride as rs
from restride import limits, settings
from restride.plans.operands import Group
from restride.settings import current_settings, thread_count


@pytest.fixture
def environment(monkeypatch):
    def set_variable(name, value):
        monkeypatch.setenv(name, value)
        settings._threads_from.cache_clear()

    set_variable("OMP_NUM_THREADS", "")
    set_variable("RESTRIDE_NUM_THREADS", "")
    yield set_variable
    settings._threads_from.cache_clear()
    rs.set_threads(None)


def test_each_source_of_a_thread_count_overrides_the_last(environment):
    environment("OMP_NUM_THREADS", " 11,2\r")
    assert (thread_count(), thread_count(library_threads=12)) == (11, 12)
    environment("RESTRIDE_NUM_THREADS", "13")
    assert thread_count(library_threads=12) == 13
    rs.set_threads(14)
    assert thread_count() == 14
    with rs.config(threads=15), rs.config(engine="array_api"):
        assert thread_count() == 15
    assert thread_count() == 14


def test_threadpoolctl_limits_and_lets_go(environment):
    rs.set_threads(6)
    with threadpool_limits(2):
        assert thread_count() == 2
    rs.set_threads(8)
    assert thread_count() == 8


def test_a_block_that_limits_another_library_leaves_no_limit(environment):
    rs.set_threads(1)
    with threadpool_limits(1, user_api="blas"):
        pass
    rs.set_threads(4)
    assert thread_count() == 4
    with threadpool_limits(3), threadpool_limits(4), threadpool_limits(1, user_api="blas"):
        assert thread_count() == 4
    with threadpool_limits(3):
        with threadpool_limits(1):
            pass
        assert thread_count() == 3


@pytest.mark.parametrize(
    ("files", "count"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"jobs/cpu.max": "500000 100000", "jobs/ours/cpu.max": "900000 100000"}, 5),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_affinity_and_quotas_bound_the_cpus(monkeypatch, tmp_path, files, count):
    for name, text in (files | {"own": "0::/jobs/ours\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(limits, "_GROUPS", tmp_path)
    monkeypatch.setattr(limits, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert limits.cpu_count.__wrapped__() == count


def test_config_belongs_to_one_thread_or_task():
    async def hold(threads):
        with rs.config(threads=threads):
            await asyncio.sleep(0)
            return thread_count()

    async def both():
        return await asyncio.gather(hold(3), hold(5))

    assert asyncio.run(both()) == [3, 5]
    with rs.config(engine="array_api"), ThreadPoolExecutor() as pool:
        assert pool.submit(current_settings).result().engine == "auto"


def test_bad_settings(environment):
    with pytest.raises(ValueError, match="at least 1"):
        rs.set_threads(0)
    with pytest.raises(ValueError, match="'array_api'"), rs.config(engine="fast"):
        pass
    environment("RESTRIDE_NUM_THREADS", "many")
    with pytest.raises(ValueError, match="RESTRIDE_NUM_THREADS must be"):
        thread_count()


def test_another_library_can_add_an_adapter():
    class Grid(list):
        pass

    class GridAdapter(rs.Adapter):
        name = "grids"

        def apply(self, request, arrays, options):
            return (Grid(zip(*arrays[0], strict=True)),)

        def group_of(self, array):
            return Group(np.shape(array), np.dtype(int))

    rs.register_adapter(Grid, GridAdapter())
    result = rs.transpose(Grid([(1, 2), (3, 4)]))
    assert (type(result), result) == (Grid, [(1, 3), (2, 4)])
