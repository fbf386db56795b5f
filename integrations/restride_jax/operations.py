"""Run a plan as the XLA operations that the plain `jax.numpy` expression would use.

The portable engine pads by concatenating and splits by slicing, which XLA partitions with more
collectives and differentiates with a pad for each piece.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from restride.extension import (
    Array,
    Dims,
    DType,
    Fill,
    Group,
    Namespace,
    Operands,
    Plan,
    encodings,
    is_float,
    run_encoding,
    steps,
)
from restride_jax.dtypes import is_key, is_packed

SPARSE_STEPS = encodings.Sparsify, encodings.Densify


class Operations(Namespace):
    """With `keeps_bits`, it joins, cuts and pads narrow floats as integers, which lack gradients.

    Otherwise XLA widens them for that, and so changes their NaNs.
    """

    def __init__(self, keeps_bits: bool = False) -> None:
        self.xp = jnp
        self._keeps_bits = keeps_bits

    def run(self, plan: Plan, arrays: Sequence[Array]) -> list[Array]:
        return super().run(plan, arrays) if plan.steps else [x.copy() for x in arrays]

    def _carrier(self, dtype: Any) -> Any:
        """The integer type that stands in for this one, if any must."""
        if self._keeps_bits and dtype.itemsize <= 2 and is_float(dtype) and not is_packed(dtype):
            return np.dtype(f"u{dtype.itemsize}")
        return None

    def concat(self, arrays: list[Array], axis: int) -> Array:
        dtype = arrays[0].dtype
        if (bits := self._carrier(dtype)) is None:
            return jnp.concat(arrays, axis=axis)
        return jnp.concat([x.view(bits) for x in arrays], axis=axis).view(dtype)

    def cut(self, x: Array, lengths: list[int], axis: int) -> Sequence[Array]:
        if (bits := self._carrier(x.dtype)) is None:
            return lax.split(x, lengths, axis)
        return [piece.view(x.dtype) for piece in lax.split(x.view(bits), lengths, axis)]

    def pad(
        self, parts: list[Array], old: Group, dims: Dims, corner: Dims, fill: Fill
    ) -> list[Array]:
        if old.dims == dims:
            return parts
        if is_key(parts[0].dtype):
            raise TypeError("PRNG keys cannot be padded; pass jax.random.key_data(keys) instead")
        sides = zip(old.dims, dims, corner, strict=True)
        widths = [(start, new - size - start, 0) for size, new, start in sides]
        value = fill.item(old.dtype)
        if (bits := self._carrier(old.dtype)) is None:
            return [lax.pad(x, value, widths) for x in parts]
        return [lax.pad(x.view(bits), value.view(bits), widths).view(old.dtype) for x in parts]

    def splice(
        self, parts: list[Array], old: Group, axis: int, cycles: steps.Cycles
    ) -> list[Array]:
        dtype = parts[0].dtype
        if (bits := self._carrier(dtype)) is None:
            return super().splice(parts, old, axis, cycles)
        return [x.view(dtype) for x in super().splice([parts[0].view(bits)], old, axis, cycles)]

    def gather(
        self, parts: list[Array], old: Group, axis: int, count: int, indices: Any
    ) -> list[Array]:
        """Only indices that have been checked come with `keeps_bits`."""
        x, flat = parts[0], jnp.reshape(indices, count)
        if not self._keeps_bits:
            return [jnp.take(x, flat, axis)]
        bits = None if is_key(x.dtype) else self._carrier(x.dtype)
        picked = (x if bits is None else x.view(bits)).at[(*[slice(None)] * axis, flat)]
        taken = picked.get(mode="promise_in_bounds")
        return [taken if bits is None else taken.view(x.dtype)]

    def working_dtype(self, source: DType, result: DType) -> DType:
        return jax.dtypes.canonicalize_dtype(super().working_dtype(source, result))

    def like(self, value: Any, model: Array) -> Array:
        return jnp.asarray(value).astype(model.dtype)

    def cast(self, parts: list[Array], old: Group, dtype: DType) -> list[Array]:
        if old.dtype.kind == "c" and dtype.kind not in "cb":
            parts = [x.real for x in parts]  # The adjoint of a cast to complex should not warn.
        return [lax.convert_element_type(x, dtype) for x in parts]

    def encode(self, parts: list[Array], old: Group, step: encodings.Encoding) -> list[Array]:
        encode = jax.custom_jvp(partial(_encode, step))
        encode.defjvp(lambda *_: step.tangent())  # It raises, where XLA would give zeros.
        return [encode(parts[0])]


def checks_values(plan: Plan) -> bool:
    """Whether it can refuse some values, which XLA's operations cannot do."""
    return plan.has(*SPARSE_STEPS) or bool(encodings.narrowed_bits(plan))


def result_types(results: Operands) -> list[jax.ShapeDtypeStruct]:
    types = []
    for dims, dtype, repeat in results:
        types += [jax.ShapeDtypeStruct(dims, dtype)] * repeat
    return types


def _encode(step: encodings.Encoding, x: Array) -> Array:
    if checks_values(Plan((Group(x.shape, x.dtype),), (step,))):
        return _encode_on_host(step, x)
    # A packed type can be viewed only as an integer of its own width, so it goes by way of that.
    if is_packed(x.dtype):
        x = x.view(f"uint{encodings.value_bits(x.dtype)}").astype(encodings.BYTES)
    elif isinstance(step, encodings.UnpackBits) and is_packed(step.dtype):
        bits = encodings.value_bits(step.dtype)
        loose = _encode(encodings.UnpackBits(step.bits, encodings.BYTES), x) & (1 << bits) - 1
        return loose.astype(f"uint{bits}").view(step.dtype)
    return run_encoding(step, x, Group(x.shape, x.dtype), jnp, fits=True)


def _encode_on_host(step: encodings.Encoding, x: Array) -> Array:
    operand = Group(x.shape, x.dtype)

    def encode(values: Array) -> Array:
        return run_encoding(step, np.asarray(values), operand, np)

    if not isinstance(x, jax.core.Tracer):
        alone = x.committed and len(x.devices()) == 1
        return jax.device_put(encode(x), next(iter(x.devices())) if alone else None)
    (result,) = result_types(step.results((operand,)))
    return jax.pure_callback(encode, result, x, vmap_method="sequential")
