"""The one route of every call on plain memory, whichever library holds it."""

from functools import cache
from math import prod
from operator import attrgetter
from typing import Any

import numpy as np

from restride import native
from restride.dispatch.adapter import DEFAULTS, Array, Arrays, Options, PlainAdapter
from restride.dispatch.bindings import factor_words, indices_at, without_sizes
from restride.dispatch.decisions import fitting
from restride.dispatch.on_views import ViewCall, any_mapped, copy_mapped
from restride.dispatch.one_off import one_off
from restride.dispatch.outs import claim, writable_views
from restride.dispatch.prepared import UNSEEN, prepared
from restride.moves.moves import memory_of, operands_of
from restride.native import tuning
from restride.native.layouts import NO_TABLE, table_of
from restride.plans.encodings import check_fit
from restride.plans.gathers import Take, check_index_range
from restride.plans.operands import Dims, Group, regrouped
from restride.plans.orders import StoredAs, check_order
from restride.plans.plan import Plan, Planned, Request
from restride.plans.scaling import Scaling, is_scalable
from restride.plans.transposes import Copy
from restride.portable.steps import Namespace
from restride.settings import Host, Settings, current_settings

_dtype_of = attrgetter("dtype")
NO_OUT: Any = None, NO_TABLE, None, 0
"""Stands for the addresses, layouts, dtypes and number of groups of an absent `out`."""


def move(
    adapter: PlainAdapter,
    request: Request,
    arrays: Arrays,
    options: Options,
    scaling: Scaling | None = None,
    owns_out: bool = False,
    rehearses: bool = False,
) -> Any:
    """The results, or None if the arrays are not plain memory or no kernel can apply `scaling`.

    `owns_out` says that `out` is NumPy arrays that overlap nothing, and whose every byte we may
    write. If it `rehearses`, it does as `Adapter.rehearse` says. This is one long function because
    small calls spend most of their time in it.
    """
    out, wanted, casting, order = options
    engine, settings = native.loaded, current_settings()
    if engine is None or settings.engine == "array_api":
        is_tiny = settings.engine == "auto" and adapter.are_tiny(arrays)
        engine = None if is_tiny else native.engine_for(settings)
    needs_kernels = scaling or rehearses
    is_users_out = out is not None and not owns_out

    try:
        # Read how the operands lie.
        found = engine and adapter.read(engine, arrays)
        targets, views = NO_OUT, out
        if found and out is not None:
            views = out if owns_out else writable_views(out)
            targets = out and engine.read_arrays(views)
        if not (found and targets):
            if needs_kernels:
                return None
            return _move_views(adapter, request, arrays, options, owns_out, engine)
        addresses, layouts, dtypes, groups = found
        out_addresses, outs, out_dtypes, out_groups = targets
        dtype = adapter.promoted(request, dtypes, wanted, out_dtypes)
        if dtype is None:
            return None
        if scaling and not is_scalable(adapter.numpy_dtype(dtype), wanted is not None):
            return None

        # Bind their sizes to a template.
        generic, sizes = without_sizes(request) if request.has_sizes else (request, NO_TABLE)
        keywords = out_dtypes, is_users_out, casting, order, scaling is not None
        call = prepared(adapter, generic, dtypes, dtype, settings.isa, keywords)
        bound = groups == 1 and engine.bind(call.whole.entry, layouts, outs, sizes)
        if not bound:
            may_skip = settings.engine == "auto" and not adapter.expects_repeats
            bound = call.bind(groups, layouts, out_groups, outs, sizes, may_skip)
        kind, code, nbytes, extras = bound
        route = kind.route
        if route == "views":
            is_unseen = kind is UNSEEN
            own = is_unseen and one_off(adapter, request, arrays, options, dtypes, dtype, scaling)
            if own or needs_kernels:
                return own or None
            return _move_views(adapter, request, arrays, options, owns_out, engine, is_unseen)
    except (TypeError, ValueError):
        try:
            if not isinstance(order, StoredAs):
                check_order(order)
            adapter.plan(request, arrays, options)
        except (TypeError, ValueError) as error:  # Only this can name the operand at fault.
            raise error from None
        raise

    # Check the values that the kernels trust.
    indices: int | None = 0
    bindings, effort = NO_TABLE, nbytes
    if kind.bits:
        (values,) = adapter.views(arrays) or ()
        check_fit(int(values.min()), int(values.max()), kind.bits, values.dtype)
    if type(request) is Take:
        request = request if out is None else _with_own_indices(adapter, request)
        if (indices := indices_at(adapter, engine, request, arrays[0])) is None:
            return None
        bindings = table_of([indices])
        effort += prod(request.dims) * tuning.PICK_COST

    # Find memory for the results.
    if kind.results is None:
        result = adapter.empty(extras, dtype, nbytes)
        results: Arrays = (result,)
        operands = addresses, adapter.address(result)
    elif out is None:
        shapes = [(extras[start:stop], own, extras[stop]) for own, start, stop in kind.results]
        results = _allocate(adapter, shapes, kind.axes, dtype)
        operands = addresses, *map(adapter.address, results)
    else:
        results, operands = out, (addresses, out_addresses)
    if scaling:
        written = adapter.read(engine, results) if out is None else targets
        factors = factor_words(engine, scaling, written, call.workings, out is not None)
        if not factors:
            return None
        words, _tables = factors  # The words point into the tables, which must outlive the run.
        bindings = table_of([indices or 0, *words])
    if rehearses:
        return None if route == "halves" else (addresses, layouts, out_addresses, outs)
    if is_users_out:
        meets = engine.overlap(addresses, layouts, out_addresses, outs)
        if not claim(adapter, arrays, results, views, meets):
            return _through_new(adapter, request, arrays, options._replace(dtype=dtype), scaling)

    # Run.
    if route == "moves":
        call.bind_listed(code)
    elif route == "halves":
        head, tail = kind.halves
        inner = views_for(adapter.host).inner
        between = inner(head, adapter.views(arrays), None)
        inner(tail, between, views or adapter.views(results))
        return results
    elif route == "maps" and type(arrays[0]) is np.ndarray and any_mapped(arrays + (views or ())):
        plan = request.plan(operands_of(memory_of(arrays)))
        copy = views_for(adapter.host).copy_block
        copy_mapped(copy, plan, arrays[0], (views or results)[0], scaling)
        return results
    engine.run(code, effort, operands, adapter.host, call.moves_objects, bindings)
    return results


def _with_own_indices(adapter: PlainAdapter, request: Take) -> Take:
    """Copy the indices, since writing `out` might overwrite them."""
    (indices,) = adapter.apply(Copy(), (request.indices,), DEFAULTS)
    return Take(request.axis, request.dims, indices)


def _move_views(
    adapter: PlainAdapter,
    request: Request,
    arrays: Arrays,
    options: Options,
    owns_out: bool,
    engine: Any,
    is_unseen: bool = False,
) -> Arrays | None:
    """`move` without a template: plan this one call, on NumPy's views of the arrays."""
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
    views = out if owns_out or out is None else writable_views(out)
    dtype = adapter.promoted(
        request, _distinct_dtypes(arrays), dtype, _distinct_dtypes(views or ())
    )
    if dtype is None:
        return None
    keeps_gaps = out is not None and not owns_out
    call = ViewCall(
        on_views, sources, views, adapter.numpy_dtype(dtype), keeps_gaps, casting, order
    )
    if out is None:
        out = _allocate(adapter, call.plan.outputs, call.axes, dtype)
        views = adapter.views(out)
    elif not owns_out:
        meets = any([np.may_share_memory(view, x) for view in views or () for x in sources])
        if not claim(adapter, arrays, out, views, meets):
            return _through_new(adapter, request, arrays, options._replace(dtype=dtype))
    settings = current_settings() if engine else Settings(engine="array_api")
    call.write(views or (), views_for(adapter.host), settings, is_unseen)
    return out


def _distinct_dtypes(arrays: Arrays) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(map(_dtype_of, arrays)))


def _flat_items(x: Any, indices: Any) -> Any:
    """`x.take(indices)`, without the copy that flattening a view would make."""
    if indices.size:
        check_index_range(int(indices.min()), int(indices.max()), x.size)
    places = np.unravel_index(indices.reshape(-1) % x.size, x.shape)
    return x[places].reshape(indices.shape)


def _allocate(adapter: PlainAdapter, groups: Any, axes: Dims | None, promoted: Any) -> Arrays:
    results: list[Array] = []
    for dims, dtype, repeat in groups:
        # An equal dtype from an earlier call could differ in metadata or units, or be renamed.
        is_promoted = dtype is None or dtype == adapter.numpy_dtype(promoted)
        own = promoted if is_promoted else adapter.own_dtype(dtype)
        nbytes = prod(dims) * own.itemsize
        order = axes and fitting(axes, dims)
        for _ in range(repeat):
            results.append(adapter.empty(dims, own, nbytes, order))
    return tuple(results)


def _through_new(
    adapter: PlainAdapter,
    request: Request,
    arrays: Arrays,
    options: Options,
    scaling: Scaling | None = None,
) -> Arrays | None:
    """Fill `out` by way of new arrays, since it may overlap an input."""
    results = move(adapter, request, arrays, options._replace(out=None), scaling)
    if results is None:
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
        results: Arrays | None = move(self, request, arrays, options, scaling)
        if results is None:
            return super().apply_scaled(request, arrays, options, scaling)
        return results

    def rehearse(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling | None
    ) -> Any:
        return move(self, request, arrays, options, scaling, rehearses=True)

    def finish_scaled(self, values: Arrays, options: Options) -> Arrays:
        # NumPy's own results are not aligned, and those of rank 0 are not even arrays.
        values = tuple(map(np.asarray, values))
        unchanged = Plan(regrouped(map(self.group_of, values)), ())
        return self.apply(Planned(unchanged), values, options)

    def executor(self, arrays: Arrays) -> Namespace:
        return Namespace()

    def writable_view(self, out: Array) -> Any:
        return out

    def copy_block(self, values: Any, place: Any, scaling: Scaling | None) -> None:
        """The `Copier` for a loop over blocks."""
        if scaling:
            self.apply_scaled(Copy(), (values,), Options((place,), place.dtype, "unsafe"), scaling)
        else:
            self.inner(Copy(), (values,), (place,))

    def inner(self, request: Request, arrays: Any, out: Arrays | None) -> Any:
        """Part of another call, which has already checked the casts and `out`."""
        options = Options(out, out and out[0].dtype, "unsafe")
        return move(self, request, arrays, options, owns_out=True)

    def group_of(self, array: Array) -> Group:
        return Group(array.shape, array.dtype)


views_for = cache(Views)
