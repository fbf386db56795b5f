"""All that we use of JAX beyond its documented API. A test notices when any of it changes."""

from typing import Any

import jax
from jax._src.dispatch import apply_primitive
from jax._src.lax.lax import _convert_element_type
from jax.interpreters import mlir

__all__ = ["apply_primitive", "is_exporting", "sees_whole_buffers", "with_weak_type"]


def is_exporting(context: mlir.LoweringRuleContext) -> bool:
    return context.module_context.lowering_parameters.for_export


def sees_whole_buffers(context: mlir.LoweringRuleContext) -> bool:
    """Whether the partitioner will leave an operation alone, rather than gather its operands."""
    axes = context.module_context.axis_context
    if isinstance(axes, mlir.SPMDAxisContext):
        return all(size == 1 or name in axes.manual_axes for name, size in axes.mesh.shape.items())
    return isinstance(axes, mlir.ShardingContext) and axes.num_devices == 1


def with_weak_type(x: Any, weak: bool) -> Any:
    return x if jax.typeof(x).weak_type == weak else _convert_element_type(x, x.dtype, weak)
