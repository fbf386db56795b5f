"""Share a program's partitions among threads, which claim them from atomic counters."""

from collections.abc import Iterator

from restride.moves.moves import LINE
from restride.native import tuning
from restride.native.codegen.compiler import compiled
from restride.native.codegen.ir import VOID, Function, Number, Record, Value
from restride.native.codegen.python import c_call
from restride.native.records import ExecutionRecord, MoveRecord, ProgramRecord
from restride.native.runtime import pages
from restride.native.runtime.walk import walk

MAX_LANES = 32
_RECORD_LINES = 2
"""The lines of an `ExecutionRecord`, which the lanes' counters follow."""


def new_execution(k: Function, program: Value, operands: Value, threads: Value) -> Record:
    """Emit one on the stack. `operands` is a table of addresses whose first entry is zero."""
    limits = Record(ProgramRecord, program)
    wanted = k.select(threads > 1, threads * tuning.PARTITIONS_PER_THREAD, 1)
    execution = Record(ExecutionRecord, k.stack((_RECORD_LINES + MAX_LANES) * LINE))
    lanes = k.minimum(threads, MAX_LANES)
    execution.program = program
    execution.operands = operands
    execution.lanes = lanes
    execution.partitions = k.maximum(
        k.minimum(wanted, limits.most_partitions), limits.fewest_partitions
    )
    execution.float_mode = k.float_mode()
    execution.scratch_bytes = execution.nbytes = 0
    execution.fresh = execution.bindings = 0
    cursor = k.variable(program + limits.moves)
    for _ in k.while_(lambda: cursor.value < program + limits.size):
        move = Record(MoveRecord, cursor.value)
        execution.scratch_bytes = k.maximum(execution.scratch_bytes, move.scratch_bytes)
        execution.nbytes += move.nbytes
        cursor.value += move.size
    open_round(k, execution, 0, execution.partitions)
    return execution


def prepare_result(k: Function, execution: Record, start: Value) -> None:
    """Have the threads fault in the one result, which is another library's, if it is fresh."""
    size = Record(ProgramRecord, execution.program).nbytes
    with k.when((size >= tuning.FAULT_IN_FROM) & (size <= tuning.FAULT_IN_MOST)):
        execution.fresh = k.select(pages.is_fresh(k, start, size), start, 0)


def open_round(k: Function, execution: Record, first: Number, stop: Value) -> None:
    execution.first, execution.stop = first, stop
    execution.arrivals = execution.finished = 0
    for lane in k.range(0, execution.lanes):
        k.store(0, _counter(execution, lane))


def work(k: Function, address: Value) -> None:
    """Run partitions until none is left. A thread that gets no scratch memory claims none."""
    execution = Record(ExecutionRecord, address)
    arrival = k.atomic("add", execution.address_of("arrivals"), 1)
    memory = c_call(k, "malloc", execution.scratch_bytes + LINE)
    with k.when(memory == 0):
        k.leave()
    scratch = (memory + LINE) & -LINE
    own_mode = k.float_mode()
    k.set_float_mode(execution.float_mode)

    program, partitions = Record(ProgramRecord, execution.program), execution.partitions
    first_move, end = program.address + program.moves, program.address + program.size
    with k.when((execution.fresh != 0) & (arrival < execution.lanes)):
        share = program.nbytes // execution.lanes
        pages.fault_in(k, execution.fresh + arrival * share, share)
    in_turn = program.in_turn != 0
    # Each move takes up a stretch of one length, which the partitions cut evenly. Unless the moves
    # go in turn, each takes all of it, so those that interleave in memory meet in the cache.
    length = k.select(in_turn, execution.nbytes, partitions)
    cursor, position = k.variable(first_move), k.variable(0)
    # The last move that was reached, from which a later partition can resume its search.
    passed, passed_position = k.variable(first_move), k.variable(0)
    for claimed in _claims(k, execution, arrival):
        low, high = ((claimed + i) * length // partitions for i in (0, 1))
        resumes = in_turn & (passed_position.value <= low)
        cursor.value = k.select(resumes, passed.value, first_move)
        position.value = k.select(resumes, passed_position.value, 0)
        for _ in k.while_(lambda: (cursor.value < end) & (position.value < high)):  # noqa: B023
            move = Record(MoveRecord, cursor.value)
            passed.value, passed_position.value = cursor.value, position.value
            stretch = k.select(in_turn, move.nbytes, partitions)
            blocks = move.block_count
            inside = (
                k.minimum(k.maximum(edge - position.value, 0), stretch) for edge in (low, high)
            )
            first, stop = (edge * blocks // stretch for edge in inside)
            with k.when(first < stop):
                tables = execution.operands, execution.bindings
                k.call(compiled(walk), move.address, *tables, scratch, first, stop)
            cursor.value += move.size
            position.value += k.select(in_turn, stretch, 0)
    if k.target.is_x86:
        k.call("llvm.x86.sse.sfence", returns=VOID)  # Streaming stores are weakly ordered.
    k.set_float_mode(own_mode)
    execution.finished = 1
    c_call(k, "free", memory)


def _claims(k: Function, execution: Record, arrival: Value) -> Iterator[Value]:
    """A thread empties its own lane of partitions, and then helps with the others.

    Threads so fault in different pages, and each finds its data where the last call left it.
    """
    lanes, first, count = execution.lanes, execution.first, execution.stop - execution.first
    for turn in k.range(arrival, arrival + lanes):
        lane = turn % lanes
        begin, end = (first + (lane + i) * count // lanes for i in (0, 1))
        yield from _claims_in_lane(k, _counter(execution, lane), begin, end)


def _claims_in_lane(k: Function, counter: Value, begin: Value, end: Value) -> Iterator[Value]:
    claimed = k.variable(begin + k.atomic("add", counter, 1))
    for _ in k.while_(lambda: claimed.value < end):
        yield claimed.value
        claimed.value = begin + k.atomic("add", counter, 1)


def _counter(execution: Record, lane: Value) -> Value:
    return execution.address + (lane + _RECORD_LINES) * LINE
