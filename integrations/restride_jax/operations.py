"""Run a plan as the XLA operations that the plain `jax.numpy` expression would use.

The portable engine pads by concatenating and splits by slicing, which XLA partitions with more
collectives and differentiates with a pad for each piece.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from restride.adapters.base import Array
from restride.engines.portable.encodings import run_encoding
from restride.engines.portable.namespace import run_step
from restride.plans.casting import is_float
from restride.plans.encodings import BYTES, Densify, Encoding, Sparsify, UnpackBits, value_bits
from restride.plans.fill import Fill
from restride.plans.operands import Dims, DType, Group, Operands, one_by_one
from restride.plans.plan import Plan
from restride.plans.steps import Cast, Pad, Split, Step
from restride_jax.dtypes import is_key, is_packed

SPARSE_STEPS = Sparsify, Densify


def run_operations(plan: Plan, arrays: Sequence[Array], keeps_bits: bool = False) -> list[Array]:
    """`keeps_bits` moves narrow floats as integers, which cannot be differentiated.

    XLA widens them to join or pad them, and so changes their NaNs.
    """
    current = list(arrays) if plan.steps else [x.copy() for x in arrays]
    for step, inputs in plan.steps_with_inputs():
        dtype = inputs[0].dtype
        is_narrow = is_float(dtype) and dtype.itemsize <= 2 and not is_packed(dtype)
        if keeps_bits and is_narrow and not isinstance(step, Cast | Encoding):
            bits = f"u{dtype.itemsize}"
            if isinstance(step, Pad):
                step = replace(step, fill=Fill(step.fill.item(dtype).view(bits)))
            current = [
                y.view(dtype) for y in _run_step(step, [x.view(bits) for x in current], inputs)
            ]
        else:
            current = _run_step(step, current, inputs)
    return current


def result_types(results: Operands) -> list[jax.ShapeDtypeStruct]:
    types = []
    for dims, dtype, repeat in results:
        types += [jax.ShapeDtypeStruct(dims, dtype)] * repeat
    return types


def _run_step(step: Step, arrays: list[Array], inputs: Operands) -> list[Array]:
    match step:
        case Cast():
            results = one_by_one(step.results(inputs))
            return [_cast(x, result.dtype) for x, result in zip(arrays, results, strict=True)]
        case Pad(_, fill):
            results = one_by_one(step.results(inputs))
            return [_pad(x, result.dims, fill) for x, result in zip(arrays, results, strict=True)]
        case Split(axis, lengths=sizes):
            return [
                piece
                for x, lengths in zip(arrays, sizes, strict=True)
                if lengths
                for piece in lax.split(x, lengths, axis)
            ]
        case Encoding():
            encode = jax.custom_jvp(partial(_encode, step))
            encode.defjvp(lambda *_: step.tangent())  # It raises, where XLA would give zeros.
            return [encode(arrays[0])]
    return run_step(step, arrays, inputs, jnp)


def _cast(x: Array, dtype: DType) -> Array:
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        x = x.real  # The adjoint of a cast to complex does this, and should not warn.
    return lax.convert_element_type(x, dtype)


def _pad(x: Array, dims: Dims, fill: Fill) -> Array:
    if x.shape == dims:
        return x
    if is_key(x.dtype):
        raise TypeError("PRNG keys cannot be padded; pass jax.random.key_data(keys) instead")
    widths = [(0, new - old, 0) for old, new in zip(x.shape, dims, strict=True)]
    return lax.pad(x, fill.item(x.dtype), widths)


def _encode(step: Encoding, x: Array) -> Array:
    if isinstance(step, SPARSE_STEPS):
        return _encode_on_host(step, x)
    # A packed type can be viewed only as an integer of its own width, so it goes by way of that.
    if is_packed(x.dtype):
        x = x.view(f"uint{value_bits(x.dtype)}").astype(BYTES)
    elif isinstance(step, UnpackBits) and is_packed(step.dtype):
        bits = value_bits(step.dtype)
        loose = _encode(UnpackBits(step.bits, BYTES), x) & (1 << bits) - 1
        return loose.astype(f"uint{bits}").view(step.dtype)
    return run_encoding(step, x, Group(x.shape, x.dtype), jnp)


def _encode_on_host(step: Encoding, x: Array) -> Array:
    """Sparse lists are checked as they are made, which XLA's operations cannot do."""
    operand = Group(x.shape, x.dtype)

    def encode(values: Array) -> Array:
        return run_encoding(step, np.asarray(values), operand, np)

    if not isinstance(x, jax.core.Tracer):
        alone = x.committed and len(x.devices()) == 1
        return jax.device_put(encode(x), next(iter(x.devices())) if alone else None)
    (result,) = result_types(step.results((operand,)))
    return jax.pure_callback(encode, result, x, vmap_method="sequential")
