"""Share a program's partitions among threads, which claim them from atomic counters."""

from collections.abc import Iterator

from restride.engines.moves import LINE
from restride.engines.native.compiler import compiled
from restride.engines.native.ir import VOID, Function, Number, Record, Value, size_of
from restride.engines.native.records import JobRecord, MoveRecord, ProgramRecord
from restride.engines.native.runtime.symbols import c_call
from restride.engines.native.runtime.walk import walk

PARTITIONS_PER_THREAD = 16
"""Enough that a thread which starts late or runs slowly does not hold up the others."""
MAX_LANES = 32


def new_job(k: Function, program: Value, operands: Value, threads: Value) -> Record:
    """Emit a job on the stack. `operands` is a table of addresses whose first entry is zero."""
    limits = Record(ProgramRecord, program)
    wanted = k.select(threads > 1, threads * PARTITIONS_PER_THREAD, 1)
    job = Record(JobRecord, k.stack((2 + MAX_LANES) * LINE))
    job.program, job.operands, job.lanes = program, operands, k.minimum(threads, MAX_LANES)
    job.partitions = k.maximum(k.minimum(wanted, limits.most_partitions), limits.fewest_partitions)
    job.float_mode = k.float_mode()
    open_round(k, job, 0, job.partitions)
    return job


def open_round(k: Function, job: Record, first: Number, stop: Value) -> None:
    job.first, job.stop, job.arrivals, job.finished = first, stop, 0, 0
    for lane in k.range(0, job.lanes):
        k.store(0, _counter(job, lane))


def work(k: Function, address: Value) -> None:
    """Run partitions until none is left. A thread that gets no scratch memory claims none."""
    k.compile_quickly()
    job = Record(JobRecord, address)
    arrival = k.atomic("add", job.address_of("arrivals"), 1)
    program, partitions = Record(ProgramRecord, job.program), job.partitions
    memory = c_call(k, "malloc", program.scratch_bytes + LINE)
    with k.when(memory == 0):
        k.leave()
    scratch, own_mode = (memory + LINE) & -LINE, k.float_mode()
    k.set_float_mode(job.float_mode)

    # A partition is the same share of every move. Moves that interleave in the destination
    # therefore meet in the cache, and the cut is even whatever their sizes.
    for claimed in _claims(k, job, arrival):
        cursor = k.variable(program.address + size_of(ProgramRecord))
        for _ in k.range(0, program.move_count):
            move = Record(MoveRecord, cursor.value)
            first, stop = ((claimed + i) * move.block_count // partitions for i in (0, 1))
            with k.when(first < stop):
                k.call(compiled(walk), move.address, job.operands, scratch, first, stop)
            cursor.value += move.size
    if k.target.is_x86:
        k.call("llvm.x86.sse.sfence", returns=VOID)  # Streaming stores are weakly ordered.
    k.set_float_mode(own_mode)
    job.finished = 1
    c_call(k, "free", memory)


def _claims(k: Function, job: Record, arrival: Value) -> Iterator[Value]:
    """A thread empties its own lane of partitions, and then helps with the others.

    Threads so fault in different pages, and each finds its data where the last call left it.
    """
    lanes, first, count = job.lanes, job.first, job.stop - job.first
    for turn in k.range(arrival, arrival + lanes):
        lane = turn % lanes
        begin, end = (first + (lane + i) * count // lanes for i in (0, 1))
        yield from _claims_in_lane(k, _counter(job, lane), begin, end)


def _claims_in_lane(k: Function, counter: Value, begin: Value, end: Value) -> Iterator[Value]:
    claimed = k.variable(begin + k.atomic("add", counter, 1))
    for _ in k.while_(lambda: claimed.value < end):
        yield claimed.value
        claimed.value = begin + k.atomic("add", counter, 1)


def _counter(job: Record, lane: Value) -> Value:
    return job.address + (lane + 2) * LINE
