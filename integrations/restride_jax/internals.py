"""All that we use of JAX beyond its documented API. A test notices when any of it changes.

If a name is missing, XLA's own operations serve.
"""

import warnings
from functools import cache
from typing import Any

import jax
from jax.interpreters import mlir

__all__ = ["AVAILABLE", "apply_primitive", "buffer_callback", "suits_kernels", "with_weak_type"]


@cache
def _warn_once() -> None:
    message = f"JAX {jax.__version__} lacks a name that restride needs, so it will be slower"
    warnings.warn(f"{message}; upgrade restride", RuntimeWarning, stacklevel=3)


try:
    from jax._src.dispatch import apply_primitive
    from jax._src.lax.lax import _convert_element_type
    from jax.experimental.buffer_callback import buffer_callback

    AVAILABLE = True
except ImportError:
    _warn_once()
    AVAILABLE = False


def suits_kernels(context: mlir.LoweringRuleContext) -> bool:
    """False in an export, and where the partitioner would gather a custom call's operands."""
    try:
        axes = context.module_context.axis_context
        if context.module_context.lowering_parameters.for_export:
            return False
        if isinstance(axes, mlir.SPMDAxisContext):
            sizes = axes.mesh.shape.items()
            return all(size == 1 or name in axes.manual_axes for name, size in sizes)
        return isinstance(axes, mlir.ShardingContext) and axes.num_devices == 1
    except AttributeError:
        _warn_once()
        return False


def with_weak_type(x: Any, weak: bool) -> Any:
    is_right = jax.typeof(x).weak_type == weak or not AVAILABLE
    return x if is_right else _convert_element_type(x, x.dtype, weak)
