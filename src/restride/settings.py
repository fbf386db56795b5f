"""The choice of engine, threads and idle memory, and the say that a library has in them."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from operator import index
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import threadpoolctl

from restride.limits import byte_count, cpu_count, memory_limit

Engine = Literal["auto", "native", "array_api", "callback"]
Isa = Literal["host", "avx2", "sse2"]


class Settings(NamedTuple):
    threads: int | None = None
    engine: Engine = "auto"
    isa: Isa = "host"
    memory: int = 256_000_000


DEFAULT_SETTINGS = Settings()
_settings = ContextVar("restride_settings", default=DEFAULT_SETTINGS)
current_settings = _settings.get

MOST_IDLE = 512_000_000
_IDLE_VARIABLE = "RESTRIDE_IDLE_MEMORY"

_idle_limit: int | None = None
_process_threads: int | None = None
_thread_limit: int | None = None


@contextmanager
def config(
    *,
    threads: int | None = None,
    engine: Engine | None = None,
    isa: Isa | None = None,
    memory: float | str | None = None,
) -> Iterator[None]:
    """Change settings within a `with` block, for this thread or task alone.

    Args:
        threads: The most threads that one call may use.
        engine: "auto" picks the fastest route. "native" uses generated kernels even for tiny
            arrays, and "array_api" never does. "callback" is JAX's route through Python.
        isa: The instruction set of the kernels: "host", or on x86 the older "avx2" or "sse2".
        memory: The most that the buffers may take where stores or files are moved in blocks: bytes,
            or text such as "1.5GB".
    """
    outer = current_settings()
    for name, value, choices in ("engine", engine, get_args(Engine)), ("isa", isa, get_args(Isa)):
        if value is not None and value not in choices:
            raise ValueError(f"{name} must be one of {choices}, got {value!r}")
    threads = outer.threads if threads is None else _checked_count(threads)
    budget = outer.memory if memory is None else byte_count(memory)
    inner = Settings(threads, engine or outer.engine, isa or outer.isa, budget)
    token = _settings.set(DEFAULT_SETTINGS if inner == DEFAULT_SETTINGS else inner)
    try:
        yield
    finally:
        _settings.reset(token)


def set_threads(threads: int | None) -> None:
    """Set the most threads that one call may use, for the process. None restores the default."""
    global _process_threads
    _process_threads = None if threads is None else _checked_count(threads)


def thread_count(library_threads: int | None = None) -> int:
    """The threads for a call made now, given the setting of the array's own library."""
    threads = current_settings().threads or _unlimited_threads(library_threads)
    return min(threads, _thread_limit) if _thread_limit else threads


def limit_idle_memory(size: float | str | None) -> None:
    global _idle_limit
    _idle_limit = None if size is None else _checked_size(size, "the limit")


def idle_memory_limit() -> int:
    """The most bytes of freed results that are kept for later ones."""
    chosen = _idle_limit
    if chosen is None:
        text = os.environ.get(_IDLE_VARIABLE, "").strip()
        chosen = _checked_size(text or MOST_IDLE, _IDLE_VARIABLE)
    return min(chosen, MOST_IDLE, memory_limit() // 8)


def _checked_size(size: float | str, name: str) -> int:
    with suppress(ValueError, OverflowError):
        if (count := byte_count(size)) >= 0:
            return count
    raise ValueError(f"{name} must be 0 or a size such as 64MB, got {size!r}")


class Host:
    """The library whose memory is being moved. The defaults are NumPy's."""

    has_threads = False
    """Whether it has a pool of its own, which its own operations keep awake."""
    saturated: tuple[str, ...] = ()
    """The names of the dtypes in which its casts turn what is too large into the largest number."""

    def threads(self) -> tuple[int, int]:
        """How many, and the address of a `GOMP_parallel` that runs on the library's own, or 0."""
        return thread_count(), 0

    def cast(self, destination: Any, source: Any) -> None:
        """Cast NumPy arrays without a kernel, but to what one would give, and as silently."""
        if source.dtype.kind == "b" and destination.dtype.type.__module__ == "ml_dtypes":
            source = source.view(np.uint8) != 0  # It would cast the byte, whatever that is.
        is_to_float = source.dtype.kind not in "OSUT" and destination.dtype.kind not in "iu"
        with np.errstate(all="ignore" if is_to_float else None):
            np.copyto(destination, source, casting="unsafe")


def _unlimited_threads(library_threads: int | None = None) -> int:
    return (
        _process_threads
        or _threads_from("RESTRIDE_NUM_THREADS")
        or library_threads
        or _in_dataloader_worker()
        or _threads_from("OMP_NUM_THREADS")
        or cpu_count()
    )


def _checked_count(threads: int) -> int:
    if index(threads) < 1:
        raise ValueError(f"threads must be at least 1, got {threads}")
    return index(threads)


@cache
def _threads_from(variable: str) -> int | None:
    # OpenMP allows a list, with one count for each level of nesting.
    text = os.environ.get(variable, "").partition(",")[0].strip()
    if text.isdecimal() and int(text):
        return int(text)
    if text and variable.startswith("RESTRIDE"):
        raise ValueError(f"{variable} must be a whole number from 1 up, got {text!r}")
    return None


def _in_dataloader_worker() -> bool:
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return worker_info is not None and worker_info() is not None


class _Reading(int):
    """A count that remembers the limit behind it, since threadpoolctl restores by setting one."""

    limit: int | None


class _ThreadpoolctlController(threadpoolctl.LibController):  # type: ignore[misc]
    user_api = internal_api = "restride"
    # threadpoolctl finds pools by their shared library. We have none, so we borrow NumPy's.
    filename_prefixes = ("_multiarray_umath",)

    def get_num_threads(self) -> int:
        reading = _Reading(min(_unlimited_threads(), _thread_limit or sys.maxsize))
        reading.limit = _thread_limit
        return reading

    def set_num_threads(self, num_threads: int) -> None:
        global _thread_limit
        _thread_limit = num_threads.limit if isinstance(num_threads, _Reading) else num_threads

    def get_version(self) -> None:
        return None


threadpoolctl.register(_ThreadpoolctlController)
