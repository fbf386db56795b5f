"""Requests on tensors that are plain CPU memory. This is the hot path."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from restride.adapters.base import Options
from restride.adapters.transfer import Transfer, cached_by_memory
from restride.engines.binding import native_for
from restride.engines.moves import Memory, Strided
from restride.engines.passes import Pass
from restride.plans.plan import Planned, Request
from restride.settings import Settings, current_settings
from restride_torch.dtypes import (
    QUANTISED,
    casts_beyond_numpy,
    numpy_dtype,
    result_dtype,
    torch_dtype,
)
from restride_torch.gradients import Adjoint
from restride_torch.host import HOST, generated
from restride_torch.planning import Tensors
from restride_torch.private import is_transforming, is_watched

HUGE_PAGES_FROM = 4 << 20
PLAIN_TYPES = Tensor, Parameter

Addresses = tuple[int, ...]
Runs = tuple[tuple[torch.Size, torch.dtype, tuple[int, ...], int], ...]
"""Like a `Memory`, but in torch's terms, as they are cheapest to read: strides count items."""


def survey_if_direct(tensors: Tensors) -> tuple[Runs, Addresses] | None:
    """`survey`, but None where a transform or a mode has to see each operation."""
    return None if is_transforming() or is_watched() else survey(tensors)


def survey(tensors: Tensors) -> tuple[Runs, Addresses] | None:
    """How and where the tensors lie. None unless the bytes of each are its values."""
    runs, addresses = [], []
    last, repeat, span = None, 0, 0
    try:
        for x in tensors:
            if type(x) not in PLAIN_TYPES or not x.is_cpu or x.is_neg():
                return None
            dtype, address = x.dtype, x.data_ptr()
            # A tensor of zeros that autograd never allocated has no address.
            if (dtype.is_complex and x.is_conj()) or (not address and x.numel()):
                return None
            addresses.append(address)
            layout = x.shape, dtype, x.stride()
            if layout != last:
                if last:
                    runs.append((*last, repeat))
                last, repeat, span = layout, 0, span_of(*layout)
            if span and span + x.storage_offset() * dtype.itemsize > x.untyped_storage().nbytes():
                raise ValueError(
                    f"a tensor of shape {tuple(x.shape)} reaches beyond its storage; "
                    "resize the storage back, or replace the tensor"
                )
            repeat += 1
    except RuntimeError:  # Sparse, nested and wrapped tensors lack an address or strides.
        return None
    return ((*runs, (*last, repeat)), tuple(addresses)) if last else None


@lru_cache(maxsize=256)
def span_of(dims: torch.Size, dtype: torch.dtype, strides: tuple[int, ...]) -> int:
    """The bytes from a tensor's first item to the end of its last. No stride is negative."""
    last = sum([(size - 1) * stride for size, stride in zip(dims, strides, strict=True)])
    return (last + 1) * dtype.itemsize if all(dims) else 0


class Job:
    """The moves of a `Transfer`, and the means to allocate and differentiate its results."""

    def __init__(self, transfer: Transfer, moves: Pass, settings: Settings) -> None:
        self.transfer, self.moves = transfer, moves
        self._settings = settings

    def new(self, addresses: Addresses) -> Tensors:
        allocators = self._allocators
        if len(allocators) == 1:
            result = allocators[0]()
            self.moves.run(addresses, (result.data_ptr(),), HOST)
            return (result,)
        results = tuple([empty() for empty in allocators])
        self.moves.run(addresses, tuple(map(Tensor.data_ptr, results)), HOST)
        return results

    @cached_property
    def adjoint(self) -> Adjoint:
        return Adjoint.of(self.transfer.plan)

    @cached_property
    def _allocators(self) -> list[Callable[[], Tensor]]:
        allocators = []
        for run in self.transfer.destinations:
            allocators += [self._allocator(run)] * run.repeat
        return allocators

    def _allocator(self, run: Strided) -> Callable[[], Tensor]:
        strides = tuple([stride // run.dtype.itemsize for stride in run.strides])
        # As a method of a tensor, this has no dtype and device to parse on each call.
        model = torch.empty(0, dtype=torch_dtype(run.dtype), device="cpu")
        empty = partial(model.new_empty_strided, run.dims, strides)
        nbytes = run._replace(repeat=1).nbytes
        if nbytes < HUGE_PAGES_FROM or not native_for(self._settings):
            return empty
        advise = generated().advise_huge_pages

        def empty_in_huge_pages() -> Tensor:
            result = empty()
            advise(result.data_ptr(), nbytes)
            return result

        return empty_in_huge_pages


def job_for(request: Request, runs: Runs, options: Options, out: Any = None) -> Job | None:
    """None where torch has to run the steps. `out` holds the fields of a `Memory`."""
    _, dtype, casting, order = options
    jobs = _jobs(len(runs) + len(out) if out else len(runs))
    return jobs(request, runs, out, dtype, casting, order, current_settings())


def _prepare(
    request: Request, runs: Runs, out: Any, dtype: Any, casting: Any, order: Any, settings: Settings
) -> Job | None:
    dtypes = [run[1] for run in runs]
    if not QUANTISED.isdisjoint(dtypes):
        return None
    target = None
    if not isinstance(request, Planned):
        dtype = result_dtype(dtypes, dtype)
        if casts_beyond_numpy(*dtypes, dtype):
            return None
        target = numpy_dtype(dtype)
    sources: Memory = tuple(
        Strided(tuple(dims), numpy_dtype(kind), tuple([n * kind.itemsize for n in strides]), repeat)
        for dims, kind, strides, repeat in runs
    )
    outs = None if out is None else tuple(map(Strided._make, out))
    transfer = Transfer(request, sources, outs, target, casting, order, settings)
    return None if transfer.moves is None else Job(transfer, transfer.moves, settings)


_jobs = cached_by_memory(_prepare)
