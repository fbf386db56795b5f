"""Requests on dask arrays. Dask rearranges the grid of chunks, and each chunk is copied once."""

from typing import Any

import dask.array as da
from array_api_compat import array_namespace
from dask.array.core import common_blockdim

from restride.extension import (
    NUMPY,
    Adapter,
    Array,
    Arrays,
    AxisOrder,
    Concat,
    DType,
    Group,
    Namespace,
    Options,
    Planned,
    Request,
    Scaling,
    Stack,
    check_index_range,
    int64_indices,
    plain_array,
    refuse_indices,
    refuse_order,
    steps,
)
from restride_dask.rechunking import Chunks, check_sizes_known, dense_chunks, with_chunks


class DaskAdapter(Adapter):
    name = "dask"

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        if options.out is not None:
            raise TypeError("dask arrays are lazy, so nothing would fill out; use da.store instead")
        refuse_order(options.order, self.name)
        arrays = tuple(map(_as_dask, arrays))
        for x in () if isinstance(request, AxisOrder) else arrays:
            check_sizes_known(x)
        plan = self.plan(request, arrays, options)
        dtype = plan.outputs[0].dtype
        match request:
            case AxisOrder():
                return (
                    dense_chunks(arrays[0].transpose(request.permutation(arrays[0].ndim)), dtype),
                )
            case Concat(axis=int(axis)):
                return (da.concatenate(_aligned(arrays, dtype, axis % arrays[0].ndim), axis),)
            case Stack(axis=axis, pad=None):
                return (da.stack(_aligned(arrays, dtype), axis),)
        if (
            plan.steps
            and isinstance(plan.steps[0], steps.Cast)
            and not isinstance(request, Planned)
        ):
            # dask's own cast would leave stale bytes in a record's gaps.
            arrays, plan = tuple(dense_chunks(x, dtype) for x in arrays), plan.cut(1)[1]
        views = self.executor(arrays).run(plan, arrays)
        return tuple(dense_chunks(view, view.dtype) for view in views)

    def apply_scaled(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling
    ) -> Arrays:
        return super().apply_scaled(request, tuple(map(_as_dask, arrays)), options, scaling)

    def executor(self, arrays: Arrays) -> Namespace:
        return _Operations(array_namespace(arrays[0]))

    def as_indices(self, indices: Any) -> Array:
        if not isinstance(indices, da.Array):
            return int64_indices(indices).copy()  # They are read only when the result is computed.
        check_sizes_known(indices)
        if indices.dtype.kind not in "iu":
            refuse_indices(indices.dtype)
        return indices

    def group_of(self, array: Array) -> Group:
        return Group(array.shape, array.dtype)

    def readable_view(self, x: Array) -> Any:
        raise TypeError("dask arrays are lazy, so nothing would fill out; use da.store instead")

    def takes(self, other: Adapter) -> bool:
        return other in (self, NUMPY)

    def explain(self, request: Request, arrays: Arrays, options: Options) -> list[str]:
        return ["dask: lazy; each chunk is copied by the native engine, on one thread"]


class _Operations(Namespace):
    def gather(self, parts: list[Array], old: Group, axis: int, count: int, indices: Any) -> Any:
        flat, length = indices.reshape(count), old.dims[axis]
        if isinstance(flat, da.Array):
            # dask itself would skip an index that is out of range.
            return [da.take(parts[0], flat.map_blocks(_checked, length, dtype="i8"), axis)]
        return [da.take(parts[0], _checked(flat, length), axis)]


def _checked(indices: Array, length: int) -> Array:
    if indices.size:
        check_index_range(int(indices.min()), int(indices.max()), length)
    return indices.astype("i8", copy=False)


def _as_dask(x: Array) -> Array:
    return x if isinstance(x, da.Array) else da.from_array(plain_array(x), chunks=-1)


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
