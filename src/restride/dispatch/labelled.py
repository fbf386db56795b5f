"""xarray's DataArrays. Their data makes the move, and xarray itself works out the labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from restride.dispatch.adapter import Adapter, Array, Arrays, Options
from restride.dispatch.registry import adapter_for, common_adapter
from restride.plans.joins import Concat, Stack
from restride.plans.operands import Group
from restride.plans.plan import Plan, Request
from restride.plans.scaling import Scaling
from restride.plans.transposes import AxisOrder, MoveAxis, SwapAxes, Transpose
from restride.threads import import_late

NEW_DIMENSION = "concat_dim"
"""xarray's own name for a new axis that was given none."""


class LabelledAdapter(Adapter):
    name = "xarray"

    def apply(self, request: Request, arrays: Arrays, options: Options) -> Arrays:
        return self.apply_scaled(request, arrays, options, None)

    def apply_scaled(
        self, request: Request, arrays: Arrays, options: Options, scaling: Scaling | None
    ) -> Arrays:
        numbered, operands = _by_number(request, arrays)
        self.plan(request, arrays, options)
        labels = _labels(request, numbered, operands)
        data = tuple([x.data for x in operands])
        out = options.out and (_data_of_out(options.out[0], labels),)
        adapter = common_adapter(data, out)
        if scaling:
            factors = Scaling(*[_by_name(factor, labels) for factor in scaling])
            (result,) = adapter.apply_scaled(numbered, data, options._replace(out=out), factors)
        else:
            (result,) = adapter.apply(numbered, data, options._replace(out=out))
        if options.out:
            return options.out
        labelled = labels.copy(data=result)
        if scaling or result.dtype != arrays[0].dtype:
            labelled.encoding = {}  # It says how the old values were stored.
        return (labelled,)

    def plan(self, request: Request, arrays: Arrays, options: Options) -> Plan:
        return super().plan(*_by_number(request, arrays), options)

    def group_of(self, array: Array) -> Group:
        return Group(array.shape, array.dtype)

    def writable_view(self, out: Array) -> Any:
        raise TypeError("out has labels, but the input has none; pass out.data")


def _by_number(request: Request, arrays: Arrays) -> tuple[Request, Arrays]:
    """The request with numbers for its axes, and the operands with their axes in one order."""
    names = arrays[0].dims

    def number(axis: Any) -> Any:
        if isinstance(axis, str) and axis not in names:
            raise ValueError(f"there is no axis {axis!r}; the array has {names}")
        return names.index(axis) if isinstance(axis, str) else axis

    match request:
        case Transpose(tuple(axes)):
            request = Transpose(_without_ellipsis(list(map(number, axes)), len(names)))
        case SwapAxes(first, second):
            request = SwapAxes(number(first), number(second))
        case MoveAxis(source, destination):
            request = MoveAxis(tuple(map(number, source)), tuple(map(number, destination)))
        case Concat(axis) if axis is not None:
            request = Concat(number(axis))
        case Stack(axis, None):
            if axis in names:
                raise ValueError(f"the arrays have the axis {axis!r} already; call concat")
            request = replace(request, axis=0) if isinstance(axis, str) else request
        case AxisOrder():
            pass
        case _:
            raise TypeError(
                "a DataArray has labels, which only the transposes, copy, and concat or stack "
                "without padding keep; pass np.asarray(x), or use its own methods"
            )
    for position, x in enumerate(arrays):
        if set(x.dims) != set(names):
            raise ValueError(f"operand {position} has the axes {x.dims}, but operand 0 has {names}")
    return request, tuple([x if x.dims == names else x.transpose(*names) for x in arrays])


def _without_ellipsis(axes: list[Any], rank: int) -> tuple[int, ...]:
    """`...` stands for the axes that are not named, in their order."""
    rest = [axis for axis in range(-rank, 0) if axis not in axes and axis + rank not in axes]
    return tuple([each for axis in axes for each in (rest if axis is ... else [axis])])


def _labels(request: Any, numbered: Any, operands: Arrays) -> Any:
    """What xarray makes of the same request, on items of no size where it would copy them."""
    first, xarray = operands[0], import_late("xarray")
    if isinstance(numbered, AxisOrder):
        return first.transpose(*[first.dims[axis] for axis in numbered.permutation(first.ndim)])
    axis = numbered.axis
    if isinstance(numbered, Concat):
        name = first.dims[axis]
    else:
        name = request.axis if isinstance(request.axis, str) else NEW_DIMENSION
        if name in first.dims:
            raise ValueError(f"the arrays have the axis {name!r} already; name the new one")
    hollow = [x.copy(deep=False, data=np.empty(x.shape, [])) for x in operands]
    try:
        joined = xarray.concat(hollow, name, coords="different", compat="equals", join="exact")
    except ValueError as error:
        raise ValueError(f"the operands' labels disagree; align them first: {error}") from None
    names = list(first.dims)
    if isinstance(numbered, Stack):
        names.insert(axis % joined.ndim, name)
    return joined.transpose(*names)


def _by_name(factor: Any, labels: Any) -> Any:
    """A DataArray varies along the axes that it names."""
    if adapter_for(type(factor)) is not ADAPTER:
        return factor
    if not set(factor.dims) <= set(labels.dims):
        raise ValueError(f"a factor has the axes {factor.dims}, but the result has {labels.dims}")
    import_late("xarray").align(factor, labels, join="exact", copy=False)
    return factor.variable.set_dims(labels.dims).data


def _data_of_out(out: Array, labels: Any) -> Array:
    if adapter_for(type(out)) is not ADAPTER:
        return out
    if out.dims != labels.dims:
        raise ValueError(f"out has the axes {out.dims}, but the result has {labels.dims}")
    import_late("xarray").align(out, labels, join="exact", copy=False)
    return out.load().data if out.chunks is None else out.data


ADAPTER = LabelledAdapter()
