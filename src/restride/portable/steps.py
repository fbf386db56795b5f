"""Run a plan's steps, unsimplified, as calls to an array-API namespace."""

from collections.abc import Sequence
from itertools import accumulate, chain, islice, pairwise
from typing import Any

import numpy as np
from array_api_compat import device

from restride.plans.axes import with_size
from restride.plans.encodings import Encoding
from restride.plans.fill import Fill
from restride.plans.operands import Dims, DType, Group, Operands
from restride.plans.plan import Plan
from restride.plans.steps import Join, Pieces
from restride.portable.encodings import library_dtype, run_encoding, uses_numpy_dtypes

Arrays = list[Any]


class Namespace:
    """The `Executor` for a library's arrays. A subclass replaces what its library does better."""

    def __init__(self, xp: Any = np) -> None:
        self.xp = xp

    def run(self, plan: Plan, arrays: Sequence[Any]) -> Arrays:
        """The plan's outputs, which may be views of its inputs."""
        remaining = iter(arrays)
        groups = [list(islice(remaining, group.repeat)) for group in plan.inputs]
        for step, inputs in plan.steps_with_inputs():
            groups = step.apply(self, groups, inputs)
        return list(chain.from_iterable(groups))

    def run_to_new_arrays(self, plan: Plan, arrays: Sequence[Any]) -> Arrays:
        is_new = bool(plan.steps) and isinstance(plan.steps[-1], Join)
        return [self.finish(result, is_new) for result in self.run(plan, arrays)]

    def finish(self, result: Any, is_new: bool) -> Any:
        return result if is_new else self.xp.astype(result, result.dtype, copy=True)

    def permute(self, parts: Arrays, axes: Dims) -> Arrays:
        return [self.xp.permute_dims(x, axes) for x in parts]

    def reshape(self, parts: Arrays, old: Group, dims: Dims) -> Arrays:
        return [self.xp.reshape(x, dims) for x in parts]

    def pad(self, parts: Arrays, old: Group, dims: Dims, fill: Fill) -> Arrays:
        xp, value = self.xp, fill.item(old.dtype)
        scalar = value if uses_numpy_dtypes(xp) else value.item()
        for axis, (size, new_size) in enumerate(zip(old.dims, dims, strict=True)):
            if size != new_size:
                missing = with_size((*dims[:axis], *old.dims[axis:]), axis, new_size - size)
                padding = xp.full(missing, scalar, dtype=parts[0].dtype, device=device(parts[0]))
                parts = [self.concat([x, padding], axis) for x in parts]
        return parts

    def slice(self, parts: Arrays, dims: Dims) -> Arrays:
        return [x[(*map(slice, dims), ...)] for x in parts]

    def cast(self, parts: Arrays, old: Group, dtype: DType) -> Arrays:
        return parts if old.dtype == dtype else [self.astype(x, dtype) for x in parts]

    def astype(self, x: Any, dtype: DType) -> Any:
        return self.xp.astype(x, library_dtype(dtype, self.xp))

    def join(self, members: list[Arrays], old: Operands, axis: int) -> Arrays:
        return [self.concat(list(chain.from_iterable(members)), axis)]

    def concat(self, arrays: Arrays, axis: int) -> Any:
        return self.xp.concat(arrays, axis=axis)

    def split(self, parts: Arrays, old: Group, axis: int, pieces: Pieces) -> list[Arrays]:
        lengths = [length for length, repeat in pieces for _ in range(repeat)]
        made = iter(self.cut(parts[0], lengths, axis) if lengths else ())
        return [list(islice(made, repeat)) for _, repeat in pieces]

    def cut(self, x: Any, lengths: list[int], axis: int) -> Sequence[Any]:
        bounds = pairwise(accumulate(lengths, initial=0))
        return [x[(*[slice(None)] * axis, slice(start, stop), ...)] for start, stop in bounds]

    def encode(self, parts: Arrays, old: Group, step: Encoding) -> Arrays:
        return [run_encoding(step, parts[0], old, self.xp)]
