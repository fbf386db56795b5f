"""Many reads or writes of a file in one call. From Python, each would have to win back the GIL."""

from restride.engines.native.ir import Function, Value, Words
from restride.engines.native.runtime.objects import Array, from_int, return_int
from restride.engines.native.runtime.symbols import c_call


def transfer_runs(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """transfer_runs(writes, descriptor, length, buffer, starts): how many runs went whole.

    The runs lie end to end in the buffer, and at `starts` in the file. It stops at the first that
    falls short, and leaves the reason for the caller to find.
    """
    k.compile_quickly()
    writes, descriptor, length = (from_int(k, Words(arguments)[i]) for i in range(3))
    buffer, starts = (Array(Words(arguments)[i]) for i in (3, 4))
    memory, places, count = buffer.data, Words(starts.data), starts.dims[0]
    done, moved = k.variable(0), k.variable(length)
    state = c_call(k, "PyEval_SaveThread")
    for _ in k.while_(lambda: (done.value < count) & (moved.value == length)):
        run = descriptor, memory + done.value * length, length, places[done.value]
        with k.either(writes != 0) as branches:
            for branch, name in zip(branches, ("pwrite", "pread"), strict=True):
                with branch:
                    moved.value = c_call(k, name, *run)
        done.value += k.select(moved.value == length, 1, 0)
    c_call(k, "PyEval_RestoreThread", state)
    return_int(k, done.value)
