"""Share a program's partitions among threads, which claim them from one atomic counter."""

from restride.engines.native.compiler import compiled
from restride.engines.native.ir import LINE, VOID, Function, Record, Value, size_of
from restride.engines.native.records import JobRecord, MoveRecord, ProgramRecord
from restride.engines.native.runtime.symbols import c_call
from restride.engines.native.runtime.walk import walk

PARTITIONS_PER_THREAD = 16
"""Enough that a thread which starts late or runs slowly does not hold up the others."""


def new_job(k: Function, program: Value, operands: Value, threads: Value) -> Record:
    """Emit a job on the stack. `operands` is a table of addresses whose first entry is zero."""
    limits = Record(ProgramRecord, program)
    wanted = k.select(threads > 1, threads * PARTITIONS_PER_THREAD, 1)
    partitions = k.maximum(k.minimum(wanted, limits.most_partitions), limits.fewest_partitions)
    job = Record(JobRecord, k.stack(size_of(JobRecord)))
    job.program, job.operands, job.next = program, operands, 0
    job.partitions = job.stop = partitions
    return job


def work(k: Function, address: Value) -> None:
    """Run partitions until none is left. A thread that gets no scratch memory claims none."""
    job = Record(JobRecord, address)
    program = Record(ProgramRecord, job.program)
    memory = c_call(k, "malloc", program.scratch_bytes + LINE)
    with k.when(memory == 0):
        k.leave()
    scratch, partitions = (memory + LINE) & -LINE, job.partitions

    claimed = k.variable(0)

    def claim() -> Value:
        claimed.value = k.atomic("add", job.address_of("next"), 1)
        return claimed.value < job.stop

    # A partition is the same share of every move. Moves that interleave in the destination
    # therefore meet in the cache, and the cut is even whatever their sizes.
    for _ in k.while_(claim):
        cursor = k.variable(program.address + size_of(ProgramRecord))
        for _ in k.range(0, program.move_count):
            move = Record(MoveRecord, cursor.value)
            first, stop = ((claimed.value + i) * move.block_count // partitions for i in (0, 1))
            with k.when(first < stop):
                k.call(compiled(walk), move.address, job.operands, scratch, first, stop)
            cursor.value += move.size
    if k.target.is_x86:
        k.call("llvm.x86.sse.sfence", returns=VOID)  # Streaming stores are weakly ordered.
    c_call(k, "free", memory)
