"""What the rest of restride calls. Importing this raises where generated code cannot run."""

import ctypes
from collections.abc import Callable
from math import inf
from time import perf_counter
from typing import Any

from restride.native import program, tuning
from restride.native.codegen.compiler import Generator, compiled, if_worth_compiling
from restride.native.codegen.inheritance import learn_from_children
from restride.native.codegen.python import builtin
from restride.native.layouts import NO_TABLE
from restride.native.runtime import allocator, entry, indices, pool, replay, tables, transfers
from restride.native.runtime.allocator import null_objects
from restride.native.runtime.recycling import keep_at_most
from restride.native.templates import Templates
from restride.settings import Host

__all__ = [
    "Templates",
    "if_worth_compiling",
    "keep_at_most",
    "learn_from_children",
    "null_objects",
    "program",
]

SPARE_INDICES = indices.LANES
"""`list_repeats` writes whole vectors, so it needs room for this many more."""

_last_end = -inf
"""When the last call ended that was large enough for threads."""


def _on_first_call(generator: Generator) -> Callable[..., Any]:
    def compile_and_call(*arguments: Any) -> Any:
        globals()[generator.__name__] = function = builtin(generator)
        return function(*arguments)

    return compile_and_call


execute = builtin(entry.execute)
execute_objects = _on_first_call(entry.execute_objects)
in_our_memory = _on_first_call(allocator.in_our_memory)
read_arrays = _on_first_call(tables.read_arrays)
summarise = _on_first_call(tables.summarise)
append_starts = _on_first_call(tables.append_starts)
address_of = _on_first_call(tables.address_of)
checked_indices = _on_first_call(indices.checked_indices)
total_count = _on_first_call(indices.total_count)
list_repeats = _on_first_call(indices.list_repeats)
overlap = _on_first_call(tables.overlap)
bind = _on_first_call(replay.bind)
bind_groups = _on_first_call(replay.bind_groups)
transfer_spans = _on_first_call(transfers.transfer_spans)


def run(
    code: bytearray,
    nbytes: int,
    operands: tuple[Any, ...],
    host: Host,
    objects: bool = False,
    bindings: bytearray = NO_TABLE,
) -> None:
    """Each operand is a NumPy array, an address or a table of addresses. Sources come first."""
    global _last_end
    start = execute_objects if objects else execute
    most_threads = nbytes // tuning.THREAD_FROM
    if most_threads < 2:
        start(code, operands, 1, 0, bindings)
        return
    are_awake = host.has_threads or perf_counter() - _last_end < tuning.AWAKE_SECONDS
    if _last_end == -inf:
        threads_from = tuning.POOL_FROM
    elif are_awake:
        threads_from = 0
    else:
        threads_from = tuning.WAKE_FROM
    cost = nbytes + len(code) * tuning.CODE_COST
    threads, launcher = host.threads() if cost >= threads_from else (1, 0)
    launcher = launcher or (threads > 1 and compiled(pool.launch))
    start(code, operands, min(most_threads, threads), launcher, bindings)
    _last_end = perf_counter()


def copy_spans(table: Any, operands: tuple[int, int], host: Host) -> None:
    """`table` has rows of a source offset, a destination offset and a length."""
    source, destination = operands
    copy = transfers.SpanCopy(
        claimed=0, rows=len(table), table=table.ctypes.data, source=source, destination=destination
    )
    words = (ctypes.c_int64 * len(copy))(*copy)
    threads, launcher = host.threads()
    threads = max(1, min(threads, int(table[:, 2].sum()) // tuning.THREAD_FROM))
    launcher = (threads > 1 and launcher) or compiled(pool.launch)
    launch = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)(launcher)
    launch(compiled(transfers.copy_spans), ctypes.addressof(words), threads, 0)
