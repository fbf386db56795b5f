"""Run a plan's steps, unsimplified, as calls to an array-API namespace."""

from collections.abc import Sequence
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np
from array_api_compat import device

from restride.plans.axes import with_size
from restride.plans.casting import keeps_values
from restride.plans.encodings import Encoding
from restride.plans.fill import Fill
from restride.plans.gathers import check_index_range
from restride.plans.operands import Dims, DType, Group, Operands
from restride.plans.plan import Plan
from restride.plans.scaling import Scaling, is_inexact, working_dtype
from restride.plans.steps import Cycles, Pieces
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
        is_new = bool(plan.steps) and plan.steps[-1].copies
        return [self.finish(result, is_new) for result in self.run(plan, arrays)]

    def finish(self, result: Any, is_new: bool) -> Any:
        return result if is_new else self.xp.astype(result, result.dtype, copy=True)

    def permute(self, parts: Arrays, axes: Dims) -> Arrays:
        return [self.xp.permute_dims(x, axes) for x in parts]

    def reshape(self, parts: Arrays, old: Group, dims: Dims) -> Arrays:
        return [self.xp.reshape(x, dims) for x in parts]

    def pad(self, parts: Arrays, old: Group, dims: Dims, corner: Dims, fill: Fill) -> Arrays:
        value = fill.item(old.dtype)
        scalar = value if uses_numpy_dtypes(self.xp) else value.item()

        def margin(axis: int, width: int, like: Any) -> Arrays:
            if not width:
                return []
            sizes = *dims[:axis], width, *old.dims[axis + 1 :]  # Earlier axes are padded by now.
            return [self.xp.full(sizes, scalar, dtype=like.dtype, device=device(like))]

        for axis, (size, start) in enumerate(zip(old.dims, corner, strict=True)):
            if size != dims[axis]:
                before = margin(axis, start, parts[0])
                after = margin(axis, dims[axis] - size - start, parts[0])
                parts = [self.concat([*before, x, *after], axis) for x in parts]
        return parts

    def slice(self, parts: Arrays, dims: Dims, corner: Dims) -> Arrays:
        for axis, (start, length) in enumerate(zip(corner, dims, strict=True)):
            parts = [self.narrow(x, axis, start, length) for x in parts]
        return parts

    def narrow(self, x: Any, axis: int, start: int, length: int) -> Any:
        return x[(*[slice(None)] * axis, slice(start, start + length), ...)]

    def splice(self, parts: Arrays, old: Group, axis: int, cycles: Cycles) -> Arrays:
        stretches = []
        for cycle in cycles:
            pieces = []
            for start, length, backwards in cycle.runs:
                piece = self.narrow(parts[0], axis, start, length)
                pieces.append(self.xp.flip(piece, axis=axis) if backwards else piece)
            x = self.concat(pieces, axis) if len(pieces) > 1 else pieces[0]
            stretches.append(x if cycle.times == 1 else self.repeated(x, axis, cycle.times))
        return [self.concat(stretches, axis) if len(stretches) > 1 else stretches[0]]

    def repeated(self, x: Any, axis: int, times: int) -> Any:
        xp, dims = self.xp, tuple(x.shape)
        once = with_size(dims, axis, 1, dims[axis])
        often = with_size(dims, axis, times, dims[axis])
        x = xp.broadcast_to(xp.reshape(x, once), often)
        return xp.reshape(x, with_size(dims, axis, times * dims[axis]))

    def gather(self, parts: Arrays, old: Group, axis: int, count: int, indices: Any) -> Arrays:
        xp, x = self.xp, parts[0]
        length = old.dims[axis]
        indices = xp.reshape(xp.asarray(indices, device=device(x)), (count,))
        if count:
            check_index_range(int(xp.min(indices)), int(xp.max(indices)), length)
        return [xp.take(x, xp.where(indices < 0, indices + length, indices), axis=axis)]

    def cast(self, parts: Arrays, old: Group, dtype: DType) -> Arrays:
        return parts if old.dtype == dtype else [self.astype(x, dtype) for x in parts]

    def astype(self, x: Any, dtype: DType) -> Any:
        x = np.asarray(x) if isinstance(x, np.generic) else x  # A scalar has no byte order.
        return self.xp.astype(x, library_dtype(dtype, self.xp))

    def scaled(self, x: Any, scaling: Scaling, working: DType, dtype: DType) -> Any:
        x = self.astype(x, working)
        if scaling.scale is not None:
            x = x * self.like(scaling.scale, x)
        if scaling.offset is not None:
            x = x + self.like(scaling.offset, x)
        return self.astype(x, dtype) if is_inexact(dtype) else self._rounded(x, working, dtype)

    def _rounded(self, x: Any, working: DType, dtype: DType) -> Any:
        xp, limits = self.xp, np.iinfo(dtype)
        x = xp.round(xp.where(xp.isnan(x), xp.zeros_like(x), x))
        if keeps_values(dtype, working):
            return self.astype(xp.clip(x, float(limits.min), float(limits.max)), dtype)
        # No float holds the largest integer, and the nearest one lies beyond it.
        beyond = working.type(limits.max)
        highest = np.nextafter(beyond, -beyond)
        inside = self.astype(xp.clip(x, float(limits.min), float(highest)), dtype)
        return self.where(x >= float(beyond), self.full_like(inside, limits.max, dtype), inside)

    def where(self, condition: Any, x: Any, y: Any) -> Any:
        chosen = self.xp.where(condition, x, y)  # NumPy's forgets a swapped byte order.
        return chosen if chosen.dtype == y.dtype else self.xp.astype(chosen, y.dtype)

    def working_dtype(self, source: DType, result: DType) -> DType:
        return working_dtype(source, result)

    def like(self, value: Any, model: Any) -> Any:
        """A number or an array, in the model's dtype and on its device."""
        return self.xp.asarray(value, dtype=model.dtype, device=device(model))

    def full_like(self, model: Any, value: int, dtype: DType) -> Any:
        return self.xp.full_like(model, value, dtype=library_dtype(dtype, self.xp))

    def join(self, members: list[Arrays], old: Operands, axis: int) -> Arrays:
        return [self.concat(list(chain.from_iterable(members)), axis)]

    def concat(self, arrays: Arrays, axis: int) -> Any:
        return self.xp.concat(arrays, axis=axis)

    def split(self, parts: Arrays, old: Group, axis: int, pieces: Pieces) -> list[Arrays]:
        lengths = [length for length, repeat in pieces for _ in range(repeat)]
        made = iter(self.cut(parts[0], lengths, axis) if lengths else ())
        return [list(islice(made, repeat)) for _, repeat in pieces]

    def cut(self, x: Any, lengths: list[int], axis: int) -> Sequence[Any]:
        starts = accumulate(lengths, initial=0)
        return [self.narrow(x, axis, *piece) for piece in zip(starts, lengths, strict=False)]

    def encode(self, parts: Arrays, old: Group, step: Encoding) -> Arrays:
        return [run_encoding(step, parts[0], old, self.xp)]
