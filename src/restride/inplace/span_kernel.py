"""Copy spans on the native engine's threads."""

import ctypes
from array import array
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from restride.engines.native.compiler import compiled
from restride.engines.native.ir import WORD_BYTES, Function, Record, Value, Words
from restride.engines.native.program import THREAD_FROM
from restride.engines.native.runtime import pool
from restride.engines.native.runtime.symbols import c_call
from restride.engines.passes import Host
from restride.inplace.spans import SpanCopy

_Work = ctypes.CFUNCTYPE(None, ctypes.c_int64)
_Launcher = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 4)


class _Job(NamedTuple):
    claimed: int
    rows: int
    table: int
    source: int
    destination: int


def copy_spans(k: Function, address: Value) -> None:
    job = Record(_Job, address)
    row = k.variable(k.atomic("add", job.address_of("claimed"), 1))
    for _ in k.while_(lambda: row.value < job.rows):
        span = Words(job.table + row.value * (3 * WORD_BYTES))
        c_call(k, "memcpy", job.destination + span[1], job.source + span[0], span[2])
        row.value = k.atomic("add", job.address_of("claimed"), 1)


class NativeSpanCopy(SpanCopy):
    def __init__(self, table: NDArray[np.int64]) -> None:
        super().__init__(table)
        self._most_threads = int(table[:, 2].sum()) // THREAD_FROM
        self._work, self._own_launcher = compiled(copy_spans), compiled(pool.launch)

    def run(self, sources: tuple[Any, ...], destinations: tuple[Any, ...], host: Host) -> None:
        job = array("q", _Job(0, len(self.table), self.table.ctypes.data, *sources, *destinations))
        address, _ = job.buffer_info()
        if (threads := min(self._most_threads, host.threads())) > 1:
            _Launcher(host.launcher() or self._own_launcher)(self._work, address, threads, 0)
        else:
            _Work(self._work)(address)
