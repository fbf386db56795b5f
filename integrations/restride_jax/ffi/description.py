"""The JSON from which an executable rebuilds its kernels, in this process or a later one.

This is a stored format. Any change to its meaning needs a new version in `TARGET`.
"""

import json
from itertools import starmap
from typing import Any

import numpy as np

from restride.extension import (
    DType,
    Fill,
    Group,
    Operands,
    Plan,
    Settings,
    Splice,
    encodings,
    steps,
)

TARGET = "restride_move_v1"


def describe(plan: Plan, settings: Settings) -> str:
    fields = {
        "inputs": [(dims, dtype.name, repeat) for dims, dtype, repeat in plan.inputs],
        "steps": [_step_fields(*each) for each in plan.steps_with_inputs()],
        "threads": settings.threads,
        "isa": settings.isa,
    }
    return json.dumps(fields, separators=(",", ":"))


def parse(description: str) -> tuple[Plan, Settings]:
    fields = {name: _frozen(value) for name, value in json.loads(description).items()}
    inputs = tuple(Group(dims, np.dtype(name), repeat) for dims, name, repeat in fields["inputs"])
    plan = Plan(inputs, tuple(map(_step, fields["steps"])))
    return plan, Settings(fields["threads"], "native", fields["isa"])


def _step_fields(step: steps.Step, inputs: Operands) -> tuple[Any, ...]:
    match step:
        case steps.Permute(axes):
            return "permute", axes
        case steps.Reshape(shapes):
            return "reshape", shapes
        case steps.Slice(shapes, _, starts):
            return "slice", shapes, *_if_any(starts)
        case steps.Pad(shapes, fill, starts):
            dtype = inputs[0].dtype
            return "pad", shapes, dtype.name, fill.item(dtype).tobytes().hex(), *_if_any(starts)
        case Splice(axis, cycles, permutes):
            return "splice", axis, cycles, permutes
        case steps.Join(axis, group_counts):
            return "join", axis, group_counts
        case steps.Split(axis, pieces):
            return "split", axis, pieces
        case steps.Cast(dtypes):
            return "cast", [dtype.name for dtype in dtypes]
        case encodings.PackBits(bits):
            return "pack_bits", bits
        case encodings.UnpackBits(bits, dtype):
            return "unpack_bits", bits, dtype.name
    raise TypeError(f"the step '{step}' has no stored form")


def _if_any(starts: Any) -> list[Any]:
    return [starts] if starts else []


def _step(fields: tuple[Any, ...]) -> steps.Step:
    match fields:
        case "permute", axes:
            return steps.Permute(axes)
        case "reshape", shapes:
            return steps.Reshape(shapes)
        case "slice", shapes, *starts:
            return steps.Slice(shapes, starts=next(iter(starts), None))
        case "pad", shapes, name, item, *starts:
            return steps.Pad(shapes, _fill(np.dtype(name), item), *starts)
        case "splice", axis, cycles, permutes:
            made = [steps.Cycle(tuple(starmap(steps.Run, runs)), times) for runs, times in cycles]
            return Splice(axis, tuple(made), permutes)
        case "join", axis, group_counts:
            return steps.Join(axis, group_counts)
        case "split", axis, pieces:
            return steps.Split(axis, pieces)
        case "cast", names:
            return steps.Cast(tuple(map(np.dtype, names)))
        case "pack_bits", bits:
            return encodings.PackBits(bits)
        case "unpack_bits", bits, name:
            return encodings.UnpackBits(bits, np.dtype(name))
    raise ValueError(f"unknown step {fields}; compile again with this version of restride")


def _fill(dtype: DType, item: str) -> Fill:
    return Fill(np.frombuffer(bytes.fromhex(item), dtype)[0])


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
