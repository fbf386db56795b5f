"""Many spans of bytes in one call. From Python, each would have to win back the GIL."""

from typing import NamedTuple

from restride.native.codegen.ir import WORD_BYTES, Function, Record, Value, Words
from restride.native.codegen.python import array_fields, c_call, from_int, return_int


def transfer_spans(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """transfer_spans(writes, descriptor, length, buffer, starts): how many spans went whole.

    The spans lie end to end in the buffer, and at `starts` in the file. It stops at the first that
    falls short, and leaves the reason for the caller to find.
    """
    k.compile_quickly()
    writes, descriptor, length = (from_int(k, Words(arguments)[i]) for i in range(3))
    buffer, starts = (array_fields(Words(arguments)[i]) for i in (3, 4))
    memory, places, count = buffer.data, Words(starts.data), starts.dims[0]
    done, moved = k.variable(0), k.variable(length)
    state = c_call(k, "PyEval_SaveThread")
    for _ in k.while_(lambda: (done.value < count) & (moved.value == length)):
        span = descriptor, memory + done.value * length, length, places[done.value]
        with k.either(writes != 0) as branches:
            for branch, name in zip(branches, ("pwrite", "pread"), strict=True):
                with branch:
                    moved.value = c_call(k, name, *span)
        done.value += k.select(moved.value == length, 1, 0)
    c_call(k, "PyEval_RestoreThread", state)
    return_int(k, done.value)


class SpanCopy(NamedTuple):
    claimed: int
    rows: int
    table: int
    source: int
    destination: int


def copy_spans(k: Function, address: Value) -> None:
    copy = Record(SpanCopy, address)
    row = k.variable(k.atomic("add", copy.address_of("claimed"), 1))
    for _ in k.while_(lambda: row.value < copy.rows):
        span = Words(copy.table + row.value * (3 * WORD_BYTES))
        c_call(k, "memcpy", copy.destination + span[1], copy.source + span[0], span[2])
        row.value = k.atomic("add", copy.address_of("claimed"), 1)
