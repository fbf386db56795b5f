"""The route through XLA's foreign function interface, which never enters Python to run."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax

from restride.extension import NO_FORK, Plan, Settings, engine_for, import_late
from restride_jax.ffi.description import TARGET, describe


def register() -> bool:
    """Make restride's kernels known to XLA, and tell whether that worked.

    Compiling does this by itself. Call it before loading a serialized executable. It starts JAX's
    backends, so configure JAX first.
    """
    # Until the backend runs, jaxlib only queues a target, and a refusal then breaks the backend.
    jax.devices("cpu")
    with NO_FORK:
        return _register_once()


@cache
def _register_once() -> bool:
    if engine_for(Settings()) is None:
        return False
    try:
        import_late("restride_jax.ffi.target").register()
    except RecursionError:
        raise
    except RuntimeError as error:
        message = f"jaxlib refused restride's FFI handler, so a slower callback serves: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return False
    return True


def lowering(plan: Plan, settings: Settings) -> Callable[..., Any] | None:
    """None where the plan is not one program of the native engine."""
    description = describe(plan, settings)
    if import_late("restride_jax.ffi.target").program_for(description) is None:
        return None
    return partial(jax.ffi.ffi_lowering(TARGET), plan=description)
