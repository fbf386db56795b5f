"""The route through Python: it works on XLA's buffers in place, but needs the GIL to start."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax.interpreters import mlir

from restride.engines.binding import bind
from restride.engines.passes import Host
from restride.plans.plan import Plan
from restride.settings import Settings, config
from restride_jax import internals
from restride_jax.buffers import buffers_of
from restride_jax.operations import result_types


def lowering(plan: Plan, settings: Settings) -> Callable[..., Any] | None:
    """None where no engine can run the plan on memory."""
    moves = bind(plan, *buffers_of(plan), settings)
    if moves is None:
        return None

    def run(_context: Any, results: Sequence[Any], *operands: Any) -> None:
        with config(threads=settings.threads):
            moves.run(tuple(map(np.asarray, operands)), tuple(map(np.asarray, results)), Host())

    return mlir.lower_fun(internals.buffer_callback(run, result_types(plan.outputs)))
