"""The engine that runs moves on vector kernels, generated with LLVM on first use.

The rest of restride reaches it through `binding.native_engine`. Only modules that generate
code of their own import from within it.
"""

from collections.abc import Callable
from typing import Any

from restride.engines.native.compiler import Generator
from restride.engines.native.program import program_for, ragged_program
from restride.engines.native.runtime import allocator, entry, survey, transfers
from restride.engines.native.runtime.objects import builtin

__all__ = [
    "aligned_empty",
    "any_within",
    "program_for",
    "ragged_program",
    "row_starts",
    "run_end",
    "start",
    "transfer_runs",
]


def start() -> None:
    """Compile what every program needs. This raises where generated code cannot run."""
    builtin(entry.run)


def aligned_empty() -> Callable[..., Any]:
    """A stand-in for `np.empty`."""
    return builtin(allocator.aligned_empty)


def _on_first_call(generator: Generator) -> Callable[..., Any]:
    return lambda *arguments: builtin(generator)(*arguments)


run_end = _on_first_call(survey.run_end)
row_starts = _on_first_call(survey.row_starts)
any_within = _on_first_call(survey.any_within)
transfer_runs = _on_first_call(transfers.transfer_runs)
