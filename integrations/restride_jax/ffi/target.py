"""Register the handler with XLA, and keep each program for as long as its executable."""

# mypy: allow-untyped-calls

import ctypes
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import jax

from restride.extension import dense_program, one_by_one, tuning
from restride.extension.codegen import compiled, immortal, size_of
from restride_jax.ffi import abi, handler
from restride_jax.ffi.description import TARGET, parse

# Work that is pending at exit still reads these.
_states: dict[int, tuple[Any, object]] = immortal({})
"""By address, the words of each `handler.State` and the object that they point into."""


def register() -> None:
    type_id = immortal(_words([0]))
    type_info = immortal(_words(abi.TypeInfo(size_of(abi.TypeInfo), 0, compiled(handler.release))))
    jax.ffi.register_ffi_type(
        TARGET, {"type_id": jax.ffi.pycapsule(type_id), "type_info": jax.ffi.pycapsule(type_info)}
    )
    new_state = immortal(ctypes.CFUNCTYPE(*[ctypes.c_size_t] * 3)(_new_state))
    address = compiled(
        handler.handle,
        version=abi.VERSION,
        type_id=ctypes.addressof(type_id),
        new_state=_address_in(new_state),
    )
    capsule = jax.ffi.pycapsule(ctypes.c_void_p(address))
    jax.ffi.register_ffi_target(TARGET, {"instantiate": capsule, "execute": capsule})


@lru_cache(maxsize=16)
def program_for(description: str) -> tuple[bytearray, object] | None:
    """The cache carries a program from lowering to the compilation that follows."""
    return dense_program(*parse(description))


def _new_state(text: int, length: int) -> int:
    owner: object
    try:
        fields, owner = _load(ctypes.string_at(text, length).decode())
    except BaseException as error:  # Nothing can be raised through XLA's frames, Ctrl-C included.
        owner = ctypes.c_char_p(f"restride cannot load its kernel: {error!r}".encode())
        fields = handler.State(released=0, program=0, threads=0, error=_address_in(owner))
    _free_released()
    words = _words(fields)
    _states[ctypes.addressof(words)] = words, owner
    return ctypes.addressof(words)


def _load(description: str) -> tuple[Sequence[int], object]:
    plan, settings = parse(description)
    program = program_for(description)
    if program is None:
        raise ValueError("this processor lacks one of the plan's casts; compile again here")
    sizes = [result.nbytes for result in one_by_one(plan.outputs)]
    threads = max(1, min(sum(sizes) // tuning.THREAD_FROM, settings.threads or 1))
    code = ctypes.addressof(ctypes.c_char.from_buffer(program[0]))
    return [*handler.State(released=0, program=code, threads=threads, error=0), *sizes], program


def _free_released() -> None:
    released = handler.State._fields.index("released")
    for address, (words, _) in _states.copy().items():
        if words[released]:
            _states.pop(address, None)


def _words(fields: Sequence[int]) -> Any:
    return (ctypes.c_int64 * len(fields))(*fields)


def _address_in(pointer: Any) -> int:
    return ctypes.c_void_p.from_buffer(pointer).value or 0
