"""The engine that runs moves on vector kernels, generated with LLVM on first use.

Importing this package or its `tuning` loads no LLVM. All else is reached through `engine_for`.
"""

import warnings
from functools import cache
from typing import Any

from restride.settings import Settings
from restride.threads import import_late

loaded: Any = None
"""The module `restride.native.engine`, once it has been started."""


def engine_for(settings: Settings) -> Any:
    """That module, or None where the settings or the machine rule out generated code."""
    return None if settings.engine == "array_api" else _start()


@cache
def _start() -> Any:
    global loaded
    try:
        loaded = import_late("restride.native.engine")
    except RecursionError:
        raise  # The caller's stack is at fault, and a later call will do.
    except (ImportError, OSError, RuntimeError) as error:
        message = f"restride cannot generate machine code, and will be slower: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return loaded
