"""A `collate_fn` for DataLoaders, which stacks, casts, scales and pads each field in one pass."""

import copy
from collections import UserDict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate, get_worker_info

import restride as rs
from restride.extension import (
    Adapter,
    Dims,
    DType,
    NumPyAdapter,
    Options,
    StoredAs,
    current_settings,
    engine_for,
    owner_of,
    scaling_of,
    stack_request,
    trees,
    tuning,
    view_of,
)
from restride_torch import dtypes, private
from restride_torch.adapter import ADAPTER, TorchAdapter
from restride_torch.formats import major_to_minor
from restride_torch.gradients import needs_gradients

_NUMBERS = int, float, np.number, np.bool_


@dataclass(frozen=True, kw_only=True, eq=False)
class Collate:
    """Gives what `default_collate` does, with each array moved as by `restride.stack`.

    Each option is one value for all fields, or a tuple or dict that follows the sample's, in which
    None or a missing key means the default. Where `pad` applies, a list of numbers is an array.
    `memory_format` applies to the batches that have its rank.
    """

    dtype: Any = None
    scale: Any = None
    offset: Any = None
    pad: Any = None
    pad_to: Any = None
    pad_side: Any = None
    memory_format: Any = None

    def __post_init__(self) -> None:
        if self.pad is None and not (self.pad_to is self.pad_side is None):
            raise TypeError("pad_to= and pad_side= need a value to fill with; pass pad=0")
        prepare_workers()

    def __call__(self, batch: Sequence[Any]) -> Any:
        options = {name: value for name, value in vars(self).items() if value is not None}
        if not (private.AVAILABLE or options):
            return default_collate(list(batch))
        return _collated(tuple(batch), options)


DEFAULT = object.__new__(Collate)  # Its fields are the class's, and it has compiled nothing.


def _collated(samples: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if not samples:
        raise ValueError("need at least one sample to collate")
    pads = "pad" in options

    def is_leaf(node: Any) -> bool:
        # A sample that is itself a list of lists has them as its fields.
        is_array = pads and _is_numbers(node) and (node is not samples[0] or np.ndim(node[:1]) < 2)
        return is_array or _is_custom_dict(node) or private.has_collator(node)

    try:
        found, structure = trees.columns(samples, is_leaf)
    except ValueError:
        if options:
            raise
        return default_collate(list(samples))  # It takes only the keys of the first.
    results = trees.map_leaves(_field, structure, found, trees.for_each_leaf(structure, **options))
    has_text = any([isinstance(column[0], str | bytes) for column in found])
    paths = structure.accessors() if has_text else ()
    for number, (path, column) in enumerate(zip(paths, found, strict=False)):
        # torch leaves text as it finds it, which in a sequence is a tuple.
        if isinstance(column[0], str | bytes) and path:
            results[number] = column if issubclass(path[-1].type, Sequence) else list(column)
    return structure.traverse(results, lambda node: list(node) if type(node) is tuple else node)


def _is_numbers(node: Any, classes: tuple[type, ...] = (list,)) -> bool:
    """A list of numbers, or of lists or tuples of them. Only its ends are looked at."""
    if type(node) not in classes:
        return False
    ends = node[:1] + node[-1:]
    if all([isinstance(x, _NUMBERS) for x in ends]):
        return True
    return all([_is_numbers(x, (list, tuple)) for x in ends])


def _is_custom_dict(node: Any) -> bool:
    return isinstance(node, dict | UserDict) and type(node) is not dict


def _field(column: tuple[Any, ...], options: dict[str, Any]) -> Any:
    first = column[0]
    if _is_custom_dict(first) and not private.has_collator(first):
        batch = copy.copy(first)  # As in `default_collate`, it keeps its attributes.
        for key, value in _collated(tuple(map(dict, column)), options).items():
            batch[key] = value
        return batch
    pads_lists = "pad" in options and type(first) is list
    if pads_lists:
        column = _with_one_rank(column)
        is_numeric = all([_is_numbers(x) for x in column if type(x) is list])
    elif isinstance(first, Tensor | np.ndarray | np.generic):
        is_numeric = isinstance(first, Tensor) or dtypes.has_torch_dtype(first.dtype)
    else:
        is_numeric = isinstance(first, _NUMBERS) or hasattr(first, "__array_interface__")
    if is_numeric and options:
        try:
            return _stacked(column, **options)
        except TypeError as error:
            advice = "pass casting='unsafe' to allow it", "pass scale=1 too, to round and saturate"
            raise TypeError(str(error).replace(*advice)) from None
    is_array = is_numeric and isinstance(first, np.ndarray | Tensor)
    if is_array and not private.has_own_collator(first) and _suits_kernels(column):
        with suppress(TypeError, ValueError):  # torch has the last word, and words the error.
            return _stacked(column)
    if pads_lists and not is_numeric:
        return list(column)
    return default_collate(list(column))


def _with_one_rank(lists: tuple[Any, ...]) -> tuple[Any, ...]:
    """An empty list does not say what it would have held, such as boxes of four numbers."""
    if all(map(len, lists)):
        return lists
    model = next((x[:1] for x in lists if len(x)), None)
    if not model or not _is_numbers(model):
        return lists
    return tuple([x if len(x) else np.asarray(model)[:0] for x in lists])


def _suits_kernels(column: tuple[Any, ...]) -> bool:
    first = column[0]
    if isinstance(first, np.ndarray):
        return True
    is_direct = not (private.is_transforming() or private.is_watched())
    return (
        is_direct
        and first.numel() > tuning.TORCH_TINY_AMONG_MANY
        and set(map(type, column)) == {Tensor}
    )


def _stacked(
    column: tuple[Any, ...],
    dtype: Any = None,
    scale: Any = None,
    offset: Any = None,
    pad: Any = None,
    pad_to: Any = None,
    pad_side: Any = "right",
    memory_format: Any = torch.contiguous_format,
) -> Tensor:
    first = column[0]
    axes = major_to_minor(memory_format)
    rank = np.ndim(first)
    order: Any = StoredAs(axes) if len(axes) == rank + 1 else "C"
    # A label has no axis to pad, though one `pad_to` may be given for all fields.
    request = stack_request(0, pad, pad_to if rank else None, pad_side)
    adapter: Adapter = _INTO_TENSORS
    if isinstance(first, Tensor):
        is_plain = not needs_gradients(_tensors(column)) and first.is_cpu
        adapter = _for_batches() if is_plain else ADAPTER
    else:
        dtype = _promoted(column) if dtype is scale is offset is None else dtype
        scale, offset = (x.tolist() if isinstance(x, Tensor) else x for x in (scale, offset))
    scaling, casting = scaling_of(scale, offset, "same_kind")
    call = request, column, Options(None, dtype, casting, order)
    (batch,) = adapter.apply_scaled(*call, scaling) if scaling else adapter.apply(*call)
    return batch if isinstance(batch, Tensor) else owner_of(batch)


def _tensors(column: tuple[Any, ...]) -> tuple[Tensor, ...]:
    if odd := [x for x in column if not isinstance(x, Tensor)]:
        raise TypeError(f"item 0 is a tensor, but another is a {type(odd[0]).__name__}; use one")
    return column


def _promoted(column: tuple[Any, ...]) -> torch.dtype | None:
    """As torch would promote the arrays, had it read them. It has only one byte order."""
    if not any([isinstance(x, np.ndarray) for x in column]):
        return None
    distinct = {np.asarray(x).dtype for x in column if type(x) is not list or x}
    own = [dtypes.torch_dtype(dtype.newbyteorder("=")) for dtype in distinct]
    return dtypes.result_dtype(own, None)


class _Sharing(TorchAdapter):
    """Its results are in shared memory, so that a worker hands them over without a copy."""

    expects_repeats = True

    def empty(
        self, dims: Dims, dtype: torch.dtype, nbytes: int, axes: Dims | None = None
    ) -> Tensor:
        return private.shared_empty(dims, dtype, axes)


class _IntoTensors(NumPyAdapter):
    """Its results are views of new tensors."""

    expects_repeats = True

    def empty(self, dims: Dims, dtype: DType, nbytes: int, axes: Dims | None = None) -> Any:
        x = _for_batches().empty(dims, dtypes.torch_dtype(dtype), nbytes, axes)
        return view_of(x.data_ptr(), 0, dims, [n * dtype.itemsize for n in x.stride()], dtype, x)

    def address(self, result: Any) -> int:
        """As a number, so that fresh pages are faulted in together."""
        return owner_of(result).data_ptr()  # type: ignore[no-any-return]


_SHARING = _Sharing()
_INTO_TENSORS = _IntoTensors(ADAPTER.host)


def _for_batches() -> TorchAdapter:
    return _SHARING if private.AVAILABLE and get_worker_info() else ADAPTER


@cache
def prepare_workers() -> None:
    """Compile here what every forked worker would otherwise compile, in every epoch."""
    if not private.AVAILABLE or (engine := engine_for(current_settings())) is None:
        return
    engine.learn_from_children()
    images = [
        np.zeros((64, 64 + extra, 3), np.uint8)[:, :64].transpose(2, 0, 1) for extra in (0, 1)
    ]
    with rs.config(threads=1, engine="native"):
        _collated(tuple([(x, torch.from_numpy(x)) for x in images]), {})
