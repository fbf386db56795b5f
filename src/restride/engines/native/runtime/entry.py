"""The builtin through which Python runs a program."""

from restride.engines.native.compiler import compiled
from restride.engines.native.ir import WORD_BYTES, Function, Record, Value, Words
from restride.engines.native.records import ProgramRecord
from restride.engines.native.runtime.job import PARTITIONS_PER_THREAD, new_job, open_round, work
from restride.engines.native.runtime.objects import (
    Array,
    bytes_data,
    from_int,
    has_type,
    return_int,
    tuple_items,
)
from restride.engines.native.runtime.symbols import c_call, c_call_int


def run(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """run(program, sources, destinations, threads, launcher)

    The operands are tuples of NumPy arrays or addresses. The launcher is the address of
    `pool.launch` or of a function like it, and is not used for one thread.
    """
    k.compile_quickly()
    code, sources, destinations, thread_count, launcher = (Words(arguments)[i] for i in range(5))
    program = Record(ProgramRecord, bytes_data(code))
    threads, launch = from_int(k, thread_count), from_int(k, launcher)
    operands = Words(c_call(k, "malloc", program.operand_count * WORD_BYTES))
    with k.when(operands.address == 0):
        k.leave(c_call(k, "PyErr_NoMemory"))

    operands[0] = 0
    filled = k.variable(1)
    for items, count in map(tuple_items, (sources, destinations)):
        for index in k.range(0, count):
            with k.either(has_type(items[index], int)) as (address, array):
                with address:
                    operands[filled.value] = from_int(k, items[index])
                with array:
                    operands[filled.value] = Array(items[index]).data
            filled.value += 1

    def fail() -> None:
        c_call(k, "free", operands.address)
        k.leave()

    # All but the longest calls are one round. Between rounds Python's signal handlers can run.
    job = new_job(k, program.address, operands.address, threads)
    per_round = k.maximum(threads * PARTITIONS_PER_THREAD, program.round_partitions)
    for first in k.range(0, job.partitions, per_round):
        with k.when(first > 0), k.when(c_call_int(k, "PyErr_CheckSignals") != 0):
            fail()
        open_round(k, job, first, k.minimum(first + per_round, job.partitions))
        state = c_call(k, "PyEval_SaveThread")
        with k.either(threads > 1) as (together, alone):
            with together:
                k.call(launch, compiled(work), job.address, threads, 0)
            with alone:
                k.call(compiled(work), job.address)
        c_call(k, "PyEval_RestoreThread", state)
        with k.when(job.finished == 0):
            c_call(k, "PyErr_NoMemory")
            fail()
    c_call(k, "free", operands.address)
    return_int(k, 0)
