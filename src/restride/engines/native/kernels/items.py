"""Kernels that take one item at a time: any size, any strides."""

from collections.abc import Iterator

from restride.engines.moves import LINE
from restride.engines.native.conversions import Conversion
from restride.engines.native.ir import Function, Value, integer
from restride.engines.native.kernels.convert import load_converted
from restride.engines.native.kernels.frame import Frame, copy_bytes, copy_covering
from restride.engines.native.runtime.symbols import c_call

UNROLL = 4


def items(k: Function, call: Value, *, grain: int, exact: bool, tabled: bool) -> None:
    """Copy items of `grain` bytes or, unless `exact`, of any size up to the next grain."""
    frame = Frame(k, call)
    size = frame.move.item
    for source, destination in _each_item(k, frame, tabled, UNROLL if grain < LINE else 1):
        if exact:
            copy_bytes(k, source, destination, grain)
        else:
            copy_covering(k, source, destination, size, grain)


def converted_items(k: Function, call: Value, *, conversion: Conversion, tabled: bool) -> None:
    """Cast into a destination whose runs are too short for vectors."""
    for source, destination in _each_item(k, Frame(k, call), tabled, 1):
        k.store(load_converted(k, source, 1, conversion), destination)


def runs(k: Function, call: Value) -> None:
    """Copy each row with the C library's routine, which is tuned to the processor's caches."""
    frame = Frame(k, call)
    start, size = frame.origin * frame.move.item, frame.count * frame.move.item
    for row in frame.rows():
        c_call(k, "memcpy", frame.destination(row), frame.source(row) + start, size)


def splat(k: Function, call: Value, *, item: int) -> None:
    """Repeat one item along each row, which is at least a line long."""
    frame = Frame(k, call)
    for row in frame.rows():
        line = k.splat(k.load(frame.source(row), integer(item)), LINE // item)
        destination = frame.destination(row)
        for offset in k.cover(frame.count * item, LINE):
            k.store(line, destination + offset)


def _each_item(
    k: Function, frame: Frame, tabled: bool, unroll: int
) -> Iterator[tuple[Value, Value]]:
    source_step, destination_step = frame.move.source_step, frame.call.destination_step
    unrolled = frame.count & -unroll
    for row in frame.rows():
        source = k.variable(frame.source(row) + (0 if tabled else frame.origin * source_step))
        destination = k.variable(frame.destination(row))
        passes = {unroll: (0, unrolled), 1: (unrolled if unroll > 1 else 0, frame.count)}
        for count, (start, stop) in passes.items():
            for first in k.range(start, stop, count):
                for index in range(count):
                    if tabled:
                        yield source.value + frame.along_offsets[first + index], destination.value
                    else:
                        yield source.value, destination.value
                        source.value += source_step
                    destination.value += destination_step
