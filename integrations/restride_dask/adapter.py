"""Requests on dask arrays. Dask rearranges the grid of chunks, and each chunk is copied once."""

import dask.array as da
from array_api_compat import array_namespace
from dask.array.core import common_blockdim

from restride.adapters import array_like
from restride.adapters.base import Adapter, Array, Arrays, Options
from restride.adapters.orders import refuse_order
from restride.engines.portable.namespace import run_steps
from restride.plans.casting import check_casts, common_dtype
from restride.plans.joins import Concat, Stack
from restride.plans.operands import DType, Group
from restride.plans.plan import Planned, Request
from restride.plans.steps import Cast
from restride.plans.transposes import AxisOrder
from restride_dask.rechunking import Chunks, check_sizes_known, dense_chunks, with_chunks


class DaskAdapter(Adapter):
    name = "dask"

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        if options.out is not None:
            raise TypeError("dask arrays are lazy, so nothing would fill out; use da.store instead")
        refuse_order(options.order, self.name)
        arrays = tuple(map(_as_dask, arrays))
        operands = tuple(map(self.group_of, arrays))
        dtype = None
        if options.dtype is not None or request.promotes:
            dtype = common_dtype(operands, options.dtype)
        check_casts(operands, dtype, options.casting)

        if isinstance(request, AxisOrder):
            (x,) = arrays
            view = x.transpose(request.permutation(x.ndim))
            return (dense_chunks(view, x.dtype if dtype is None else dtype),)

        for x in arrays:
            check_sizes_known(x)
        plan = request.plan(operands, dtype)
        dtype = plan.outputs[0].dtype
        match request:
            case Concat(axis=int(axis)):
                return (da.concatenate(_aligned(arrays, dtype, axis % arrays[0].ndim), axis),)
            case Stack(axis=axis, pad=None):
                return (da.stack(_aligned(arrays, dtype), axis),)
        if plan.has(Cast) and not isinstance(request, Planned):
            # dask's own cast would leave stale bytes in a record's gaps.
            arrays, plan = tuple(dense_chunks(x, dtype) for x in arrays), plan.cut(1)[1]
        views = run_steps(plan, arrays, array_namespace(arrays[0]))
        return tuple(dense_chunks(view, view.dtype) for view in views)

    def group_of(self, array: Array) -> Group:
        return Group(array.shape, array.dtype)

    def takes(self, other: Adapter) -> bool:
        return other in (self, array_like.ADAPTER)

    def explain(self, request: Request, arrays: Arrays, options: Options) -> list[str]:
        return ["dask: lazy; each chunk is copied by the native engine, on one thread"]


def _as_dask(x: Array) -> Array:
    return x if isinstance(x, da.Array) else da.from_array(array_like.plain_array(x), chunks=-1)


def _aligned(arrays: Arrays, dtype: DType, joined_axis: int | None = None) -> list[Array]:
    """Dense copies whose chunks line up, so that dask can join them without moving data."""
    common = {
        axis: common_blockdim({x.chunks[axis] for x in arrays})
        for axis in range(arrays[0].ndim)
        if axis != joined_axis
    }

    def chunks(x: Array) -> Chunks:
        return tuple(common.get(axis, own) for axis, own in enumerate(x.chunks))

    return [with_chunks(x, chunks(x), dtype) for x in arrays]


ADAPTER = DaskAdapter()
