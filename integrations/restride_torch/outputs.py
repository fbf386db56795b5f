"""Writing results to `out=`."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from restride.extension import (
    NUMPY,
    Arrays,
    Copy,
    Options,
    check_apart,
    check_distinct_items,
    check_out,
    layout_of,
    writable_views,
)
from restride_torch.gradients import needs_gradients
from restride_torch.memory import Tensors, as_array, group_of, is_plain
from restride_torch.private import AVAILABLE, TRACER_TYPES, is_transforming


def check_writable(out: Arrays, sources: Tensors) -> None:
    targets = [x for x in out if isinstance(x, Tensor)]
    if needs_gradients((*sources, *targets)):
        raise ValueError(
            "out= would lose gradients, since a tensor requires them; "
            "drop out=, or call this under torch.no_grad()"
        )
    if not torch.is_inference_mode_enabled() and any(x.is_inference() for x in targets):
        raise ValueError("out is an inference tensor, so write to it under torch.inference_mode()")


def are_plain(out: Arrays) -> bool:
    return all([is_plain(x) for x in out if isinstance(x, Tensor)])


def plain_view(x: Tensor, name: str) -> NDArray[Any]:
    if (AVAILABLE and is_transforming()) or not is_plain(x):
        group_of(x)  # It has better errors for sparse, nested and quantised tensors.
        raise TypeError(
            f"{name} is not plain CPU memory, or is being transformed, so it cannot be shared "
            "with another library; use tensors for both the input and out"
        )
    return as_array(x)


def copy_into(out: Arrays, results: Tensors) -> None:
    """Overlaps are found from addresses and strides alone, so this serves every device."""
    groups = []
    by_device = defaultdict(list)
    for x in out:
        if isinstance(x, Tensor):
            groups.append(group_of(x))
            with suppress(RuntimeError):  # A wrapped tensor has no address.
                if type(x) not in TRACER_TYPES and x.data_ptr():
                    by_device[str(x.device)].append(as_array(x))
        else:
            (view,) = writable_views((x,))
            by_device["cpu"].append(view)
            groups.append(NUMPY.group_of(view))
    check_out(tuple(map(group_of, results)), tuple(groups))
    for views in by_device.values():
        check_apart(views)
        for view in views:
            check_distinct_items(layout_of(view))
    for x, result in zip(out, results, strict=True):
        if isinstance(x, Tensor):
            x.copy_(result)
        else:
            NUMPY.apply(Copy(), (plain_view(result, "the result"),), Options((x,)))
