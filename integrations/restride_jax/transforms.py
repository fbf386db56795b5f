"""The plans that JAX's transformations make of a plan."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from restride.plans.encodings import Encoding
from restride.plans.operands import DType, Group, Operands
from restride.plans.plan import Plan
from restride.plans.steps import Cast, Join, Permute, Reshape, Resize, Split, Step
from restride.plans.transposes import MoveAxis
from restride_jax.dtypes import has_tangents


def tangent_plan(plan: Plan) -> Plan:
    """JAX gives integers no tangents, so float32 zeros hold their places among the operands."""

    def floating(dtype: DType) -> DType:
        return dtype if has_tangents(dtype) else np.dtype(np.float32)

    return Plan(
        tuple(group._replace(dtype=floating(group.dtype)) for group in plan.inputs),
        tuple(
            Cast(tuple(map(floating, step.dtypes))) if isinstance(step, Cast) else step
            for step in plan.tangent.steps
        ),
    )


def batched_plan(plan: Plan, size: int, axis: int) -> Plan:
    """The plan for operands with a batch on `axis`. Its results have the batch in front."""
    inputs = tuple(
        Group((*dims[:axis], size, *dims[axis:]), dtype, repeat)
        for dims, dtype, repeat in plan.inputs
    )
    steps = list(MoveAxis((axis,), (0,)).steps(inputs))
    for step, operands in plan.steps_with_inputs():
        for new in _batched_steps(step, operands, size):
            if steps and isinstance(new, Permute) and isinstance(last := steps[-1], Permute):
                steps[-1] = Permute(tuple(last.axes[axis] for axis in new.axes))
            else:
                steps.append(new)
    return Plan(inputs, tuple(steps))


def _batched_steps(step: Step, inputs: Operands, size: int) -> Iterator[Step]:
    match step:
        case Permute(axes):
            yield Permute((0, *(axis + 1 for axis in axes)))
        case Resize(shapes):
            yield replace(step, shapes=tuple((size, *dims) for dims in shapes))
        case Join(axis) | Split(axis):
            yield replace(step, axis=axis + 1)
        case Encoding():
            # Packed bits fill whole bytes, so the batch can be packed as one long array.
            yield Reshape(((size * inputs[0].dims[0],),))
            yield step
            yield Reshape(((size, *step.results(inputs)[0].dims),))
        case _:
            yield step
