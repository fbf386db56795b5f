"""Record what the native engine executes, as proof that nothing stood in for it."""

from functools import partial
from typing import NamedTuple

from restride.native import engine
from restride.native.codegen import compiler
from restride.native.codegen.python import builtin
from restride.native.records import MoveRecord, ProgramRecord
from restride.native.runtime import entry


class Run(NamedTuple):
    nbytes: int
    kernels: list[str]
    """For each move, read from the very words that ran."""
    streaming: bool
    scales: bool
    threads: int
    launcher: int


def recorded(monkeypatch):
    """A list that grows by one `Run` for each program. Python has no other way into the engine."""
    runs = []

    def recording(execute, code, operands, threads, launcher, bindings):
        execute(code, operands, threads, launcher, bindings)
        runs.append(Run(*_decoded(code), len(bindings) > 16, threads, launcher))

    for name in "execute", "execute_objects":
        monkeypatch.setattr(engine, name, partial(recording, _builtin(name)))
    return runs


def _builtin(name):
    return lambda *arguments: builtin(getattr(entry, name))(*arguments)


def _decoded(code):
    words, generated = memoryview(bytes(code)).cast("q"), compiler._addresses.copy()
    keys = {address: key for key, address in generated.items()}
    program, kernels, streaming = ProgramRecord(*words[: len(ProgramRecord._fields)]), [], False
    place = program.moves // 8
    while place < program.size // 8:
        move = MoveRecord(*words[place : place + len(MoveRecord._fields)])
        kernels.append(keys[move.kernel][0].__name__ if move.kernel else "rows")
        streaming |= bool(move.drain) and ("streaming", True) in keys[move.drain]
        place += move.size // 8
    return program.nbytes, kernels, streaming
