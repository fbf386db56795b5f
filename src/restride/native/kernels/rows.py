"""Kernels that write whole rows: copies of contiguous bytes, and fills."""

from collections.abc import Iterator

from restride.moves.moves import LINE
from restride.native import tuning
from restride.native.arrangement import Arrangement, Kernel, Nest, in_rows
from restride.native.codegen.ir import Function, Value, integer
from restride.native.codegen.python import c_call
from restride.native.runtime.frame import Frame


def rows(k: Function, call: Value) -> None:
    """Copy each row with the C library's routine, which is tuned to the processor's caches."""
    frame = Frame(k, call)
    start, size = frame.origin * frame.move.item, frame.count * frame.move.item
    for row in frame.rows():
        c_call(k, "memcpy", frame.destination(row), frame.source(row) + start, size)


def _offer_rows(nest: Nest) -> Iterator[Arrangement]:
    size = nest.inner.extent * nest.new_item
    # A short row serves only if the next lies elsewhere. Otherwise it does better as a wide item.
    shortest = LINE if nest.casts else tuning.APART_ROW
    if nest.has_rows and (
        not nest.others or size >= tuning.LONG_ROW or shortest <= size == nest.span
    ):
        yield in_rows(ROWS, {}, nest.move, nest.item, nest.inner, nest.others)


def splat(k: Function, call: Value, *, item: int) -> None:
    """Repeat one item along each row, which is at least a line long."""
    frame = Frame(k, call)
    for row in frame.rows():
        line = k.splat(k.load(frame.source(row), integer(item)), LINE // item)
        destination = frame.destination(row)
        for offset in k.cover(frame.count * item, LINE):
            k.store(line, destination + offset)


def _offer_splat(nest: Nest) -> Iterator[Arrangement]:
    item, inner = nest.item, nest.inner
    if inner.strides == (0, nest.new_item) and item in (1, 2, 4, 8) and inner.extent * item >= LINE:
        arranged = in_rows(SPLAT, {"item": item}, nest.move, item, inner, nest.others)
        yield arranged._replace(least_along=LINE // item)


ROWS = Kernel(rows, _offer_rows, leaves_rows=True)
SPLAT = Kernel(splat, _offer_splat)
