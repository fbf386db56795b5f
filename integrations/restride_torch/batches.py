"""A `collate_fn` for torch's DataLoader."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.utils.data import default_collate, get_worker_info

from restride.adapters.base import DEFAULTS
from restride.plans.joins import Stack
from restride_torch import private
from restride_torch.adapter import TINY_AMONG_MANY
from restride_torch.direct import job_for, survey_if_direct
from restride_torch.gradients import needs_gradients
from restride_torch.host import HOST

_STACK = Stack(0)


def collate(batch: Sequence[Any]) -> Any:
    """What `default_collate` gives. In a worker, tensors are stacked straight into shared memory.

    Types that were added to torch's `default_collate_fn_map` are collated as it says.
    """
    if not private.AVAILABLE:
        return default_collate(list(batch))
    collators = {**private.default_collators, Tensor: _collate_tensors}
    return private.collate_with(batch, collate_fn_map=collators)


def _collate_tensors(batch: Sequence[Tensor], **keywords: Any) -> Any:
    stacked = _stacked(tuple(batch)) if batch[0].numel() > TINY_AMONG_MANY else None
    return private.default_collators[Tensor](batch, **keywords) if stacked is None else stacked


def _stacked(samples: tuple[Tensor, ...]) -> Tensor | None:
    """None for all but plain samples of one shape and dtype, so that torch has the last word."""
    if not (surveyed := survey_if_direct(samples)):
        return None
    runs, addresses = surveyed
    if len({run[:2] for run in runs}) > 1 or needs_gradients(samples):
        return None
    if not (job := job_for(_STACK, runs, DEFAULTS)):
        return None
    if get_worker_info() is None:
        return job.new(addresses)[0]
    result = private.shared_empty((len(samples), *samples[0].shape), samples[0].dtype)
    job.moves.run(addresses, (result.data_ptr(),), HOST)
    return result
