"""The one route of every call on plain memory, whichever library holds it."""

from functools import cache, lru_cache
from math import prod
from operator import attrgetter
from typing import Any

import numpy as np

from restride import native
from restride.dispatch.adapter import DEFAULTS, Array, Arrays, Options, PlainAdapter
from restride.dispatch.bindings import factor_words, indices_at
from restride.dispatch.decisions import fitting, has_kernels, is_movable
from restride.dispatch.on_views import ViewCall, any_mapped, copy_mapped
from restride.dispatch.prepared import UNSEEN, prepared
from restride.dispatch.registry import adapter_for
from restride.memory.overlap import check_apart, may_alias
from restride.moves.fold import dense, fold
from restride.moves.moves import memory_of, operands_of
from restride.native import tuning
from restride.native.codegen.targets import target_for
from restride.native.layouts import NO_TABLE, layouts_table, table_of
from restride.plans.encodings import check_fit
from restride.plans.gathers import Take, check_index_range
from restride.plans.operands import Dims, Group, operand_count, regrouped
from restride.plans.plan import Plan, Planned, Request
from restride.plans.scaling import Scaling, is_scalable
from restride.plans.transposes import Copy
from restride.portable.steps import Namespace
from restride.settings import Host, Settings, current_settings

_dtype_of = attrgetter("dtype")
_NO_OUT: Any = None, NO_TABLE, None, 0


def move(
    adapter: PlainAdapter,
    request: Request,
    arrays: Arrays,
    options: Options,
    ours: bool = False,
    scaling: Scaling | None = None,
    rehearses: bool = False,
) -> Any:
    """The results, or None if the arrays are not plain memory or no kernel can apply `scaling`.

    `ours` says that `out` is NumPy arrays, apart from all else, whose every byte we may write.
    If it `rehearses`, it does as `Adapter.rehearse` says.
    """
    out, engine, settings = options.out, native.loaded, current_settings()
    if engine is None or settings.engine == "array_api":
        is_tiny = settings.engine == "auto" and adapter.are_tiny(arrays)
        engine = None if is_tiny else native.engine_for(settings)
    try:
        found, targets, views = engine and adapter.read(engine, arrays), _NO_OUT, out
        if found and out is not None:
            views = out if ours else writable_views(out)
            targets = out and engine.read_arrays(views)
        is_plain = not (scaling or rehearses)
        if not (found and targets):
            return (
                _move_views(adapter, request, arrays, options, ours, engine) if is_plain else None
            )
        addresses, layouts, dtypes, groups = found
        out_addresses, outs, out_dtypes, out_groups = targets
        if (dtype := adapter.promoted(request, dtypes, options.dtype, out_dtypes)) is None:
            return None
        if scaling and not is_scalable(adapter.numpy_dtype(dtype), options.dtype is not None):
            return None
        generic, sizes = _without_sizes(request) if request.has_sizes else (request, NO_TABLE)
        keeps_gaps = out is not None and not ours
        keywords = out_dtypes, keeps_gaps, options.casting, options.order, scaling is not None
        call = prepared(adapter, generic, dtypes, dtype, settings.isa, keywords)
        kind, code, nbytes, extras = (
            groups == 1 and engine.bind(call.whole.entry, layouts, outs, sizes)
        ) or call.bind(
            groups,
            layouts,
            out_groups,
            outs,
            sizes,
            settings.engine == "auto" and not adapter.expects_repeats,
        )
        if (route := kind.route) == "views":
            if not is_plain or (kind is UNSEEN and out is None and adapter.prefers_own(arrays)):
                return None
            return _move_views(adapter, request, arrays, options, ours, engine, kind is UNSEEN)
    except (TypeError, ValueError):
        try:
            adapter.plan(request, arrays, options)
        except (TypeError, ValueError) as error:  # Only this can name the operand at fault.
            raise error from None
        raise

    if kind.bits:
        (values,) = adapter.views(arrays) or ()
        check_fit(int(values.min()), int(values.max()), kind.bits, values.dtype)
    indices: int | None = 0
    bindings, effort = NO_TABLE, nbytes
    if type(request) is Take:
        if out is not None:  # They might lie in `out`.
            request = Take(
                request.axis, request.dims, adapter.apply(Copy(), (request.indices,), DEFAULTS)[0]
            )
        if (indices := indices_at(adapter, engine, request, arrays[0])) is None:
            return None
        bindings, effort = table_of([indices]), nbytes + prod(request.dims) * tuning.PICK_COST
    if kind.results is None:
        results: Arrays = (result := adapter.empty(extras, dtype, nbytes),)
        operands = addresses, adapter.address(result)
    elif out is None:
        results = _allocate(
            adapter,
            [(extras[a:b], each, extras[b]) for each, a, b in kind.results],
            kind.axes,
            dtype,
        )
        operands = addresses, *map(adapter.address, results)
    else:
        results, operands = out, (addresses, out_addresses)
    if scaling:
        written = adapter.read(engine, results) if out is None else targets
        if not (factors := factor_words(engine, scaling, written, call.workings, out is not None)):
            return None
        bindings = table_of([indices or 0, *factors[0]])
    if rehearses:
        return None if route == "halves" else (addresses, layouts, out_addresses, outs)
    if out is not None and not ours:
        meets = engine.overlap(addresses, layouts, out_addresses, outs)
        if not _claim(adapter, arrays, out, views, meets):
            return _through_new(adapter, request, arrays, options._replace(dtype=dtype), scaling)

    if route == "moves":
        call.bind_listed(code)
    if route == "halves":
        inner, (head, tail) = views_for(adapter.host).inner, kind.detail
        inner(tail, inner(head, adapter.views(arrays), None), views or adapter.views(results))
    elif (
        route == "maps" and type(arrays[0]) is np.ndarray and any_mapped((*arrays, *(views or ())))
    ):
        plan = request.plan(operands_of(memory_of(arrays)))
        copy_mapped(
            views_for(adapter.host).copy_block, plan, arrays[0], (views or results)[0], scaling
        )
    else:
        engine.run(code, effort, operands, adapter.host, call.moves_objects, bindings)
    return results


def _move_views(
    adapter: PlainAdapter,
    request: Request,
    arrays: Arrays,
    options: Options,
    ours: bool,
    engine: Any,
    is_unseen: bool = False,
) -> Arrays | None:
    out, dtype, casting, order = options
    if (sources := adapter.views(arrays)) is None:
        return None
    on_views = request
    if type(request) is Take:
        if (indices := adapter.views((request.indices,))) is None:
            return None
        on_views = Take(request.axis, request.dims, *indices)
        if request.axis is None and not (sources[0].flags.c_contiguous or sources[0].dtype.names):
            on_views, sources = Copy(), (_flat_items(sources[0], indices[0]),)
    views = out if ours or out is None else writable_views(out)
    dtypes, out_dtypes = (
        tuple(dict.fromkeys(map(_dtype_of, side or ()))) for side in (arrays, views)
    )
    if (dtype := adapter.promoted(request, dtypes, dtype, out_dtypes)) is None:
        return None
    keeps_gaps = out is not None and not ours
    call = ViewCall(
        on_views, sources, views, adapter.numpy_dtype(dtype), keeps_gaps, casting, order
    )
    if out is None:
        out = _allocate(adapter, call.plan.outputs, call.axes, dtype)
        views = adapter.views(out)
    elif not ours:
        meets = any([np.may_share_memory(view, x) for view in views or () for x in sources])
        if not _claim(adapter, arrays, out, views, meets):
            return _through_new(adapter, request, arrays, options._replace(dtype=dtype))
    settings = current_settings() if engine else Settings(engine="array_api")
    call.write(views or (), views_for(adapter.host), settings, is_unseen)
    return out


def _flat_items(x: Any, indices: Any) -> Any:
    """Flattening the view would copy all of it."""
    if indices.size:
        check_index_range(int(indices.min()), int(indices.max()), x.size)
    places = np.unravel_index(indices.reshape(-1) % x.size, x.shape)
    return x[places].reshape(indices.shape)


def writable_views(out: Arrays) -> Arrays:
    views = tuple(
        [x if type(x) is np.ndarray else adapter_for(type(x)).writable_view(x) for x in out]
    )
    if not all([view.flags.writeable for view in views]):
        raise ValueError("out is read-only; pass a writable array, or drop out=")
    return views


def _without_sizes(request: Request) -> tuple[Request, bytearray]:
    """The request that stands for all of its kind, and a table of this one's own sizes."""
    generic, sizes = request.unsized
    table = _table_of_sizes(sizes)
    return (request, NO_TABLE) if table is None else (generic, table)


@lru_cache(maxsize=64)
def _table_of_sizes(sizes: Dims) -> bytearray | None:
    fits = len(sizes) <= 4 * tuning.MOST_GROUPS and all([abs(size) < 1 << 62 for size in sizes])
    return table_of(sizes) if fits else None


def _allocate(adapter: PlainAdapter, groups: Any, axes: Dims | None, promoted: Any) -> Arrays:
    results: list[Array] = []
    for dims, dtype, repeat in groups:
        # An equal dtype from an earlier call could differ in metadata or units, or be renamed.
        is_promoted = dtype is None or dtype == adapter.numpy_dtype(promoted)
        own = promoted if is_promoted else adapter.own_dtype(dtype)
        nbytes, order = prod(dims) * own.itemsize, axes and fitting(axes, dims)
        for _ in range(repeat):
            results.append(adapter.empty(dims, own, nbytes, order))
    return tuple(results)


def _claim(adapter: PlainAdapter, arrays: Arrays, out: Arrays, views: Any, meets: bool) -> bool:
    """Announce the write to `out`, unless it may overlap an input. `meets` is by address alone."""
    check_apart(views)
    if meets:
        return False
    borrowed = [pair for pair in zip(out, views, strict=True) if not pair[1].flags.owndata]
    mapped = [view for x, view in borrowed if adapter_for(type(x)).may_be_mapped(x)]
    sources = adapter.views(tuple(filter(adapter.may_be_mapped, arrays))) if mapped else ()
    if sources and may_alias(mapped, sources):
        return False
    for x, _ in borrowed:
        adapter_for(type(x)).will_write(x)
    return True


def _through_new(
    adapter: PlainAdapter,
    request: Request,
    arrays: Arrays,
    options: Options,
    scaling: Scaling | None = None,
) -> Arrays | None:
    if (
        results := move(adapter, request, arrays, options._replace(out=None), False, scaling)
    ) is None:
        return None
    for result, out in zip(results, options.out or (), strict=True):
        move(adapter, Copy(), (result,), Options((out,)))
    return options.out


class Views(PlainAdapter):
    """For NumPy's own arrays, which may be views of another library's that keep its host."""

    name = "NumPy"

    def __init__(self, host: Host) -> None:
        self.host = host

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        return move(self, request, arrays, options) or ()

    def apply_scaled(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling
    ) -> Arrays:
        results = move(self, request, arrays, options, False, scaling)
        return (
            super().apply_scaled(request, arrays, options, scaling) if results is None else results
        )

    def rehearse(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling | None
    ) -> Any:
        return move(self, request, arrays, options, False, scaling, rehearses=True)

    def finish_scaled(self, values: Arrays, options: Options) -> Arrays:
        # NumPy's own results are not aligned, and those of rank 0 are not even arrays.
        values = tuple(map(np.asarray, values))
        return self.apply(Planned(Plan(regrouped(map(self.group_of, values)), ())), values, options)

    def executor(self, arrays: Arrays) -> Namespace:
        return Namespace()

    def writable_view(self, out: Array) -> Any:
        return out

    def copy_block(self, values: Any, place: Any, scaling: Scaling | None) -> None:
        """A `Copier`."""
        if scaling:
            self.apply_scaled(Copy(), (values,), Options((place,), place.dtype, "unsafe"), scaling)
        else:
            self.inner(Copy(), (values,), (place,))

    def inner(self, request: Request, arrays: Any, out: Arrays | None) -> Any:
        """A call within a call, which has been checked."""
        return move(self, request, arrays, Options(out, out and out[0].dtype, "unsafe"), ours=True)

    def group_of(self, array: Array) -> Group:
        return Group(array.shape, array.dtype)


views_for = cache(Views)


def explain(
    adapter: PlainAdapter, request: Request, arrays: Arrays, options: Options
) -> list[str] | None:
    """How `move` would run a finished plan, were the arrays not tiny."""
    out, _, casting, order = options
    if (sources := adapter.views(arrays)) is None:
        return None
    settings, host, views = current_settings(), adapter.host, out and writable_views(out)
    dtype, threads = sources[0].dtype, host.threads()[0]
    on_views = ViewCall(request, sources, views, dtype, out is not None, casting, order)
    if (engine := native.engine_for(settings)) and (found := engine.read_arrays(sources)):
        _, layouts, dtypes, groups = found
        _, outs, out_dtypes, out_groups = (views and engine.read_arrays(views)) or _NO_OUT
        keywords = out_dtypes, out is not None, casting, order, False
        call = prepared(views_for(host), request, dtypes, dtype, settings.isa, keywords)
        kind, _, nbytes, _ = call.bind(groups, layouts, out_groups, outs, NO_TABLE)
        if kind.route == "halves":
            head, tail = kind.detail
            (between,) = head.finished.outputs
            first = explain(views_for(host), head, sources, Options()) or []
            second = explain(views_for(host), tail, (np.empty(*between[:2]),), options) or []
            return [*first, f"a temporary of {between.nbytes:,} bytes", *second]
        if kind.route != "views":
            partitions = max(1, nbytes // tuning.PARTITION)
            threads = max(1, min(threads, nbytes // tuning.THREAD_FROM))
            lines = [f"native engine, {nbytes:,} bytes written", *call.explain(kind, layouts, outs)]
            return [*lines, f"  partitions: up to {partitions}; threads: {threads}"]
    if (moves := on_views.moves(host)) is None:
        return ["NumPy runs each step, on one thread"]
    return [
        f"portable engine, {sum([each.nbytes for each in moves]):,} bytes written",
        *(f"  loops: {' '.join(map(str, each.loops))}" for each in moves[:8]),
        f"  kernel: assignment in blocks of {tuning.PORTABLE_BLOCK:,} bytes; threads: {threads}",
    ]


def dense_program(plan: Plan, settings: Settings) -> tuple[bytearray, object] | None:
    """The code for C-ordered operands and what must outlive it, if the plan is one program."""
    sources, engine = dense(plan.inputs), native.engine_for(settings)
    dtypes = tuple({group.dtype: None for group in plan.inputs})
    keywords = None, False, "unsafe", "C", False
    call = prepared(
        views_for(PlainAdapter.host), Planned(plan), dtypes, dtypes[0], settings.isa, keywords
    )
    kind, code, _, _ = call.bind(
        len(sources), layouts_table(sources, dtypes), 0, NO_TABLE, NO_TABLE
    )
    if kind.route != "views":
        return None if kind.route == "halves" else (code, call)
    moves, target = fold(plan, sources, dense(plan.outputs)), target_for(settings.isa)
    if not is_movable(plan, False) or not has_kernels(moves, engine.program, target):
        return None
    program = engine.program.program_for(moves, operand_count(plan.inputs), target)
    return program.code, program.memory
