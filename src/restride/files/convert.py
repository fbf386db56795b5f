"""Rewrite an array from one file to another, within a memory budget."""

import os
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from operator import add, index
from pathlib import Path
from typing import Any, Literal

import numpy as np

from restride.dispatch.adapter import Options
from restride.dispatch.numpy_arrays import ADAPTER as NUMPY
from restride.files import formats
from restride.files.outputs import Description, Output, check_storable
from restride.moves.blocking import Box
from restride.plans.axes import AxesLike, as_axes
from restride.plans.casting import Casting
from restride.plans.fill import Fill
from restride.plans.operands import DType, Group
from restride.plans.plan import Plan, Request
from restride.plans.scaling import Scaling
from restride.plans.steps import Permute
from restride.plans.transposes import Copy, Transpose
from restride.plans.values import first_misfit
from restride.public.calls import scaling_of
from restride.public.patterns import request_for
from restride.settings import config
from restride.shapes.checks import abridge
from restride.stores.loop import BlockedCopy
from restride.stores.regrouping import regrouping_of
from restride.stores.store import Array


def convert(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    axes: AxesLike | str | None = None,
    *,
    order: Literal["C", "F"] = "C",
    dtype: Any = None,
    casting: Casting = "same_kind",
    scale: Any = None,
    offset: Any = None,
    shape: Any = None,
    skip: int = 0,
    dataset: str | Sequence[str] | None = None,
    chunks: AxesLike | None = None,
    memory: float | str | None = None,
    overwrite: bool = False,
    progress: bool | None = None,
    **sizes: int,
) -> None:
    """Copy an array of any size between `.npy`, `.zarr`, `.h5` and headerless files.

    The destination appears only once it is complete.

    Args:
        source: The file or folder to read.
        destination: What to write, in the format of its suffix. With `overwrite`, it may be
            `source`.
        axes: As for `transpose`, except that the default keeps them as they are. Or a pattern, as
            for `rearrange`, with the `sizes` of its axes as further keywords.
        order: The order of a `.npy` or headerless destination: "C" or "F".
        dtype: Cast to this dtype. "=" keeps the type, in this machine's byte order.
        casting: NumPy's rule for which casts are allowed. Unless it is "unsafe", a value that
            does not fit `dtype` is an error. Rounding to a float is not.
        scale: As for `transpose`, and `offset` too.
        shape: That of a headerless source, such as "s16[30000,384]". A > before it means that
            the items are big-endian.
        skip: The bytes before its items.
        dataset: The array's name in an HDF5 file or a zarr group, or a pair of names for the source
            and the destination.
        chunks: Those of the destination. The default is the source's, permuted.
        memory: The most that the buffers may take. The default is that of `config`.
        overwrite: Whether to replace an array that exists.
        progress: Whether to show a bar. The default does if standard error is a terminal.
    """
    request = _request(axes, sizes)
    scaling, casting = scaling_of(scale, offset, casting)
    source_name, new_name = _dataset_names(dataset)
    path = Path(source)
    with (
        ExitStack() as naming,
        config(memory=memory),
        formats.opened(path, shape, index(skip), source_name) as opened,
    ):
        old, description, source_kind = opened
        kind = formats.kind_of_output(destination, path, old, source_kind)
        plan = request.numpy_plan((Group(old.dims, old.dtype),), dtype, casting)
        (items,) = plan.outputs
        check_storable(items.dtype, kind)
        if scaling:
            NUMPY.check_scaling(plan, Options(dtype=dtype), scaling)
        elif casting != "unsafe":
            _refuse_numbers_as_text(old.dtype, items.dtype)

        # One name serves the destination only if the source has no use for it.
        name = new_name or (None if description.dataset else source_name)
        description = _carried_over(description, plan, chunks, scaling)
        order_of_axes = formats.checked_axes(kind, order, items.dims, name, chunks)
        output = Output(
            Path(destination),
            items,
            order_of_axes,
            name,
            description,
            overwrite,
            path.stat(),
            naming,
            lost_attributes=[],
        )
        with formats.WRITERS[kind](output) as new:
            if lost := output.lost_attributes:
                message = f"{output.path} cannot hold the attributes {abridge(lost)}"
                warnings.warn(message, stacklevel=2)
            if items.nbytes:
                mapping = regrouping_of(plan)
                assert mapping
                is_checked = casting != "unsafe" and not _is_exact(old.dtype, items.dtype)
                BlockedCopy(mapping, [old], new).run(
                    NUMPY.copy_block,
                    scaling,
                    inspect=partial(_check_fit, path, items.dtype) if is_checked else None,
                    disable=None if progress is None else not progress,
                    delay=0,
                )


def _request(axes: AxesLike | str | None, sizes: dict[str, int]) -> Request:
    if isinstance(axes, str):
        return request_for(axes, sizes)
    if sizes:
        raise TypeError(f"convert() got an unexpected keyword argument {next(iter(sizes))!r}")
    return Copy() if axes is None else Transpose.of(axes)


def _dataset_names(dataset: str | Sequence[str] | None) -> tuple[str | None, ...]:
    """In the source, and in the destination."""
    names = (dataset, None) if isinstance(dataset, str | None) else tuple(dataset)
    if len(names) != 2:
        raise ValueError(f"dataset must be one name, or one for each side; got {dataset!r}")
    return names


def _carried_over(
    description: Description, plan: Plan, chunks: AxesLike | None, scaling: Scaling | None
) -> Description:
    (old,), (new,) = plan.inputs, plan.outputs
    match plan.without_casts().steps:
        case []:
            pass
        case [Permute(axes)]:
            description = description.permuted(axes)
        case _:
            description = description.permuted(None)
    if scaling:
        description = description._replace(fill=None)
    elif old.dtype.newbyteorder("=") != new.dtype.newbyteorder("="):
        description = description._replace(fill=_cast_fill(description.fill, new.dtype))
    if chunks is None:
        return description
    sizes = as_axes(chunks, "chunks")
    if len(sizes) != len(new.dims) or min(sizes, default=1) < 1:
        raise ValueError(f"chunks must be a positive size for each axis of {new.dims}, got {sizes}")
    return description._replace(chunks=sizes, shards=None)


def _cast_fill(fill: Any, dtype: DType) -> Any:
    """None if it does not fit."""
    with suppress(ValueError):
        return None if fill is None else Fill(fill).item(dtype)[()]
    return None


def _refuse_numbers_as_text(old: DType, new: DType) -> None:
    """NumPy allows this, but `U8` and `S32` are more often XLA's integers typed in capitals."""
    for old_name, new_name in zip(old.names or (), new.names or (), strict=False):
        _refuse_numbers_as_text(old[old_name].base, new[new_name].base)
    if old.kind in "biufc" and new.kind in "SUV" and new.type.__module__ == "numpy":
        raise TypeError(
            f"{new} holds text or raw bytes, not numbers; name a type such as uint8 or int32, "
            "or pass casting='unsafe' to allow it"
        )


def _is_exact(old: DType, new: DType) -> bool:
    # NumPy calls casts to finer units of time, or from bytes to text, safe. They can fail.
    return np.can_cast(old, new, "equiv") or (old.kind in "biufcU" and np.can_cast(old, new))


def _check_fit(path: Path, dtype: DType, slab: Box, values: Array) -> None:
    if (misfit := first_misfit(values, dtype)) is not None:
        place = tuple(map(add, slab.corner, misfit))
        raise ValueError(
            f"{path} holds {abridge(values[misfit])} at index {place}, which does not fit {dtype}; "
            "choose a wider dtype, or pass casting='unsafe' to allow it"
        )
