"""Work that neither a fork nor a signal handler may land in the middle of."""

import ctypes
import importlib
import logging  # noqa: F401
import os
import threading
from _thread import start_new_thread
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import copy_context
from functools import cache
from itertools import chain, count, repeat
from types import ModuleType

NO_FORK = threading.RLock()
"""Held while compiling or importing: both take locks that a child would inherit locked."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=NO_FORK.acquire, after_in_parent=NO_FORK.release, after_in_child=NO_FORK.release
    )


@cache
def import_late(name: str) -> ModuleType:
    """Import a module on first use, from whichever thread gets there.

    It must register no fork hooks that take a lock: a fork that is waiting for `NO_FORK` would run
    only those that release it. That is why `logging`, which tqdm needs, is imported above.
    """
    with NO_FORK:
        return importlib.import_module(name)


def import_extra(name: str, extra: str) -> ModuleType:
    try:
        return import_late(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise ModuleNotFoundError(f"this needs {name}; pip install 'restride[{extra}]'") from None


_new_lock = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
_release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyThread_release_lock", ctypes.pythonapi))
_acquire = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int)(
    ("PyThread_acquire_lock", ctypes.pythonapi)
)
"""Unlike `threading.Lock.acquire`, this runs no signal handler while it waits."""


class _Caller(threading.local):
    def __init__(self) -> None:
        self.lock = _new_lock()
        _acquire(self.lock, 1)


_caller = _Caller()


class Team:
    """Tasks to run once, side by side, on threads where no signal handler runs.

    A handler runs between two bytecodes of the main thread, and may raise. So any waiting that
    Python code does can be cut short, with other threads still writing.

    Attributes:
        steps: `list(steps)` starts the threads and waits for them, all within one bytecode. If it
            raises `RuntimeError`, call `finish`: the system may have refused a thread.
    """

    def __init__(self, *tasks: Callable[[], object]) -> None:
        self._tasks = deque((copy_context(), task) for task in tasks)
        self._left, self._lock = count(len(tasks) - 1, -1), _caller.lock
        self._errors: list[BaseException] = []
        self._wait = map(_acquire, [self._lock], [1])
        starts = map(start_new_thread, [self._work] * len(tasks), repeat(()))
        self.steps: Iterator[object] = chain(starts, self._wait)

    def run(self) -> None:
        try:
            list(self.steps)
        except RuntimeError:
            if not self.finish():
                raise
        if self._errors:
            raise self._errors[0]

    def finish(self) -> bool:
        """Do here whatever no thread took. False if all was over, so that a handler raised."""
        self._work()
        return bool(list(self._wait))

    def _work(self) -> None:
        while True:
            try:
                context, task = self._tasks.popleft()
            except IndexError:
                return
            try:
                context.run(task)
            except BaseException as error:
                self._errors.append(error)
            if next(self._left) == 0:
                _release(self._lock)
