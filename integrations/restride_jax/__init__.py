"""restride for JAX: a differentiable primitive that runs the native kernels inside `jit`."""

from restride_jax.adapter import ADAPTER
from restride_jax.ffi import register

__all__ = ["ADAPTER", "register"]
