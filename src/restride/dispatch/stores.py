"""Calls in which an operand or `out` is a store of h5py or zarr."""

from itertools import combinations

import numpy as np

from restride.dispatch.adapter import Adapter, Array, Arrays, Options, check_out
from restride.dispatch.numpy_arrays import ADAPTER as NUMPY
from restride.dispatch.numpy_arrays import plain_array
from restride.dispatch.on_views import zero_gaps
from restride.dispatch.outs import writable_views
from restride.dispatch.registry import adapter_for
from restride.memory.allocation import empty
from restride.memory.overlap import check_distinct_items
from restride.moves.moves import dense_strides, layout_of
from restride.native import tuning
from restride.plans.gathers import Take
from restride.plans.operands import Group, operand_count
from restride.plans.orders import result_axes
from restride.plans.plan import Plan, Request
from restride.plans.scaling import Scaling
from restride.plans.transposes import Copy
from restride.settings import current_settings
from restride.stores.hdf5 import Hdf5Store
from restride.stores.loop import BlockedCopy
from restride.stores.regrouping import regrouping_of
from restride.stores.store import InMemory, Store
from restride.stores.zarr import ZarrStore


class StoreAdapter(Adapter):
    """Without `out`, the result is NumPy's."""

    name = "h5py or zarr"
    is_store = True

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        return self.apply_scaled(request, arrays, options, None)

    def apply_scaled(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling | None
    ) -> Arrays:
        if len(arrays) > tuning.MOST_GROUPS and _fit_in_memory(arrays, options.out):
            # The loop takes longer over each small operand than joining them all does.
            joined = _in_memory(request, arrays, options._replace(out=None), scaling)
            return self.apply(Copy(), joined, Options(options.out))
        sources = [_store_of(x) for x in arrays]
        plan = self.plan(request, arrays, options)
        if scaling:
            NUMPY.check_scaling(plan, options, scaling)
        is_one_empty = operand_count(plan.outputs) == 1 and not all(plan.outputs[0].dims)
        mapping = regrouping_of(plan)
        outs = options.out or ()
        if mapping is None and not is_one_empty:
            if isinstance(request, Take) or any(map(_is_store, outs)):
                raise TypeError(
                    "stores go in blocks only through the transposes, copy, rearrange, and concat "
                    "or stack on an axis without padding; read one into memory first, as x[...]"
                )
            loaded = tuple(
                [self.apply(Copy(), (x,), Options())[0] if _is_store(x) else x for x in arrays]
            )
            return _in_memory(request, loaded, options, scaling)

        destination = _destination(plan, sources, options)
        blocked = mapping and BlockedCopy(mapping, sources, destination)
        for out in outs:
            adapter_for(type(out)).will_write(out)
        if blocked:
            blocked.run(NUMPY.copy_block, scaling)
        if outs:
            return outs
        assert isinstance(destination, InMemory)
        return (destination.array,)

    def group_of(self, array: Array) -> Group:
        store = _store_of(array)
        return Group(store.dims, store.dtype)

    def checked_memory(self, out: Array) -> None:
        _store_of(out).check_writable()

    def takes(self, other: Adapter) -> bool:
        return other in (self, NUMPY)

    def explain(self, request: Request, arrays: Arrays, options: Options) -> list[str]:
        plan = self.plan(request, arrays, options)
        sources = [_store_of(x) for x in arrays]
        if (mapping := regrouping_of(plan)) is None:
            return ["the input is read into memory first"]
        ((dims, dtype, _),) = plan.outputs
        nowhere = InMemory(np.broadcast_to(np.empty((), dtype), dims))
        destination = _destination(plan, sources, options) if options.out else nowhere
        return BlockedCopy(mapping, sources, destination).explain()


def _in_memory(
    request: Request, arrays: Arrays, options: Options, scaling: Scaling | None
) -> Arrays:
    if scaling:
        return NUMPY.apply_scaled(request, arrays, options, scaling)
    return NUMPY.apply(request, arrays, options)


def _is_store(x: Array) -> bool:
    return adapter_for(type(x)).is_store


def _fit_in_memory(arrays: Arrays, out: Arrays | None) -> bool:
    """Whether the result would take at most half the budget."""
    if not out or not all([type(x) is np.ndarray for x in arrays]):
        return False
    return 2 * sum([ADAPTER.group_of(x).nbytes for x in out]) <= current_settings().memory


def check_stores_apart(outs: Arrays) -> None:
    homes = [_store_of(out).homes() for out in outs if _is_store(out)]
    for first, second in combinations(homes, 2):
        if any(home.meets(other) for home in first for other in second):
            raise ValueError("the arrays of out overlap each other; give each its own storage")


def _store_of(x: Array) -> Store:
    if _is_store(x):
        return ZarrStore(x) if hasattr(x, "store_path") else Hdf5Store(x)
    adapter = adapter_for(type(x))
    return InMemory(plain_array(x) if adapter is NUMPY else adapter.readable_view(x))


def _destination(plan: Plan, sources: list[Store], options: Options) -> Store:
    if options.out is None:
        (result,) = plan.outputs
        first = sources[0]
        strides = dense_strides(first.dims, first.order, first.dtype.itemsize)
        axes = result_axes(plan, strides, options.order)
        array = empty(result.dims, result.dtype, result.nbytes, axes)
        zero_gaps(array)
        return InMemory(array)
    stores = [_store_of(x if _is_store(x) else writable_views((x,))[0]) for x in options.out]
    check_out(plan.outputs, tuple([Group(store.dims, store.dtype) for store in stores]))
    (out,) = stores
    out.check_writable()
    meets = any(home.meets(other) for home in out.homes() for x in sources for other in x.homes())
    if isinstance(out, InMemory):
        check_distinct_items(layout_of(out.array))
        meets |= any(
            isinstance(x, InMemory) and np.may_share_memory(x.array, out.array) for x in sources
        )
    if meets:
        raise ValueError(
            "out is stored where an input is; write to another array, and then rename it"
        )
    return out


ADAPTER = StoreAdapter()
