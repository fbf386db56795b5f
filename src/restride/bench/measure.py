"""The method: one process, results checked first, and contenders that take turns."""

import ctypes
import platform
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from math import inf
from random import Random
from statistics import median
from time import perf_counter, sleep
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

import restride as rs
from restride.bench.cases import Array, Case
from restride.bench.contenders import Call, as_tensors, our_call, peer_call, result_bytes
from restride.bench.jobs import Job

BURST = 0.03
"""Seconds in which one contender runs alone. The threads of the last one spin for part of it."""
SAMPLE = 0.0005
"""Seconds for which a quick call is repeated between two readings of the clock."""
SETTLE = 0.05
"""Seconds before each turn at a job, in which the last contender's threads stop spinning."""
TURN = 15
"""The calls of a job that a contender makes in a row. The first turn only checks results."""


class Measurement(NamedTuple):
    """Times are in seconds."""

    name: str
    nbytes: int
    ours: float
    peers: dict[str, float]
    into_out: float | None = None
    plain_copy: float | None = None

    @property
    def gain(self) -> float | None:
        """The fastest peer's time over ours, both allocating."""
        return min(self.peers.values()) / self.ours if self.peers else None

    @property
    def copy(self) -> float | None:
        """The fastest plain copy's time over ours with `out=`."""
        return self.plain_copy / self.into_out if self.plain_copy and self.into_out else None


def measure(
    case: Case,
    interface: str = "numpy",
    peers: Sequence[str] = ("numpy",),
    *,
    rounds: int = 3,
    aligned_out: bool = False,
) -> Measurement | None:
    """The least time of repeated calls. None where the interface cannot express the case."""
    arrays = case.inputs()
    ours, reference = our_call(interface, case, arrays), peer_call("numpy", case, arrays)
    if ours is None or reference is None:
        return None
    expected = reference()
    calls = {peer: call for peer in peers if (call := peer_call(peer, case, arrays))}
    calls["ours"] = ours
    if interface in ("numpy", "plan"):
        out = _like(expected, aligned=aligned_out)
        calls["out"] = our_call(interface, case, arrays, out) or ours
    expected = result_bytes(expected)
    for name, call in calls.items():
        if not all(map(np.array_equal, result_bytes(call()), expected)):
            raise AssertionError(f"{name} gave a wrong result for {case}")

    nbytes = sum(part.size for part in expected)
    del expected
    copies = {}
    if "out" in calls:
        read = 0 if case.picks else _bytes_read(arrays)
        copies = plain_copies(max(nbytes, (nbytes + read) // 2), with_torch="torch" in peers)
    times = least_times({**calls, **copies}, rounds)
    return Measurement(
        case.name,
        nbytes,
        times["ours"],
        {peer: times[peer] for peer in peers if peer in times},
        times.get("out"),
        min((times[name] for name in copies), default=None),
    )


def measure_once(case: Case, interface: str, peer: str) -> Measurement | None:
    """The time of a first call, beside the peer's first. Each meets a copy of its own."""
    calls = {
        "ours": our_call(interface, case, case.inputs()),
        peer: peer_call(peer, case, case.inputs()),
    }
    times, checksums = {}, []
    # Whoever goes second may find the other's memory, so they take turns at that.
    for name in sorted(calls, reverse=bool(crc32(case.name.encode()) % 2)):
        if (call := calls[name]) is None:
            return None
        start = perf_counter()
        result = call()
        times[name] = perf_counter() - start
        checksums.append(_checksums(result))
        del result
    if checksums[0] != checksums[1]:
        raise AssertionError(f"the results differ for {case}")
    nbytes = sum([size for size, _ in checksums[0]])
    return Measurement(case.name, nbytes, times.pop("ours"), times)


def _checksums(result: Any) -> list[tuple[int, int]]:
    """The size and the CRC of each part."""
    parts = map(np.ascontiguousarray, result_bytes(result))
    return [(part.size, crc32(part.data)) for part in parts]


def measure_job(job: Job, interface: str, peers: Sequence[str], calls: int = 60) -> Measurement:
    """The median time of calls on new inputs. Every contender meets the same ones."""
    ways: dict[str, Callable[[Any], Any]] = {
        name: partial(job.peers[name], import_module(name)) for name in peers if name in job.peers
    }
    seconds, sizes = defaultdict(list), []
    turn = 1 if job.keeps else TURN
    for first in range(0, (calls // TURN + 1) * turn, turn):
        for name, way in [*ways.items(), ("ours", job.ours)]:
            library = interface if name == "ours" else name
            sleep(SETTLE)
            for seed in range(first, first + turn):
                arrays = inputs = job.draw(Random(seed))
                if library == "torch":
                    # torch has no flipped views, so it is spared the flips.
                    arrays = list(map(_unflipped, arrays))
                    inputs = as_tensors(arrays) or []
                elif library == "jax":
                    inputs = wait(import_module("jax").device_put(arrays))
                start = perf_counter()
                result = wait(way(inputs))
                if first:
                    seconds[name].append(perf_counter() - start)
                else:
                    sizes.append(_checked_bytes(job, name, result, arrays))
                del result
                if job.keeps:
                    release_all_memory()
    times = {name: median(each) for name, each in seconds.items()}
    return Measurement(job.name, int(median(sizes)), times.pop("ours"), times)


def _unflipped(x: Array) -> Array:
    return x[tuple([slice(None, None, -1 if stride < 0 else 1) for stride in x.strides])]


def wait(result: Any) -> Any:
    """JAX returns before it has finished."""
    first = result[0] if type(result) is list else result
    return import_module("jax").block_until_ready(result) if hasattr(first, "is_ready") else result


def release_all_memory() -> None:
    """Leave no contender any freed memory to use again."""
    rs.release_memory()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _checked_bytes(job: Job, name: str, result: Any, arrays: list[Array]) -> int:
    expected = job.peers["numpy"](np, arrays)
    results, wanted = (result, expected) if isinstance(expected, list) else ([result], [expected])
    # Peers may fuse a multiplication with an addition, or do them in another order.
    agree: Any = np.array_equal if name == "ours" else partial(np.allclose, atol=1e-5)
    if len(results) != len(wanted) or not all(map(agree, results, wanted)):
        raise AssertionError(f"{name} gave a wrong result for {job.name}")
    return sum([x.nbytes for x in wanted])


def least_times(calls: Mapping[str, Call], rounds: int = 3) -> dict[str, float]:
    """The contenders take turns, so that a noisy moment cannot favour one."""
    least = dict.fromkeys(calls, inf)
    for _ in range(rounds):
        for name, call in calls.items():
            began, samples = perf_counter(), 0
            # The first call after another contender's can be slow, so quick ones get several.
            while perf_counter() - began < (BURST if samples >= 3 else 5 * BURST):
                samples += 1
                repeats = range(max(1, int(SAMPLE / least[name])))
                start = perf_counter()
                for _ in repeats:
                    call()
                least[name] = min(least[name], (perf_counter() - start) / len(repeats))
    return least


def _like(expected: Any, aligned: bool) -> Any:
    if isinstance(expected, list):
        return [_like(part, aligned) for part in expected]
    return rs.copy(expected) if aligned else expected.copy()


def _bytes_read(arrays: list[Array]) -> int:
    """In whole cache lines, which a stepped view uses only in part."""
    first = arrays[0]
    steps = [abs(step) for size, step in zip(first.shape, first.strides, strict=True) if size > 1]
    return len(arrays) * first.size * max(first.itemsize, min([64, *steps]))


def plain_copies(nbytes: int, with_torch: bool) -> dict[str, Call]:
    source = rs.copy(np.ones(nbytes, np.uint8))
    destination = rs.copy(source)

    def on_one_thread() -> None:
        with rs.config(threads=1):
            rs.copy(source, out=destination)

    copies: dict[str, Call] = {
        "memmove": lambda: np.copyto(destination, source),
        "streaming": lambda: rs.copy(source, out=destination),
        "streaming on one thread": on_one_thread,
    }
    if with_torch and (tensors := as_tensors([source, destination])):
        copies["copy_"] = lambda: tensors[1].copy_(tensors[0])
    return copies
