"""Keep a fork from landing in the middle of work that the child could not finish."""

import importlib
import logging  # noqa: F401
import os
import threading
from types import ModuleType

NO_FORK = threading.RLock()
"""Held while compiling or importing: both take locks that a child would inherit locked."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=NO_FORK.acquire, after_in_parent=NO_FORK.release, after_in_child=NO_FORK.release
    )


def import_late(name: str) -> ModuleType:
    """Import a module on first use, from whichever thread gets there.

    It must register no fork hooks that take a lock: a fork that is waiting for `NO_FORK` would run
    only those that release it. That is why `logging`, which tqdm needs, is imported above.
    """
    with NO_FORK:
        return importlib.import_module(name)
