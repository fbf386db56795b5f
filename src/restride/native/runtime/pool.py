"""Worker threads that never touch the interpreter, so that waking one needs no GIL."""

import ctypes
import os
import sys
from functools import cache
from typing import NamedTuple

from restride.moves.moves import LINE
from restride.native import tuning
from restride.native.codegen.compiler import compiled, immortal
from restride.native.codegen.ir import Function, Record, Value, Variable, size_of
from restride.native.codegen.python import c_call, c_call_int

MAX_WORKERS = 255

# A worker that is on offer to a caller holds the address of that caller's task instead.
UNBORN, IDLE, ASLEEP, RETIRED, TAKEN = range(5)


class WorkerRecord(NamedTuple):
    state: int
    alarm: int
    """A lock that stays locked. The worker sleeps by acquiring it, until a caller releases it."""
    thread: int


class TaskRecord(NamedTuple):
    function: int
    argument: int
    helpers: int
    threads: int
    serve: int
    """What a new worker runs."""


@cache
def _workers() -> int:
    """The address of the workers' records, a cache line each."""
    records = immortal(ctypes.create_string_buffer(MAX_WORKERS * LINE))
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            # Python warns of any thread that is alive during a fork.
            before=lambda: ctypes.CFUNCTYPE(None)(compiled(retire))(),
            # Those that were busy do not exist in the child.
            after_in_child=lambda: ctypes.memset(records, UNBORN, len(records)),
        )
    return ctypes.addressof(records)


def launch(k: Function, function: Value, argument: Value, threads: Value, _flags: Value) -> None:
    """Call `function(argument)` here and on idle workers, and wait for those that joined in.

    This is the signature of OpenMP's `GOMP_parallel`, so that torch's pool can take its place.
    """
    k.compile_quickly()
    task = Record(TaskRecord, k.stack(size_of(TaskRecord)))
    task.function, task.argument, task.helpers = function, argument, 0
    task.threads = k.minimum(threads, MAX_WORKERS + 1)
    task.serve = compiled(serve)
    with k.when(task.threads > 1), k.when(_worker(task.threads - 1).alarm == 0):
        _make_alarms(k, task)
    k.call(compiled(share), task.address, 0)
    spins = k.variable(0)
    for _ in k.while_(lambda: k.load_shared(task.address_of("helpers")) > 0):
        _wait_a_moment(k, spins)


def _worker(rank: Value) -> Record:
    return Record(WorkerRecord, (rank - 1) * LINE + _workers())


def _make_alarms(k: Function, task: Record) -> None:
    """No worker may do this: under tracemalloc it takes the GIL, which the caller may hold."""
    for rank in k.range(1, task.threads):
        with k.when((rank < task.threads) & (_worker(rank).alarm == 0)):
            alarm = c_call(k, "PyThread_allocate_lock")
            with k.either(alarm == 0) as (refused, made):
                with refused:
                    task.threads = rank
                with made:
                    c_call(k, "PyThread_acquire_lock", alarm, 1)
                    with k.when(~k.replace_if(_worker(rank).address_of("alarm"), 0, alarm)):
                        c_call(k, "PyThread_free_lock", alarm)


def share(k: Function, address: Value, rank: Value) -> None:
    """Run a task, while it is on offer to the next workers in a tree. The caller is rank 0."""
    k.compile_quickly()
    task = Record(TaskRecord, address)
    first, end = (k.minimum((rank + i) * tuning.FAN_OUT, task.threads - 1) for i in (0, 1))
    workers = first * LINE + _workers(), end * LINE + _workers(), LINE
    for worker in k.range(*workers):
        _offer(k, Record(WorkerRecord, worker), task)
    k.call(task.function, task.argument)
    for worker in k.range(*workers):
        with k.when(k.replace_if(worker, task.address, IDLE)):
            k.atomic("add", task.address_of("helpers"), -1)


def _offer(k: Function, worker: Record, task: Record) -> None:
    state = worker.address_of("state")
    with k.when(k.replace_if(state, UNBORN, TAKEN)):
        # If the system refuses a thread, offers to it are withdrawn like any others.
        if sys.platform == "win32":
            c_call(k, "PyThread_start_new_thread", task.serve, worker.address)
        else:
            start = worker.address_of("thread"), 0, task.serve, worker.address
            with k.when(c_call_int(k, "pthread_create", *start) != 0):
                worker.thread = 0
        k.atomic("xchg", state, IDLE)

    k.atomic("add", task.address_of("helpers"), 1)
    with (
        k.when(~k.replace_if(state, IDLE, task.address)),
        k.either(k.replace_if(state, ASLEEP, task.address)) as (asleep, busy),
    ):
        with asleep:
            c_call(k, "PyThread_release_lock", worker.alarm)
        with busy:
            k.atomic("add", task.address_of("helpers"), -1)


def serve(k: Function, address: Value) -> None:
    k.compile_quickly()
    worker = Record(WorkerRecord, address)
    state = worker.address_of("state")
    spins = k.variable(0)
    for _ in k.while_(lambda: k.load_shared(state) != RETIRED):
        offer = k.load_shared(state)
        with k.when(offer > TAKEN), k.when(k.replace_if(state, offer, TAKEN)):
            task = Record(TaskRecord, offer)
            k.call(compiled(share), offer, (address - _workers()) // LINE + 1)
            k.atomic("xchg", state, IDLE)
            k.atomic("add", task.address_of("helpers"), -1)
            spins.value = 0
        _wait_a_moment(k, spins)
        with (
            k.when(spins.value > tuning.SPINS + tuning.YIELDS),
            k.when(k.replace_if(state, IDLE, ASLEEP)),
        ):
            for _ in k.while_(lambda: c_call_int(k, "PyThread_acquire_lock", worker.alarm, 1) == 0):
                pass
            spins.value = 0


def retire(k: Function) -> None:
    """End the workers that are not busy. The next call starts new ones."""
    k.compile_quickly()
    for address in k.range(_workers(), _workers() + MAX_WORKERS * LINE, LINE):
        worker = Record(WorkerRecord, address)
        was_idle = k.replace_if(address, IDLE, RETIRED)
        with k.when(was_idle | k.replace_if(address, ASLEEP, RETIRED)):
            with k.when(~was_idle):
                c_call(k, "PyThread_release_lock", worker.alarm)
            with k.when(worker.thread != 0):
                c_call(k, "pthread_join", worker.thread, 0)
            k.atomic("xchg", address, UNBORN)


def _wait_a_moment(k: Function, spins: Variable) -> None:
    k.pause()
    spins.value += 1
    if sys.platform != "win32":
        with k.when(spins.value > tuning.SPINS):
            c_call(k, "sched_yield")
