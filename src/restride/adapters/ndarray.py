"""Requests on plain NumPy arrays. This is the hot path, so it is made of functions."""

from itertools import chain
from math import prod
from typing import Any

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from restride.adapters import maps
from restride.adapters.allocation import Empty, empty_like_run
from restride.adapters.base import DEFAULTS, Arrays, Options
from restride.adapters.overlap import check_apart, may_overlap
from restride.adapters.registry import adapter_for
from restride.adapters.transfer import Transfer, cached_by_memory
from restride.engines.binding import native_for
from restride.engines.moves import Memory, Strided, operands_of
from restride.engines.passes import Host
from restride.engines.portable.namespace import run_steps
from restride.plans.casting import as_dtype, common_dtype
from restride.plans.cost import sample_positions, string_cost
from restride.plans.operands import Dims, DType, Group
from restride.plans.plan import Plan, Planned, Request
from restride.plans.steps import Cast, Join, Permute
from restride.plans.transposes import Copy
from restride.plans.values import assign
from restride.settings import Settings, current_settings

SURVEY_FROM = 3
"""From this many operands, generated code looks them over."""

HOST = Host()


def apply(request: Request, arrays: Arrays, options: Options, sources: Any = None) -> Arrays:
    """`sources` is `describe(arrays)`, for a caller who has that already."""
    sources = sources or describe(arrays)
    out = options.out
    if options is not DEFAULTS:
        _, dtype, casting, order = options
        options = Options(None, None if dtype is None else as_dtype(dtype), casting, order)
    if out is None:
        job = _jobs(len(sources))(request, sources, None, options, current_settings())
        return job.new(arrays, options.dtype)

    views = writable_views(out)
    targets = describe(views) if views else ()
    job = _jobs(len(sources) + len(targets))(request, sources, targets, options, current_settings())
    check_apart(views)
    for x in out:
        if type(x) is not ndarray:
            adapter_for(type(x)).will_write(x)
    if any([may_overlap(view, arrays, job.widest_item) for view in views]):
        for view, result in zip(
            views, apply(request, arrays, job.options_without_out), strict=True
        ):
            apply(Copy(), (result,), Options((view,)))
    else:
        job.fill(arrays, views)
    return out


def writable_views(out: Arrays) -> Arrays:
    views = tuple([x if type(x) is ndarray else adapter_for(type(x)).writable_view(x) for x in out])
    if not all([view.flags.writeable for view in views]):
        raise ValueError("out is read-only; pass a writable array, or drop out=")
    return views


def describe(arrays: Arrays) -> Any:
    """The fields of a `Memory`, as bare tuples for speed. None if not all are plain arrays."""
    first = arrays[0]
    if len(arrays) == 1 and type(first) is ndarray:
        return ((first.shape, first.dtype, first.strides, 1),)
    engine = native_for(current_settings()) if len(arrays) >= SURVEY_FROM else None
    runs: list[tuple[Any, ...]] = []
    start, last = 0, None
    while start < len(arrays):
        if type(array := arrays[start]) is not ndarray:
            return None
        end = engine.run_end(arrays, start) if engine else start + 1
        layout = array.shape, array.dtype, array.strides
        runs.append((*layout, end - start + (runs.pop()[3] if layout == last else 0)))
        start, last = end, layout
    return tuple(runs)


class Job:
    """A `Transfer`, with what NumPy needs to allocate its results and to stand in for its moves."""

    def __init__(
        self,
        request: Request,
        source_fields: Any,
        out_fields: Any,
        options: Options,
        settings: Settings,
    ) -> None:
        _, dtype, casting, order = options
        sources: Memory = tuple(map(Strided._make, source_fields))
        out = None if out_fields is None else tuple(map(Strided._make, out_fields))
        dtypes = {run.dtype for run in sources}
        # Promotion would swap bytes or close a record's gaps, which an `out` may not want.
        as_they_are = out is not None and {run.dtype for run in out} == dtypes
        if dtype is not None or (request.promotes and not (as_they_are and len(dtypes) == 1)):
            dtype = common_dtype(operands_of(sources), dtype)
        self.transfer = Transfer(request, sources, out, dtype, casting, order, settings)
        self.widest_item = max([dtype.itemsize for dtype in dtypes])
        self.options_without_out = Options(
            None, sources[0].dtype if dtype is None else dtype, casting
        )
        self._allocations: list[tuple[Empty, Dims, DType]] = []
        for run in self.transfer.destinations if out is None else ():
            self._allocations += [(empty_like_run(run, settings), run.dims, run.dtype)] * run.repeat
        moves = self.transfer.moves
        self._axes_if_mapped = _axes_of_large_transpose(self.transfer.plan) if moves else None
        is_simple = len(self._allocations) == 1 and not self._axes_if_mapped
        self._only = (*self._allocations[0], moves) if moves and is_simple else None
        self._promotes = dtype is not None and not isinstance(request, Planned)
        self._dtypes = dtypes | {run.dtype for run in self.transfer.destinations}

    def new(self, arrays: Arrays, dtype: DType | None = None) -> Arrays:
        # Equal dtypes share a job, but differ in metadata and units, and can be renamed.
        kept = arrays[0].dtype
        if self._promotes and (dtype is not None or kept.isbuiltin != 1 or len(self._dtypes) > 1):
            kept = common_dtype(tuple([Group((), x.dtype) for x in arrays]), dtype)
        elif len(self._dtypes) > 1:
            kept = None
        if self._only is not None:
            empty, dims, dtype, moves = self._only
            only = (empty(dims, dtype if kept is None else kept),)
            moves.run(arrays, only, HOST)
            return only
        results = tuple(
            [
                empty(dims, dtype if kept is None else kept)
                for empty, dims, dtype in self._allocations
            ]
        )
        if self.transfer.moves is None:
            for result in results:
                if result.dtype.names and not result.dtype.hasobject:
                    # Assignment skips a record's gaps, which must not show stale memory.
                    result.view(f"V{result.itemsize}")[...] = b""
        self.fill(arrays, results)
        return results

    def fill(self, arrays: Arrays, results: Arrays) -> None:
        if self._axes_if_mapped and any(map(maps.is_mapped, (*arrays, *results))):
            maps.copy_in_blocks(arrays[0].transpose(self._axes_if_mapped), results[0], copy_block)
            return
        if (moves := self.transfer.moves) is not None:
            moves.run(arrays, results, HOST)
            return
        for result, values in zip(results, run_steps(self.transfer.plan, arrays, np), strict=True):
            assign(result, values)


def _axes_of_large_transpose(plan: Plan) -> Dims | None:
    """None unless the plan only permutes and casts one array, of more than a map's block."""
    source, *others = plan.inputs
    if max(source.nbytes, plan.outputs[0].nbytes) <= maps.BLOCK or others or source.repeat > 1:
        return None
    match [step for step in plan.steps if not isinstance(step, Cast)]:
        case []:
            axes = tuple(range(len(source.dims)))
        case [Permute(axes)]:
            pass
        case _:
            return None
    # A single item cannot be cut into blocks.
    return axes if prod(source.dims) > 1 else None


def copy_block(source: NDArray[Any], destination: NDArray[Any]) -> None:
    """Into memory whose every byte is ours to write, the gaps in records too."""
    if source.dtype == destination.dtype:
        source, destination = (x.view(f"V{x.itemsize}") for x in (source, destination))
    apply(Copy(), (source,), Options((destination,), destination.dtype, "unsafe"))


_jobs = cached_by_memory(Job)
job_for = _jobs(1)


def explain(request: Request, arrays: Arrays, options: Options) -> list[str]:
    out = None if options.out is None else describe(writable_views(options.out))
    transfer = Job(request, describe(arrays), out, options, current_settings()).transfer
    lines = ["NumPy runs each step, on one thread"]
    if transfer.moves is not None:
        lines = transfer.moves.explain(HOST)
    joins = [step for step in transfer.plan.steps if isinstance(step, Join)]
    if joins:
        dtype = transfer.plan.outputs[0].dtype
        cost = _string_cost(arrays, joins[0].axis) if dtype.kind in "OT" else dtype.itemsize
        lines.append(f"  cost: {cost} for each element")
    return lines


def _string_cost(arrays: Arrays, axis: int) -> int:
    samples = chain.from_iterable(
        # Given a list, `flat` corrupts long strings of a StringDType.
        map(array.item, sample_positions(prod(array.shape[:axis]), prod(array.shape[axis:])))
        for array in arrays
    )
    encoded = (x.encode(errors="replace") if isinstance(x, str) else x for x in samples)
    return string_cost(len(item) for item in encoded if isinstance(item, bytes))
