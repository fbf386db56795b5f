"""The builtin through which Python runs a program."""

from restride.native import tuning
from restride.native.codegen.compiler import compiled
from restride.native.codegen.ir import WORD_BYTES, Function, Record, Value, Words
from restride.native.codegen.python import (
    array_fields,
    c_call,
    c_call_int,
    from_int,
    has_type,
    return_none,
    tuple_items,
    words_of,
)
from restride.native.records import ProgramRecord
from restride.native.runtime.execution import new_execution, open_round, prepare_result, work


def execute(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """execute(code, operands, threads, launcher, bindings)

    The launcher is the address of `pool.launch` or of a function like it, unused for one thread.
    One address after a table of sources is a new array of another library.
    """
    _execute(k, arguments, moves_objects=False)


def execute_objects(k: Function, _self: Value, arguments: Value, _count: Value) -> None:
    """The same for pointers to objects, into new arrays that follow one table of sources.

    It keeps the GIL and runs no signal handler, so no Python code sees a pointer without its
    reference.
    """
    _execute(k, arguments, moves_objects=True)


def _execute(k: Function, arguments: Value, *, moves_objects: bool) -> None:
    k.compile_quickly()
    code, given, thread_count, launcher, bindings = (Words(arguments)[i] for i in range(5))
    program = Record(ProgramRecord, words_of(code).address)
    items, count = tuple_items(given)
    threads, launch = from_int(k, thread_count), from_int(k, launcher)
    operands = _operand_table(k, items, count)

    def count_references(step: int) -> None:
        for index in k.range(1, count) if moves_objects else ():
            k.call(compiled(_count_references, step=step), items[index])

    def finish() -> None:
        count_references(1)
        c_call(k, "free", operands.address)

    count_references(-1)
    # All but the longest calls are one round. Between rounds Python's signal handlers can run.
    execution = new_execution(k, program.address, operands.address, threads)
    execution.bindings = words_of(bindings).address
    with k.when((count == 2) & has_type(items[0], bytearray)), k.when(has_type(items[1], int)):
        prepare_result(k, execution, from_int(k, items[1]))
    per_round = k.maximum(threads * tuning.PARTITIONS_PER_THREAD, program.round_partitions)
    for first in k.range(0, execution.partitions, per_round):
        if not moves_objects:
            with k.when(first > 0), k.when(c_call_int(k, "PyErr_CheckSignals") != 0):
                finish()
                k.leave()
            state = c_call(k, "PyEval_SaveThread")
        open_round(k, execution, first, k.minimum(first + per_round, execution.partitions))
        with k.either(threads > 1) as (together, alone):
            with together:
                k.call(launch, compiled(work), execution.address, threads, 0)
            with alone:
                k.call(compiled(work), execution.address)
        if not moves_objects:
            c_call(k, "PyEval_RestoreThread", state)
        with k.when(execution.finished == 0):
            finish()
            k.leave(c_call(k, "PyErr_NoMemory"))
    finish()
    return_none(k)


def _operand_table(k: Function, items: Words, count: Value) -> Words:
    """List a zero and then every operand's address, in memory that the caller must free."""
    size = k.variable(WORD_BYTES)
    for index in k.range(0, count):
        size.value += WORD_BYTES
        with k.when(has_type(items[index], bytearray)):
            size.value += words_of(items[index])[0]
    operands = Words(c_call(k, "malloc", size.value))
    with k.when(operands.address == 0):
        k.leave(c_call(k, "PyErr_NoMemory"))

    operands[0] = 0
    cursor = k.variable(operands.after(1).address)
    for index in k.range(0, count):
        item = items[index]
        with k.either(has_type(item, bytearray)) as (many, one):
            with many:
                table = words_of(item)
                c_call(k, "memcpy", cursor.value, table.after(1).address, table[0] - WORD_BYTES)
                cursor.value += table[0] - WORD_BYTES
            with one:
                with k.either(has_type(item, int)) as (address, array):
                    with address:
                        k.store(from_int(k, item), cursor.value)
                    with array:
                        k.store(array_fields(item).data, cursor.value)
                cursor.value += WORD_BYTES
    return operands


def _count_references(k: Function, array: Value, *, step: int) -> None:
    """Take a reference to each item of a dense array, or drop those to the None of a new one."""
    fields, count = array_fields(array), k.variable(1)
    for axis in k.range(0, fields.rank):
        count.value *= fields.dims[axis]
    objects, last = Words(fields.data), count.value - 1
    for index in k.range(0, count.value):
        if step < 0:
            with k.when(objects[index] == 0):
                k.leave()
        k.prefetch(objects[k.minimum(index + tuning.OBJECTS_AHEAD, last)], write=True)
        c_call(k, "Py_IncRef" if step > 0 else "Py_DecRef", objects[index])
