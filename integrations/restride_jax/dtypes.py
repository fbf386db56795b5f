"""Where JAX's element types differ from NumPy's."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from restride.extension import DType, encodings, keeps_values


def is_key(dtype: Any) -> bool:
    return jnp.issubdtype(dtype, jax.dtypes.prng_key)


def planning_dtype(dtype: Any) -> DType:
    """Plans speak of NumPy's dtypes, among which a PRNG key is an opaque item."""
    return dtype if isinstance(dtype, np.dtype) else np.dtype(f"V{dtype.itemsize}")


def is_packed(dtype: DType) -> bool:
    """Whether XLA may store several elements in a byte."""
    return dtype.kind != "b" and encodings.value_bits(dtype) < 8


def has_tangents(dtype: DType) -> bool:
    return jnp.issubdtype(dtype, jnp.inexact)


def casts_like_xla(source: DType, target: DType) -> bool:
    """Whether every value has one right answer. XLA has its own ways with subnormals and NaN."""
    exact = source.kind in "biu" and target.kind in "iuf" and keeps_values(source, target)
    return exact or source == target
