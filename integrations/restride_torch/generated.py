"""The machine code that only tensors need. This imports LLVM, so it is loaded late."""

from functools import cache

from restride.engines.native.compiler import compiled
from restride.engines.native.ir import Function, Value, Words
from restride.engines.native.runtime import allocator
from restride.engines.native.runtime.objects import builtin, from_int, return_int
from restride_torch.openmp import gomp_parallel


def _advise_huge_pages(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """advise_huge_pages(address, size)"""
    allocator.advise_huge_pages(k, *(from_int(k, Words(arguments)[i]) for i in range(2)))
    return_int(k, 0)


advise_huge_pages = builtin(_advise_huge_pages)


def openmp_launcher() -> int | None:
    """A launcher that runs on torch's threads, if they can be had."""
    start = gomp_parallel()
    return start and _launcher(start)


@cache
def _launcher(start: int) -> int:
    return compiled(_launch_whole_team, start=start)


def _launch_whole_team(
    k: Function, function: Value, argument: Value, _threads: Value, _flags: Value, *, start: int
) -> None:
    # For a smaller team libgomp would end the spare threads, and torch would start them again.
    k.call(start, function, argument, 0, 0)
