"""The primitive that runs a plan, and its rules under JAX's transformations."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.sharding import PartitionSpec

from restride.extension import Array, DType, Plan, Settings, one_by_one, steps
from restride_jax import internals
from restride_jax.dtypes import has_tangents, is_key
from restride_jax.lowering import lower_for_cpu, lower_to_operations
from restride_jax.operations import Operations, checks_values

move_p = Primitive("restride")
move_p.multiple_results = True


def move(*arrays: Array, plan: Plan, settings: Settings, weak: bool) -> Sequence[Array]:
    """The plan's results, weakly typed or not as told."""
    types = set(map(jax.typeof, arrays))
    if checks_values(plan) or not internals.AVAILABLE or not all(map(_is_ordinary, types)):
        return [internals.with_weak_type(x, weak) for x in Operations().run(plan, arrays)]
    if varying := frozenset().union(*(each.manual_axis_type.varying for each in types)):
        arrays = tuple(_varying_over(varying, x) for x in arrays)
    results: Sequence[Array] = move_p.bind(*arrays, plan=plan, settings=settings, weak=weak)
    return results


def _is_ordinary(array_type: Any) -> bool:
    """For the other types no kernel could run, and only JAX's own rules know the results' types."""
    manual = array_type.manual_axis_type
    return not (
        is_key(array_type.dtype)
        or any(map(jax.export.is_symbolic_dim, array_type.shape))
        or array_type.sharding.mesh.explicit_axes
        or manual.unreduced
        or manual.reduced
    )


def _varying_over(axes: frozenset[Any], x: Array) -> Array:
    """Inside `shard_map`, this is what sums the gradient of an operand that the shards share."""
    missing = axes - jax.typeof(x).manual_axis_type.varying
    return lax.pcast(x, tuple(sorted(missing, key=str)), to="varying") if missing else x


def _result_types(first: Any, *_: Any, plan: Plan, settings: Settings, weak: bool) -> list[Any]:
    types = []
    for dims, dtype, repeat in plan.outputs:
        sharding = first.sharding.update(spec=PartitionSpec(*[None] * len(dims)))
        types += [first.update(shape=dims, dtype=dtype, weak_type=weak, sharding=sharding)] * repeat
    return types


def _jvp(
    primals: Sequence[Array], tangents: Sequence[Any], *, plan: Plan, **params: Any
) -> tuple[Sequence[Array], list[Any]]:
    linear = _tangent_plan(plan)
    results = move(*primals, plan=plan, **params)
    dense = [
        tangent
        if has_tangents(x.dtype) and not isinstance(tangent, ad.Zero)
        else jnp.zeros_like(x, operand.dtype)
        for x, tangent, operand in zip(primals, tangents, one_by_one(linear.inputs), strict=True)
    ]
    # Transposing a plan that reads an item twice takes sums, which only XLA's operations have.
    if plan.repeats_items:
        moved: Sequence[Array] = Operations().run(linear, dense)
    else:
        moved = move(*dense, plan=linear, **params)
    return results, [
        tangent if has_tangents(result.dtype) else ad.Zero(jax.typeof(result).to_tangent_aval())
        for result, tangent in zip(results, moved, strict=True)
    ]


def _tangent_plan(plan: Plan) -> Plan:
    """JAX gives integers no tangents, so float32 zeros hold their places among the operands."""

    def floating(dtype: DType) -> DType:
        return dtype if has_tangents(dtype) else np.dtype(np.float32)

    return Plan(
        tuple(group._replace(dtype=floating(group.dtype)) for group in plan.inputs),
        tuple(
            steps.Cast(tuple(map(floating, step.dtypes))) if isinstance(step, steps.Cast) else step
            for step in plan.tangent.steps
        ),
    )


def _transpose(
    cotangents: Sequence[Any], *operands: Any, plan: Plan, settings: Settings, weak: bool
) -> list[Array | None]:
    if all(isinstance(cotangent, ad.Zero) for cotangent in cotangents):
        return [None] * len(operands)
    dense = map(ad.instantiate_zeros, cotangents)
    results = move(*dense, plan=plan.adjoint, settings=settings, weak=weak)
    return [
        result if ad.is_undefined_primal(operand) else None
        for operand, result in zip(operands, results, strict=True)
    ]


def _batch(
    arrays: Sequence[Array], axes: Sequence[Any], *, plan: Plan, **params: Any
) -> tuple[Sequence[Array], list[int]]:
    batches = list(zip(arrays, axes, strict=True))
    size, axis = next((x.shape[axis], axis) for x, axis in batches if axis is not None)
    # Where one permutation brings every batch to the front, it is part of the same pass.
    if len({(x.ndim, axis) for x, axis in batches}) > 1:
        arrays = [batching.bdim_at_front(x, axis, size) for x, axis in batches]
        axis = 0
    results = move(*arrays, plan=plan.batched(size, axis), **params)
    return results, [0] * len(results)


move_p.def_impl(lambda *arrays, **params: internals.apply_primitive(move_p, *arrays, **params))
move_p.def_abstract_eval(_result_types)
ad.primitive_jvps[move_p] = _jvp
ad.primitive_transposes[move_p] = _transpose
batching.primitive_batchers[move_p] = _batch
mlir.register_lowering(move_p, lower_to_operations)
mlir.register_lowering(move_p, lower_for_cpu, platform="cpu")
