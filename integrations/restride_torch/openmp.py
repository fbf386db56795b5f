"""Find torch's OpenMP runtime, where it is safe to use."""

import ctypes
import os
from functools import cache
from pathlib import Path

import torch

from restride.engines.native.runtime.symbols import address_in

_FLAGS_FIELD = 6
_PF_FORKNOEXEC = 0x40


@cache
def gomp_parallel() -> int | None:
    """The address of the function that starts torch's parallel regions."""
    if not torch.backends.openmp.is_available() or _may_be_forked():  # type: ignore[no-untyped-call]
        return None
    try:
        library = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"))
        return address_in(library, "GOMP_parallel")
    except (OSError, AttributeError):
        return None


def _may_be_forked() -> bool:
    """In a forked child, libgomp would wait for ever for the parent's threads.

    Linux is asked, because the fork may have come before this module was imported.
    """
    try:
        fields = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return True
    flags = int(fields[_FLAGS_FIELD])
    # Emulators of Linux report no flags at all.
    return not flags or bool(flags & _PF_FORKNOEXEC)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=gomp_parallel.cache_clear)
