"""Writing results to `out=`."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.graph import increment_version

from restride.adapters import ndarray
from restride.adapters.base import Arrays, Options, check_out
from restride.adapters.overlap import check_apart, may_overlap, overlaps_itself
from restride.engines.runs import layout_of
from restride.plans.operands import Group
from restride.plans.plan import Request
from restride.plans.transposes import Copy
from restride_torch.direct import Addresses, Runs, job_for, span_of, survey, survey_if_direct
from restride_torch.gradients import needs_gradients
from restride_torch.host import HOST
from restride_torch.planning import Tensors, group_of
from restride_torch.private import AVAILABLE, TRACER_TYPES, is_transforming
from restride_torch.views import as_array


def check_writable(out: Arrays, sources: Tensors) -> None:
    targets = _tensors_among(out)
    if needs_gradients((*sources, *targets)):
        raise ValueError(
            "out= would lose gradients, since a tensor requires them; "
            "drop out=, or call this under torch.no_grad()"
        )
    if not torch.is_inference_mode_enabled() and any(x.is_inference() for x in targets):
        raise ValueError("out is an inference tensor, so write to it under torch.inference_mode()")


def writable_view(out: Tensor) -> NDArray[Any]:
    check_writable((out,), ())
    return _plain_view(out, "out")


def views_of(out: Arrays) -> Arrays:
    return ndarray.writable_views(tuple([as_array(x) if _is_tensor(x) else x for x in out]))


def fill_directly(request: Request, sources: Tensors, options: Options, out: Arrays) -> bool:
    """Move the sources straight into `out`, unless that could go wrong. Says whether it did."""
    targets = _tensors_among(out)
    if not out or not (surveyed := survey_if_direct(sources)) or (targets and not survey(targets)):
        return False
    runs, addresses = surveyed
    views = views_of(out)
    job = job_for(request, runs, options, ndarray.describe(views))
    check_apart(views)
    if job is None or _reaches_any(runs, addresses, views):
        return False
    if not all(_is_tensor(x) and not _may_be_mapped(x) for x in out):
        mapped = tuple([as_array(x) for x in sources if _may_be_mapped(x)])
        widest = max([x.itemsize for x in mapped], default=0)
        if widest and any(may_overlap(view, mapped, widest, maybe_mapped=True) for view in views):
            return False
    increment_version(targets)
    job.moves.run(addresses, views, HOST)
    return True


def copy_into(out: Arrays, results: Tensors) -> None:
    targets = [x if _is_tensor(x) else ndarray.writable_views((x,))[0] for x in out]
    groups = (group_of(x) if _is_tensor(x) else Group(x.shape, x.dtype) for x in targets)
    check_out(tuple(map(group_of, results)), tuple(groups))
    _check_apart(targets)
    for target, result in zip(targets, results, strict=True):
        if _is_tensor(target):
            target.copy_(result)
        else:
            ndarray.apply(Copy(), (_plain_view(result, "the result"),), Options((target,)))


def _check_apart(targets: Sequence[Any]) -> None:
    """From addresses and strides alone, so it serves every device."""
    by_device = defaultdict(list)
    for x in targets:
        if not _is_tensor(x):
            by_device["cpu"].append(x)
        elif type(x) not in TRACER_TYPES:
            with suppress(RuntimeError):  # A wrapped tensor has no address.
                if x.data_ptr():
                    by_device[str(x.device)].append(as_array(x))
    for views in by_device.values():
        if any(overlaps_itself(layout_of(view)) for view in views):
            raise ValueError("out overlaps itself, so its items cannot differ; drop out=")
        check_apart(views)


def _is_tensor(x: Any) -> bool:
    return isinstance(x, Tensor)


def _tensors_among(arrays: Arrays) -> Tensors:
    return tuple(filter(_is_tensor, arrays))


def _plain_view(x: Tensor, name: str) -> NDArray[Any]:
    group_of(x)
    if (AVAILABLE and is_transforming()) or not survey((x,)):
        raise TypeError(
            f"{name} is not plain CPU memory, or is being transformed, so it cannot be shared "
            "with another library; use tensors for both the input and out"
        )
    return as_array(x)


def _reaches_any(runs: Runs, addresses: Addresses, views: Arrays) -> bool:
    """Whether the extent of a source meets that of a view."""
    bounds = list(map(byte_bounds, views))
    first = 0
    for dims, dtype, strides, repeat in runs:
        span = span_of(dims, dtype, strides)
        starts = addresses[first : first + repeat]
        if any(low - span < start < high for low, high in bounds for start in starts):
            return True
        first += repeat
    return False


def _may_be_mapped(x: Tensor) -> bool:
    storage = x.untyped_storage()
    return not storage.resizable() or storage.is_shared()
