"""Turn requests on JAX arrays and tracers into calls of the primitive."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from restride import SparseLayout
from restride.extension import (
    DEFAULTS,
    NUMPY,
    Adapter,
    Array,
    ArrayApiAdapter,
    Arrays,
    Casting,
    Dims,
    Group,
    Namespace,
    Operands,
    Options,
    Plan,
    Planned,
    Relayout,
    Request,
    Scaling,
    Settings,
    SplitBy,
    Take,
    Unstack,
    as_dtype,
    check_index_range,
    current_settings,
    encodings,
    listed,
    plain_array,
    refuse_indices,
    regrouped,
    steps,
    thread_count,
    tuning,
    wrap_axis,
)
from restride_jax.dtypes import is_key, planning_dtype
from restride_jax.lowering import wants_kernel
from restride_jax.operations import Operations, checks_values
from restride_jax.primitive import move


class JaxAdapter(ArrayApiAdapter):
    name = "JAX"

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        if type(request) is Take:
            return self.apply_scaled(request, arrays, options, None)
        if options.out is not None and options.dtype is not None:  # It may be that of `out`.
            options = options._replace(dtype=as_dtype(options.dtype))
        out, dtype, casting, order = options
        if out is None and order == "C":
            call = request, dtype, casting, thread_count(), *current_settings()[1:]
            # A second `jit` would trace every operand twice.
            if len(arrays) >= tuning.JAX_MANY_OPERANDS and isinstance(arrays[0], jax.core.Tracer):
                return _function(*call)(*arrays)
            # Outside `jit`, an error in the values is raised at once.
            if _checks_values(request, arrays[0]):
                return _function(*call)(*arrays)
            return _jitted(*call)(*arrays)
        if out is not None and any(isinstance(x, jax.core.Tracer) for x in arrays):
            raise TypeError("out= cannot be written under jit, grad or vmap; use the result")
        return super().apply(request, arrays, options)

    def apply_scaled(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling | None
    ) -> Arrays:
        """Indices and factors are arguments of the compiled function, so new ones reuse it."""
        indices, are_checked = None, False
        if type(request) is Take:
            indices = request.indices
            are_checked = _check_if_known(request, arrays[0])
            request, _ = request.unsized
        scaling = scaling and Scaling(*map(_as_factor, scaling))
        dtype = options.dtype
        if options.out is not None and dtype is not None:
            dtype = as_dtype(dtype)
        call = request, dtype, options.casting, are_checked, thread_count(), *current_settings()[1:]
        results = _jitted_with_values(*call)(arrays, indices, scaling)
        return self.finish_scaled(results, options._replace(dtype=None))

    def executor(self, arrays: Arrays) -> Namespace:
        return Operations()

    def to_numpy(self, array: Array, name: str) -> Any:
        if isinstance(array, jax.core.Tracer):
            raise TypeError(f"{name} must be known while tracing; pass a list or a NumPy array")
        return np.asarray(array)

    def as_indices(self, indices: Any) -> Array:
        if not isinstance(indices, jax.Array):
            if any(isinstance(index, jax.core.Tracer) for index in jax.tree.leaves(indices)):
                return self.as_indices(jnp.asarray(indices))
            return super().as_indices(indices)
        if indices.dtype.kind not in "iu":
            refuse_indices(indices.dtype)
        return indices

    def plan(self, request: Request, arrays: Arrays, options: Options) -> Plan:
        return _plan(request, _as_jax(arrays), options.dtype, options.casting)[0]

    def run(self, plan: Plan, arrays: Arrays) -> Arrays:
        return self.apply(Planned(plan), arrays, DEFAULTS)

    def group_of(self, array: Array) -> Group:
        return _group_of(array)

    def takes(self, other: Adapter) -> bool:
        return other is self or other is NUMPY

    def explain(self, request: Request, arrays: Arrays, options: Options) -> list[str]:
        if wants_kernel(self.plan(request, arrays, options), current_settings()):
            return ["native engine where one CPU device holds the arrays, else XLA's operations"]
        return ["XLA's operations"]


def _function(
    request: Request, dtype: Any, casting: Casting, *settings: Any
) -> Callable[..., Arrays]:
    def restride(*operands: Any) -> Arrays:
        arrays = _as_jax(operands)
        plan, weak = _plan(request, arrays, dtype, casting)
        return tuple(move(*arrays, plan=plan, settings=Settings(*settings), weak=weak))

    return restride


@lru_cache(maxsize=512)
def _jitted(request: Request, *options: Any) -> Callable[..., Arrays]:
    """Planning is part of tracing, so a repeated call is only `jit`'s look-up, made in C++."""
    return jax.jit(_function(request, *options), inline=True)


@lru_cache(maxsize=512)
def _jitted_with_values(
    request: Request, dtype: Any, casting: Casting, are_checked: bool, *_settings: Any
) -> Callable[..., Arrays]:
    """Tracing reads the current settings, so they are part of the cache's key."""

    def restride(operands: Arrays, indices: Array | None, scaling: Scaling | None) -> Arrays:
        arrays, whole = _as_jax(operands), request
        if isinstance(request, Take) and indices is not None:
            # JAX would wrap a negative index in its own type, however narrow.
            wide = indices.astype(int) if indices.itemsize < 4 else indices
            whole = Take(request.axis, indices.shape, wide)
        if scaling is None:
            plan, _ = _plan(whole, arrays, dtype, casting)
            return tuple(Operations(keeps_bits=are_checked).run(plan, arrays))
        return Adapter.apply_scaled(ADAPTER, whole, arrays, Options(None, dtype, casting), scaling)

    return jax.jit(restride, inline=True)


def _as_factor(value: Any) -> Any:
    """Without x64, JAX would wrap an integer around before it became a float."""
    if value is None or isinstance(value, float | jax.Array):
        return value
    if any(isinstance(part, jax.Array) for part in jax.tree.leaves(value)):
        return jnp.asarray(value)
    array = np.asarray(value)
    return array.astype(float if array.dtype.kind in "biu" else array.dtype.newbyteorder("="))


def _check_if_known(request: Take, x: Array) -> bool:
    """Whether the indices are known to be in range. Nothing can raise within a trace."""
    if isinstance(x, jax.core.Tracer) or isinstance(request.indices, jax.core.Tracer):
        return False
    if (indices := np.asarray(request.indices)).size:
        length = x.size if request.axis is None else x.shape[wrap_axis(request.axis, x.ndim)]
        check_index_range(int(indices.min()), int(indices.max()), length)
    return True


def _as_jax(operands: Arrays) -> Arrays:
    return tuple(x if isinstance(x, jax.Array) else _converted(x) for x in operands)


def _converted(operand: Any) -> Array:
    if isinstance(operand, jax.Ref):
        raise TypeError("a jax.Ref is not an array; pass its value, ref[...]")
    is_scalar = isinstance(operand, int | float | complex)  # It stays weakly typed.
    return jnp.asarray(operand if is_scalar else plain_array(operand))


def _group_of(array: Array) -> Group:
    return Group(array.shape, planning_dtype(array.dtype))


def _plan(request: Request, arrays: Arrays, dtype: Any, casting: Casting) -> tuple[Plan, bool]:
    """The plan, and whether its results are weakly typed."""
    operands = regrouped(map(_group_of, arrays))
    # One operand of each type decides the promotion.
    samples = list(dict(zip(map(jax.typeof, arrays), arrays, strict=True)).values())
    target = None
    weak = all(jax.typeof(x).weak_type for x in samples)
    if any(is_key(x.dtype) for x in samples):
        _check_keys(samples, dtype)
    elif dtype is not None:
        # This is JAX's own reading of the dtype, with its warning if x64 is off.
        target = jax.eval_shape(lambda: jnp.zeros((), dtype)).dtype
        weak = False
    elif request.promotes:
        target, weak = jax.dtypes.result_type(*samples, return_weak_type_flag=True)
        casting = _allowing_promotion(casting)
    _check_countable(request, operands[0].dims)
    plan = request.plan(operands, target, casting)
    if target is None and plan.has(steps.Cast, encodings.Encoding):
        _check_available(plan.outputs)
        weak = False
    return plan, weak


def _check_countable(request: Request, dims: Dims) -> None:
    """Planners do arithmetic on symbolic sizes, but cannot count up to one or compare it."""
    match request:
        case Unstack(axis) | SplitBy(axis, uneven=True) | SplitBy(axis, count=None):
            if jax.export.is_symbolic_dim(size := dims[wrap_axis(axis, len(dims))]):
                raise ValueError(
                    f"axis {axis} has the symbolic size {size}, so it can only be split evenly, "
                    "by count="
                )


def _check_available(results: Operands) -> None:
    """A finished plan or a buffer's shape names its dtype exactly, so it cannot be narrowed."""
    for dtype in {group.dtype for group in results}:
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeError(f"the result is {dtype}, which JAX has only with jax_enable_x64")


def _allowing_promotion(casting: Casting) -> Casting:
    """JAX promotes a weak int32 to uint8, which is no cast of the same kind to NumPy."""
    return "unsafe" if casting == "same_kind" else casting


def _check_keys(samples: list[Array], dtype: Any) -> None:
    dtypes = [x.dtype for x in samples] + ([] if dtype is None else [dtype])
    if any(other != dtypes[0] for other in dtypes):
        raise TypeError(
            f"PRNG keys cannot be cast or mixed with other types, got {listed(dtypes)}; "
            "pass jax.random.key_data(keys) instead"
        )


def _checks_values(request: Request, x: Array) -> bool:
    """`checks_values` of the request's plan, without making that plan."""
    if type(request) is Planned:
        return checks_values(request.finished)
    if type(request) is not Relayout:
        return False
    source, target = request.source, request.target
    if isinstance(target, SparseLayout) or (source and isinstance(source.layout, SparseLayout)):
        return True
    dtype = source.element_type.dtype if source else planning_dtype(x.dtype)
    return bool(target and target.element_bits and encodings.narrows(target.element_bits, dtype))


ADAPTER = JaxAdapter()
