"""The machine code that XLA calls. Only its instantiate stage enters Python."""

import ctypes
import sys
from typing import NamedTuple

from restride.extension import codegen as ir
from restride.extension.codegen import (
    WORD_BYTES,
    Function,
    Record,
    Value,
    Words,
    c_call,
    compiled,
    size_of,
)
from restride_jax.ffi import abi

_LOW_HALF = 0xFFFFFFFF
_CLOSED = -(1 << 62)
_HEADER_WORDS = 2
"""Each of XLA's structs starts with its size and its extensions."""
_NO_MEMORY = ir.immortal(ctypes.create_string_buffer(b"restride could not allocate scratch memory"))


class State(NamedTuple):
    """What an executable keeps for one call. The size of each result follows, in bytes."""

    released: int
    program: int
    threads: int
    error: int
    """The address of a message, if there is no program."""


class _Invitation(NamedTuple):
    """An offer to XLA's threads to take part. It outlives the call, as they may come late."""

    execution: int
    references: int
    entered: int
    """Negative once the execution is over."""
    finished: int


def handle(
    k: Function, address: Value, *, version: tuple[int, int], type_id: int, new_state: int
) -> None:
    """`new_state(text, length)` returns the address of a `State` for a description."""
    frame = Record(abi.CallFrame, address)
    with k.when(frame.extension_start != 0):
        extension = Record(abi.MetadataExtension, frame.extension_start)
        with k.when(extension.type & _LOW_HALF == abi.METADATA_EXTENSION):
            metadata = Record(abi.Metadata, extension.metadata)
            major, minor = version
            metadata.version_struct_size = 3 * WORD_BYTES
            metadata.version_extension_start = 0
            metadata.version = major | minor << 32
            metadata.traits = 0
            metadata.state_type_id = k.load(type_id)
            k.leave()

    api = Record(abi.Api, frame.api)
    state_key = frame.ctx, abi.INSTANTIATE_STAGE, type_id
    with k.when(frame.stage & _LOW_HALF == abi.INSTANTIATE_STAGE):
        description = Record(abi.ByteSpan, Words(frame.attrs)[0])
        state = Record(State, k.call(new_state, description.ptr, description.len))
        with k.when(state.error != 0):
            error = k.call(api.error_create, _arguments(k, state.error, abi.INVALID_ARGUMENT))
            state.released = 1
            k.leave(error)
        k.leave(k.call(api.state_set, _arguments(k, *state_key, state.address)))

    query = _arguments(k, *state_key, 0)
    error = k.call(api.state_get, query)
    with k.when(error != 0):
        k.leave(error)
    _execute(k, frame, api, Record(State, Words(query)[_HEADER_WORDS + len(state_key)]))


def release(k: Function, state: Value) -> None:
    """XLA calls this on any thread, even during exit, so Python frees the state later."""
    k.atomic("xchg", Record(State, state).address_of("released"), 1)


def _execute(k: Function, frame: Record, api: Record, state: Record) -> None:
    def fail() -> None:
        message = ctypes.addressof(_NO_MEMORY)
        k.leave(k.call(api.error_create, _arguments(k, message, abi.RESOURCE_EXHAUSTED)))

    table_bytes = (1 + frame.args_size + frame.rets_size) * WORD_BYTES
    invitation = Record(_Invitation, c_call(k, "malloc", table_bytes + size_of(_Invitation)))
    with k.when(invitation.address == 0):
        fail()
    operands = Words(invitation.address + size_of(_Invitation))
    operands[0] = 0
    for index in k.range(0, frame.args_size):
        operands[1 + index] = Record(abi.Buffer, Words(frame.args)[index]).data
    for index in k.range(0, frame.rets_size):
        data = Record(abi.Buffer, Words(frame.rets)[index]).data
        operands[1 + frame.args_size + index] = data
        ir.advise_huge_pages(k, data, Words(state.address + size_of(State))[index])

    threads = _thread_count(k, frame, api, state)
    execution = ir.new_execution(k, state.program, operands.address, threads)
    with k.when(frame.rets_size == 1):
        ir.prepare_result(k, execution, operands[1 + frame.args_size])
    invitation.execution = execution.address
    invitation.references = threads
    invitation.entered = invitation.finished = 0
    for _ in k.range(1, threads):
        task = frame.ctx, compiled(assist), invitation.address
        with k.when(_failed(k, api, api.thread_pool_schedule, *task)):
            _drop(k, invitation)
    k.call(compiled(ir.work), execution.address)

    # Tasks that have not started may be queued behind this very call, so they are not awaited.
    helpers = k.atomic("xchg", invitation.address_of("entered"), _CLOSED)
    for _ in k.while_(lambda: k.load_shared(invitation.address_of("finished")) < helpers):
        k.pause()
        if sys.platform != "win32":
            c_call(k, "sched_yield")
    _drop(k, invitation)
    with k.when(execution.finished == 0):
        fail()


def assist(k: Function, address: Value) -> None:
    invitation = Record(_Invitation, address)
    with k.when(k.atomic("add", invitation.address_of("entered"), 1) >= 0):
        k.call(compiled(ir.work), invitation.execution)
        k.atomic("add", invitation.address_of("finished"), 1)
    _drop(k, invitation)


def _drop(k: Function, invitation: Record) -> None:
    with k.when(k.atomic("add", invitation.address_of("references"), -1) == 1):
        c_call(k, "free", invitation.address)


def _thread_count(k: Function, frame: Record, api: Record, state: Record) -> Value:
    pool = Words(k.stack(WORD_BYTES))
    pool[0] = 1  # It stays so if XLA runs without a pool.
    with k.when(state.threads > 1):
        _failed(k, api, api.thread_pool_num_threads, frame.ctx, pool.address)
    return k.maximum(k.minimum(pool[0], state.threads), 1)


def _failed(k: Function, api: Record, function: Value, *fields: ir.Number) -> Value:
    """Call one of XLA's functions that we can do without, and discard its error."""
    error = k.call(function, _arguments(k, *fields))
    with k.when(error != 0):
        k.call(api.error_destroy, _arguments(k, error), returns=ir.VOID)
    return error != 0


def _arguments(k: Function, *fields: ir.Number) -> Value:
    """Each of XLA's functions takes one struct: its size, no extensions, and then `fields`."""
    size = (_HEADER_WORDS + len(fields)) * WORD_BYTES
    words = Words(k.stack(size))
    for index, field in enumerate((size, 0, *fields)):
        words[index] = field
    return words.address
