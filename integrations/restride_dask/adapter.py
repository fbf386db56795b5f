"""Requests on dask arrays. Dask rearranges the grid of chunks, and each chunk is copied once."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from array_api_compat import array_namespace
from dask.array.core import common_blockdim

import restride as rs
from restride.extension import (
    NUMPY,
    Adapter,
    Array,
    Arrays,
    AxisOrder,
    Concat,
    Dims,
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
    one_by_one,
    plain_array,
    refuse_indices,
    refuse_order,
    steps,
)
from restride_dask.rechunking import Chunks, check_sizes_known, dense_chunks, with_chunks

_NO_OUT = "dask arrays are lazy, so nothing would fill out; use da.store instead"


class DaskAdapter(Adapter):
    name = "dask"

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        if options.out is not None:
            raise TypeError(_NO_OUT)
        refuse_order(options.order, self.name)
        arrays = tuple(map(_as_dask, arrays))
        if not isinstance(request, AxisOrder):
            for x in arrays:
                check_sizes_known(x)
            arrays = tuple(map(_without_empty_chunks, arrays))
        plan = self.plan(request, arrays, options)
        dtype = plan.outputs[0].dtype
        match request:
            case AxisOrder():
                x = arrays[0]
                return (dense_chunks(x.transpose(request.permutation(x.ndim)), dtype),)
            case Concat(axis=int(axis)):
                joined = da.concatenate(_aligned(arrays, dtype, axis % arrays[0].ndim), axis)
                return (_in_byte_order(joined, dtype),)
            case Stack(axis=axis, pad=None):
                return (_in_byte_order(da.stack(_aligned(arrays, dtype), axis), dtype),)
        casts_first = plan.steps and isinstance(plan.steps[0], steps.Cast)
        if casts_first and not isinstance(request, Planned):
            # dask's own cast would leave stale bytes in a record's gaps.
            arrays = tuple(dense_chunks(x, dtype) for x in arrays)
            _, plan = plan.cut(1)
        views = self.executor(arrays).run(plan, arrays)
        dtypes = [result.dtype for result in one_by_one(plan.outputs)]
        return tuple(map(dense_chunks, views, dtypes))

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
        return _without_empty_chunks(indices)

    def group_of(self, array: Array) -> Group:
        return Group(array.shape, array.dtype)

    def readable_view(self, x: Array) -> Any:
        raise TypeError(_NO_OUT)

    def takes(self, other: Adapter) -> bool:
        return other in (self, NUMPY)

    def explain(self, request: Request, arrays: Arrays, options: Options) -> list[str]:
        return ["dask: lazy; each chunk is copied by the native engine, on one thread"]


class _Operations(Namespace):
    """Chunks may be masked arrays, whose masks `broadcast_to` and `where` would drop."""

    def reshape(self, parts: list[Array], old: Group, dims: Dims) -> list[Array]:
        if all(dims):
            return super().reshape(parts, old, dims)
        return [da.empty(dims, dtype=x.dtype) for x in parts]

    def repeated(self, x: Array, axis: int, times: int) -> Array:
        return da.take(x, np.tile(np.arange(x.shape[axis]), times), axis)

    def scaled(self, x: Array, scaling: Scaling, working: DType, dtype: DType) -> Array:
        names = [name for name, factor in scaling._asdict().items() if factor is not None]
        factors = [_as_dask(getattr(scaling, name)) for name in names]
        scale_chunk = partial(_scaled_chunk, working, dtype, names)
        return _elementwise(scale_chunk, (x, *factors), dtype)

    def where(self, condition: Array, x: Array, y: Array) -> Array:
        return _elementwise(_where, (condition, x, y), y.dtype)

    def gather(self, parts: list[Array], old: Group, axis: int, count: int, indices: Any) -> Any:
        flat, length = indices.reshape(count), old.dims[axis]
        if isinstance(flat, da.Array):
            # dask itself would skip an index that is out of range.
            return [da.take(parts[0], flat.map_blocks(_checked, length, dtype="i8"), axis)]
        return [da.take(parts[0], _checked(flat, length), axis)]


def _without_empty_chunks(x: Array) -> Array:
    """With them, dask's own flips, reshapes, takes and broadcasts fail or give wrong results."""
    if not any([0 in sizes and len(sizes) > 1 for sizes in x.chunks]):
        return x
    if 0 in x.shape:
        return da.empty(x.shape, dtype=x.dtype)
    return x.rechunk(tuple([tuple(filter(None, sizes)) for sizes in x.chunks]))


def _elementwise(function: Any, arrays: Arrays, dtype: DType) -> Array:
    return da.core.elemwise(function, *map(_without_empty_chunks, arrays), dtype=dtype)


def _scaled_chunk(
    working: DType, dtype: DType, names: list[str], x: Array, *factors: Array
) -> Array:
    with rs.config(threads=1):
        if Namespace().working_dtype(x.dtype, dtype) != working:
            x = x.astype(working)
        return rs.copy(x, dtype=dtype, **dict(zip(names, factors, strict=True)))


def _where(condition: Array, x: Array, y: Array) -> Array:
    where: Any = np.ma.where if np.ma.isMaskedArray(x) else np.where
    return where(np.ma.getdata(condition), x, y).astype(y.dtype, copy=False)


def _in_byte_order(joined: Array, dtype: DType) -> Array:
    """dask's joins give the machine's own."""
    return joined if joined.dtype == dtype else dense_chunks(joined, dtype)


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
