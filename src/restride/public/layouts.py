"""Convert between arrays and their images in XLA's layouts."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from mmap import mmap
from typing import Any, TypeAlias

import numpy as np

from restride.dispatch.adapter import DEFAULTS, Array, Options, check_out
from restride.dispatch.registry import adapter_for
from restride.plans.operands import Group, Operands
from restride.plans.plan import Planned
from restride.plans.relayouts import Relayout, layout_of, packing_of
from restride.public.calls import run, traceable
from restride.public.plan import Plan
from restride.public.transposes import copy
from restride.shapes import (
    BaseShape,
    Layout,
    Shape,
    ShapeError,
    SparseLayout,
    TupleShape,
    as_array_shape,
    as_shape,
    parse_layout,
)

_BUFFERS = bytes, bytearray, memoryview, mmap
_LONGEST_CACHED = 255
"""Longer text would be the bulk of the cache."""
Target: TypeAlias = "Layout | SparseLayout | BaseShape | str | Sequence[Target]"


@traceable
def pack(x: Array, layout: Target, *, out: Any = None) -> Any:
    """The flat physical image of `x` in a layout, padding included.

    Args:
        x: An array, or nested tuples of arrays.
        layout: A layout, a shape that `x` fits, or the text of either. For tuples, a tuple shape
            or a tuple of layouts.
        out: Where to write the buffer.

    Returns:
        A 1-D array of the dtype of `x`, or of uint8 for `E(n)` and sparse layouts.
    """
    target = _read(layout)
    if (parts := _elements(target)) is not None:
        return _for_each(pack, x, out, parts)
    if isinstance(target, Shape):
        _check_same_array(_described(x), target)
    return _run(Relayout(None, _layout_of(target)), x, out)


@traceable
def unpack(buffer: Array, shape: BaseShape | str, *, out: Any = None) -> Any:
    """The array, or nested tuples of arrays, whose image in the shape's layout is `buffer`.

    That is a flat array, or `bytes` or their like.
    """
    source = _read(shape)
    if (parts := _elements(source)) is not None:
        return _for_each(unpack, buffer, out, parts)
    return _run(Relayout(_full_shape(source), None), buffer, out)


@traceable
def relayout(buffer: Array, shape: BaseShape | str, target: Target, *, out: Any = None) -> Any:
    """Convert a buffer that holds `shape` to the layout of `target`, as `pack` takes it."""
    source, goal = _read(shape), _read(target)
    if (parts := _elements(source)) is not None:
        return _for_each(relayout, buffer, out, parts, _elements(goal) or ())
    return _run(_relayout_request(_full_shape(source), goal), buffer, out)


def plan_relayout(shape: Shape | str, target: Target) -> Plan:
    """Plan `relayout` for the buffer of one array."""
    source = _full_shape(_read(shape))
    buffer = packing_of(source).outputs
    return Plan(Planned(_relayout_request(source, _read(target)).plan(buffer)))


def _run(request: Relayout, x: Array, out: Array | None) -> Array:
    if request.source is not None and isinstance(x, _BUFFERS):
        x = _items_of(x, request.source)
    return run(request, (x,), DEFAULTS if out is None else Options((out,)))[0]


def _items_of(buffer: Any, shape: Shape) -> Array:
    """Plain bytes have no type of their own, so they take that of the shape's buffer."""
    view = memoryview(buffer)
    (wanted,) = _buffer_of(shape)
    if view.itemsize != 1 or not view.c_contiguous:
        return buffer
    if view.nbytes != wanted.nbytes:
        raise ValueError(f"a buffer for {shape} has {wanted.nbytes} bytes, got {view.nbytes}")
    return np.frombuffer(view, wanted.dtype)


@lru_cache(maxsize=256)
def _buffer_of(shape: Shape) -> Operands:
    return packing_of(shape).outputs


def _for_each(function: Callable[..., Any], arrays: Any, out: Any, *shapes: Sequence[Any]) -> Any:
    count = len(shapes[0])
    for given in arrays, *shapes:
        if not isinstance(given, tuple | list) or len(given) != count:
            found = len(given) if isinstance(given, tuple | list) else type(given).__name__
            raise ValueError(f"expected a tuple of {count} to match the shape, got {found}")
    results = tuple(map(function, arrays, *shapes))
    if out is None:
        return results
    # Every element is finished and checked before any is written, so an error changes nothing.
    pairs = _leaf_pairs(results, out)
    wanted = tuple(_described(result) for _, result in pairs)
    check_out(wanted, tuple(_described(target) for target, _ in pairs))
    for target, result in pairs:
        copy(result, out=target)
    return out


def _leaf_pairs(results: Any, out: Any) -> list[tuple[Array, Array]]:
    if not isinstance(results, tuple):
        return [(out, results)]
    if not isinstance(out, tuple | list) or len(out) != len(results):
        raise ValueError(f"out must be a tuple of {len(results)}, as the result is")
    return [pair for each in zip(results, out, strict=True) for pair in _leaf_pairs(*each)]


def _read(value: Any) -> Any:
    if isinstance(value, str):
        parse = _parsed if len(value) <= _LONGEST_CACHED else _parsed.__wrapped__
        return parse(value)
    return value


@lru_cache(maxsize=256)
def _parsed(text: str) -> Any:
    return as_shape(text) if "[" in text or "{" not in text else parse_layout(text)


def _elements(value: Any) -> Sequence[Any] | None:
    if isinstance(value, TupleShape):
        return value.elements
    if isinstance(value, tuple | list) and any(isinstance(part, int) for part in value):
        raise TypeError(f"expected a shape or layout, such as 'f32[3,5]' or '{{1,0}}', got {value}")
    return value if isinstance(value, tuple | list) else None


def _full_shape(value: Any) -> Shape:
    if isinstance(value, Layout | SparseLayout):
        raise ShapeError(f"a buffer needs its whole shape, such as 'f32[3,5]{value}'")
    return as_array_shape(value)


def _layout_of(target: Any) -> Layout | SparseLayout:
    if isinstance(target, Layout | SparseLayout):
        return target
    return layout_of(as_array_shape(target))


def _relayout_request(source: Shape, target: Any) -> Relayout:
    if isinstance(target, Shape):
        _check_same_array(Group.of(source), target)
    return Relayout(source, _layout_of(target))


def _described(array: Array) -> Group:
    return adapter_for(type(array)).group_of(array)


def _check_same_array(array: Group, shape: Shape) -> None:
    if array != Group.of(shape):
        raise ShapeError(f"{array} does not fit {shape}; a layout keeps sizes and element type")
