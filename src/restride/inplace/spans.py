"""Copy many runs of bytes, of unlike lengths, in one call."""

import ctypes
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.engines.binding import native_for
from restride.engines.passes import Host, Pass
from restride.forking import import_late
from restride.settings import Settings

LONGEST_SPAN = 1 << 20
"""Longer ones are cut, so that threads can share them."""


@dataclass(frozen=True, eq=False)
class Spans:
    table: NDArray[np.int64]
    """Rows of source offset, destination offset and length. No two ranges overlap."""

    @staticmethod
    def of(spans: Iterable[tuple[int, int, int]]) -> "Spans":
        rows = [
            (source + start, destination + start, min(LONGEST_SPAN, length - start))
            for source, destination, length in spans
            for start in range(0, length, LONGEST_SPAN)
        ]
        return Spans(np.array(rows, np.int64).reshape(-1, 3))

    def backwards(self) -> "Spans":
        return Spans(self.table.take([1, 0, 2], axis=1))

    def bind(self, settings: Settings) -> Pass:
        if native_for(settings) is None:
            return SpanCopy(self.table)
        native: Pass = import_late("restride.inplace.span_kernel").NativeSpanCopy(self.table)
        return native


class SpanCopy(Pass):
    """Its operands are addresses."""

    def __init__(self, table: NDArray[np.int64]) -> None:
        self.table = table

    def run(self, sources: tuple[Any, ...], destinations: tuple[Any, ...], host: Host) -> None:
        for source, destination, length in self.table.tolist():
            ctypes.memmove(destinations[0] + destination, sources[0] + source, length)

    def explain(self, host: Host) -> list[str]:
        return [f"{len(self.table)} runs of bytes"]
