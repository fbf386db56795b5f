"""Run a plan's steps, unsimplified, as calls to an array-API namespace."""

from collections.abc import Sequence
from itertools import accumulate, islice, pairwise
from typing import Any

from array_api_compat import device

from restride.engines.portable.dtypes import library_dtype, numpy_dtype, uses_numpy_dtypes
from restride.engines.portable.encodings import run_encoding
from restride.plans.axes import with_size
from restride.plans.encodings import Encoding
from restride.plans.fill import Fill
from restride.plans.operands import Dims, Operands, operand_count
from restride.plans.plan import Plan
from restride.plans.steps import Cast, Join, Pad, Permute, Reshape, Slice, Split, Step

Array = Any


def run_steps(plan: Plan, arrays: Sequence[Array], xp: Any) -> list[Array]:
    """The plan's outputs, which may be views of its inputs."""
    current = list(arrays)
    for step, inputs in plan.steps_with_inputs():
        current = run_step(step, current, inputs, xp)
    return current


def run_to_new_arrays(plan: Plan, arrays: Sequence[Array], xp: Any) -> list[Array]:
    results = run_steps(plan, arrays, xp)
    if plan.steps and isinstance(plan.steps[-1], Join):
        return results
    return [xp.astype(result, result.dtype, copy=True) for result in results]


def run_step(step: Step, arrays: list[Array], inputs: Operands, xp: Any) -> list[Array]:
    def each_with(values: Sequence[Any]) -> "zip[tuple[Array, Any]]":
        repeated = (v for v, group in zip(values, inputs, strict=True) for _ in range(group.repeat))
        return zip(arrays, repeated, strict=True)

    match step:
        case Permute(axes):
            return [xp.permute_dims(x, axes) for x in arrays]
        case Reshape(shapes):
            return [xp.reshape(x, dims) for x, dims in each_with(shapes)]
        case Slice(shapes):
            return [x[(*(slice(size) for size in dims), ...)] for x, dims in each_with(shapes)]
        case Pad(shapes, fill):
            return [_padded(x, dims, fill, xp) for x, dims in each_with(shapes)]
        case Cast(dtypes):
            targets = [library_dtype(dtype, xp) for dtype in dtypes]
            return [x if x.dtype == to else xp.astype(x, to) for x, to in each_with(targets)]
        case Join(axis):
            remaining = iter(arrays)
            counts = map(operand_count, step.members(inputs))
            return [xp.concat(list(islice(remaining, count)), axis=axis) for count in counts]
        case Split(axis, lengths=pieces):
            return [piece for x, cuts in each_with(pieces) for piece in _split(x, axis, cuts)]
        case Encoding():
            return [run_encoding(step, arrays[0], inputs[0], xp)]
    raise TypeError(f"the step '{step}' cannot run on arrays of {xp.__name__}")


def _padded(x: Array, dims: Dims, fill: Fill, xp: Any) -> Array:
    value = fill.item(numpy_dtype(x.dtype, xp))
    scalar = value if uses_numpy_dtypes(xp) else value.item()
    for axis, size in enumerate(dims):
        if size != x.shape[axis]:
            missing = with_size(tuple(x.shape), axis, size - x.shape[axis])
            padding = xp.full(missing, scalar, dtype=x.dtype, device=device(x))
            x = xp.concat([x, padding], axis=axis)
    return x


def _split(x: Array, axis: int, lengths: list[int]) -> list[Array]:
    bounds = pairwise(accumulate(lengths, initial=0))
    return [x[(*[slice(None)] * axis, slice(start, stop), ...)] for start, stop in bounds]
