"""Every use of torch's private interfaces, but for the mark that `traceable` sets.

If one of them is missing, every call counts as transformed, and so goes to torch's own operations.
"""

import warnings
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from restride.extension import Dims, dense_strides

__all__ = [
    "AVAILABLE",
    "DLPACK",
    "TRACER_TYPES",
    "VMAP_KEY",
    "below_autograd",
    "cat",
    "has_collator",
    "has_own_collator",
    "is_transforming",
    "is_watched",
    "never_compile",
    "shared_empty",
    "stack",
]

VMAP_KEY = "FuncTorchBatchedDecomposition"
"""A kernel under this dispatch key sees batched tensors, as a function under `vmap` does."""


@cache
def _warn_once() -> None:
    message = f"torch {torch.__version__} lacks a name that restride needs, so it will be slower"
    warnings.warn(f"{message}; upgrade restride", RuntimeWarning, stacklevel=3)


try:
    from torch._C import (
        _are_functorch_transforms_active,
        _is_torch_function_mode_enabled,
        _is_tracing,
        _len_torch_dispatch_stack,
    )
    from torch._C import _AutoDispatchBelowAutograd as below_autograd
    from torch._subclasses.fake_tensor import FakeTensor
    from torch._subclasses.functional_tensor import FunctionalTensor
    from torch.utils.data._utils.collate import default_collate_fn_map as _collators

    # Not `torch.cat` and `torch.stack`, which a user may have pointed at restride.
    cat, stack = torch._C._VariableFunctions.cat, torch._C._VariableFunctions.stack
    DLPACK = Tensor.__dlpack_c_exchange_api__
    _new_shared = torch.UntypedStorage._new_shared
    _ = forward_ad._current_level, getattr(torch._C.DispatchKey, VMAP_KEY)  # These must exist too.
    TRACER_TYPES: tuple[type, ...] = FakeTensor, FunctionalTensor
    """What stands in for a plain tensor in `torch.compile` and `torch.export`."""
    AVAILABLE = True
except (ImportError, AttributeError):
    _warn_once()
    cat, stack = torch.cat, torch.stack
    _collators = {}
    TRACER_TYPES = ()
    AVAILABLE = False


def is_transforming() -> bool:
    """Whether `torch.func`, forward-mode AD or `jit.trace` needs to see torch's own operations."""
    return (
        not AVAILABLE
        or _are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or _is_tracing()
    )


def is_watched() -> bool:
    """Whether a mode expects to see every operation."""
    return AVAILABLE and (_len_torch_dispatch_stack() > 0 or _is_torch_function_mode_enabled())


def has_collator(sample: Any) -> bool:
    """Whether `default_collate_fn_map` has an entry for it."""
    return isinstance(sample, tuple(_collators))


def has_own_collator(sample: Any) -> bool:
    """Whether that entry is a user's."""
    collator = _collators.get(type(sample))
    module = getattr(collator, "__module__", "")
    return collator is not None and not module.startswith("torch.utils.")


def shared_empty(dims: Dims, dtype: torch.dtype, axes: Dims | None = None) -> Tensor:
    """A tensor born in shared memory, where `share_memory_` would copy one there."""
    storage = _new_shared(torch.Size(dims).numel() * dtype.itemsize)  # type: ignore[no-untyped-call]
    strides = dense_strides(dims, axes or range(len(dims)), 1)
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, dims, strides)


def never_compile(function: Any) -> None:
    """Keep dynamo out of this function's frames, and out of all that they call."""
    try:
        # Importing dynamo takes a second, and only a compiler comes here.
        from torch._dynamo.eval_frame import set_code_exec_strategy  # type: ignore[attr-defined]
        from torch._dynamo.types import FrameAction, FrameExecStrategy  # type: ignore[attr-defined]

        skip = FrameExecStrategy(FrameAction.SKIP, FrameAction.SKIP)
    except (ImportError, AttributeError):
        _warn_once()
    else:
        set_code_exec_strategy(function.__code__, skip)
