"""The CPUs and the memory that this process may use, and sizes as people write them."""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")
_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def byte_count(size: float | str) -> int:
    """`256MB` and `256M` count in thousands, and `256MiB` in 1024s."""
    if not isinstance(size, str):
        return int(size)
    if not (match := _SIZE.fullmatch(size.strip())):
        raise ValueError(f"expected a size such as 256MB or 1.5GiB, got {size!r}")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)


@cache
def cpu_count() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = _group_limits("cpu", "max", "cfs_quota_us", "cfs_period_us")
    return min([usable or 1, *(-(-quota // period) for quota, period in quotas)])


def memory_limit() -> int:
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limits = [
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        *(resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)),
        *chain(*_group_limits("memory", "max", "limit_in_bytes")),
    ]
    return min([limit for limit in limits if limit > 0])


def _group_limits(controller: str, name: str, *old_names: str) -> Iterator[list[int]]:
    """Of this process's control group and those above it.

    Version 2 of Linux's control groups has the file `name`, and version 1 has `old_names`.
    """

    def words(path: Path) -> list[str]:
        try:
            return path.read_text().split()
        except OSError:
            return []

    own = [Path(line.partition(":/")[2]) for line in words(_OWN_GROUPS)]
    for group in {Path(), *own, *(parent for path in own for parent in path.parents)}:
        old = (words(_GROUPS / controller / group / f"{controller}.{each}") for each in old_names)
        found = words(_GROUPS / group / f"{controller}.{name}") or [*chain(*old)]
        if found and found[0].isdecimal():
            yield [*map(int, found)]
