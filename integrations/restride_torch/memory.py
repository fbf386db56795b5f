"""Tensors as plain memory: what `move` needs to read, allocate and cast them."""

from functools import cache
from operator import attrgetter, mul
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, get_num_threads
from torch.autograd.graph import increment_version
from torch.nn import Parameter

from restride.extension import (
    Arrays,
    Dims,
    Group,
    Host,
    Options,
    PlainAdapter,
    Plan,
    Relayout,
    Request,
    check_casts,
    current_settings,
    dense_strides,
    engine_for,
    import_late,
    thread_count,
    tuning,
    view_of,
)
from restride_torch import dtypes as types

Tensors = tuple[Tensor, ...]

PLAIN_TYPES = Tensor, Parameter
_requires_grad = attrgetter("requires_grad")


@cache
def generated() -> Any:
    return import_late("restride_torch.generated")


class TorchHost(Host):
    has_threads = True
    saturated = ("float8_e4m3fn",)

    def threads(self) -> tuple[int, int]:
        team = get_num_threads()
        count = thread_count(team)
        # torch's team has one size, so any other count is left to restride's own pool.
        shares = count == team > 1 and engine_for(current_settings())
        return count, generated().openmp_launcher() if shares else 0

    def cast(self, destination: NDArray[Any], source: NDArray[Any]) -> None:
        # torch takes neither negative nor misaligned strides, and the block is in the cache.
        bits = source.dtype if source.dtype.kind == "c" else f"u{source.itemsize}"
        tensor = torch.from_numpy(source.copy("K").view(bits)).view(types.torch_dtype(source.dtype))
        values = types.cast(tensor, destination.dtype)
        np.copyto(destination, as_array(values))


class TensorMemory(PlainAdapter):
    name = "torch"
    host = TorchHost()
    numpy_dtype = staticmethod(types.numpy_dtype)
    own_dtype = staticmethod(types.torch_dtype)
    address = staticmethod(Tensor.data_ptr)  # type: ignore[assignment]
    will_write = staticmethod(increment_version)  # type: ignore[assignment]

    def group_of(self, array: Tensor) -> Group:
        return group_of(array)

    def plan(self, request: Request, arrays: Arrays, options: Options) -> Plan:
        return plan_for(request, arrays, options)

    def read(self, engine: Any, arrays: Arrays) -> Any:
        return generated().read_tensors(arrays)

    def views(self, arrays: Arrays) -> Arrays | None:
        return tuple(map(as_array, arrays)) if all(map(is_plain, arrays)) else None

    def are_tiny(self, arrays: Arrays) -> bool:
        return sum(map(Tensor.numel, arrays)) <= tuning.TINY_ITEMS

    def suits_own_functions(self, arrays: Arrays) -> bool:
        return arrays[0].dtype not in types.NOT_FOR_TORCH and not any(map(_requires_grad, arrays))

    def as_result(self, x: Tensor, operand: Tensor) -> Tensor | None:
        if x.untyped_storage().data_ptr() == operand.untyped_storage().data_ptr():
            return None
        # `is_contiguous` ignores axes of size 1, whose strides can still suggest channels last.
        is_dense = x.stride() == dense_strides(x.shape, range(x.ndim), 1) if 1 in x.shape else True
        # It may be a view of a temporary, which autograd would not let users change in place.
        return x.detach() if is_dense and x.is_contiguous() else None

    def promoted(self, request: Request, dtypes: Any, dtype: Any, out: Any) -> Any:
        if dtype is None and (len(dtypes) == 1 or not request.promotes):
            return dtypes[0]
        dtype = types.result_dtype(dtypes, dtype)
        return None if types.casts_beyond_numpy(*dtypes, dtype) else dtype

    def empty(
        self, dims: Dims, dtype: torch.dtype, nbytes: int, axes: Dims | None = None
    ) -> Tensor:
        model = _model(dtype)
        if axes is None:
            result = model.new_empty(dims)
        else:
            result = model.new_empty_strided(dims, dense_strides(dims, axes, 1))
        if nbytes >= tuning.TORCH_HUGE_PAGES_FROM and engine_for(current_settings()):
            generated().advise(result.data_ptr(), nbytes)
        return result

    def may_be_mapped(self, x: Tensor) -> bool:
        storage = x.untyped_storage()
        return not storage.resizable() or storage.is_shared()


@cache
def _model(dtype: torch.dtype) -> Tensor:
    """Its `new_empty` beats `torch.empty`, which parses a dtype and a device on each call."""
    return torch.empty(0, dtype=dtype, device="cpu")


def is_plain(x: Tensor) -> bool:
    """Whether its bytes are its values. `read_tensors` asks the same, more quickly."""
    if type(x) not in PLAIN_TYPES or not x.is_cpu or x.is_neg() or x.is_conj() or x.is_quantized:
        return False
    try:
        address, dims, strides = x.data_ptr(), x.shape, x.stride()
    except RuntimeError:  # Sparse, nested and wrapped tensors lack an address or strides.
        return False
    if 0 in dims or not address:
        return 0 in dims  # A tensor of zeros that autograd never allocated has no address.
    last = x.storage_offset() + sum(map(mul, dims, strides)) - sum(strides)
    if (last + 1) * x.itemsize > x.untyped_storage().nbytes():
        raise ValueError(
            f"a tensor of shape {tuple(dims)} reaches beyond its storage; "
            "resize the storage back, or replace the tensor"
        )
    return True


def as_array(x: Tensor) -> NDArray[Any]:
    """The caller keeps `x` alive. `x.numpy()` would, but would leave it unable to resize."""
    strides = [stride * x.itemsize for stride in x.stride()]
    return view_of(x.data_ptr(), 0, x.shape, strides, types.numpy_dtype(x.dtype))


def group_of(x: Tensor) -> Group:
    if x.is_nested:
        raise TypeError("a nested tensor has no one shape; pass x.unbind(), or pad it first")
    if x.layout is not torch.strided:
        raise TypeError(f"a tensor in the layout {x.layout} has no strides; pass x.to_dense()")
    if x.dtype in types.QUANTISED:
        raise TypeError("a quantised tensor is more than its bytes; pass x.dequantize()")
    return Group(tuple(x.shape), types.numpy_dtype(x.dtype))


def plan_for(request: Request, tensors: Tensors, options: Options) -> Plan:
    # Each operand is a group of its own, since comparing symbolic sizes would tie them together.
    operands = tuple(map(group_of, tensors))
    if isinstance(request, Relayout):
        # Tiles and padding depend on the sizes, so a traced program is specialised to them.
        operands = (Group(tuple(map(int, operands[0].dims)), operands[0].dtype),)
    if options.dtype is None and not request.promotes:
        return request.plan(operands, None, options.casting)
    dtypes = [x.dtype for x in tensors]
    dtype = types.result_dtype(dtypes, options.dtype)
    judged = tuple(Group((), types.judged_dtype(source)) for source in dtypes)
    check_casts(judged, types.judged_dtype(dtype), options.casting)
    return request.plan(operands, types.numpy_dtype(dtype))
