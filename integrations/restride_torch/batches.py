"""What users call beside `rs.*`: a `collate_fn` for DataLoaders, and torch's memory formats."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import default_collate, get_worker_info

import restride as rs
from restride.extension import DEFAULTS, Dims, Stack, move, tuning
from restride_torch import private
from restride_torch.adapter import ADAPTER, TorchAdapter
from restride_torch.gradients import needs_gradients

_STACK = Stack(0)
_MAJOR_TO_MINOR = {torch.channels_last: (0, 2, 3, 1), torch.channels_last_3d: (0, 2, 3, 4, 1)}


class _Sharing(TorchAdapter):
    def empty(
        self, dims: Dims, dtype: torch.dtype, nbytes: int, axes: Dims | None = None
    ) -> Tensor:
        return private.shared_empty(dims, dtype)


_SHARING = _Sharing()


def collate(batch: Sequence[Any]) -> Any:
    """What `default_collate` gives. In a worker, tensors are stacked straight into shared memory.

    Types that were added to torch's `default_collate_fn_map` are collated as it says.
    """
    if not private.AVAILABLE:
        return default_collate(list(batch))
    collators = {**private.default_collators, Tensor: _collate_tensors}
    return private.collate_with(batch, collate_fn_map=collators)


def _collate_tensors(batch: Sequence[Tensor], **keywords: Any) -> Any:
    """torch has the last word on all but plain samples of one shape and dtype."""
    samples = tuple(batch)
    is_direct = not (private.is_transforming() or private.is_watched())
    suits = is_direct and samples[0].numel() > tuning.TORCH_TINY_AMONG_MANY
    if (
        suits
        and {getattr(x, "dtype", None) for x in samples} == {samples[0].dtype}
        and not needs_gradients(samples)
    ):
        with suppress(ValueError):
            if stacked := move(
                _SHARING if get_worker_info() else ADAPTER, _STACK, samples, DEFAULTS
            ):
                return stacked[0]
    return private.default_collators[Tensor](batch, **keywords)


def contiguous(x: Tensor, memory_format: torch.memory_format = torch.contiguous_format) -> Tensor:
    """`x.contiguous(memory_format=...)`: `x` itself if it lies that way, or else a copy."""
    if memory_format == torch.contiguous_format:
        return x if x.is_contiguous() else rs.copy(x)
    if memory_format not in _MAJOR_TO_MINOR:
        raise ValueError(
            "memory_format must be torch.contiguous_format, channels_last or channels_last_3d, "
            f"got {memory_format}"
        )
    axes = _MAJOR_TO_MINOR[memory_format]
    if x.ndim != len(axes):
        raise ValueError(f"{memory_format} is for rank {len(axes)}, got shape {tuple(x.shape)}")
    if x.permute(axes).is_contiguous():
        return x
    moved: Tensor = rs.transpose(x, axes)
    return moved.movedim(-1, 1)
