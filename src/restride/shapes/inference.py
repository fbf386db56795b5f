"""Reading shapes and layouts from real arrays, without importing their libraries."""

from collections.abc import Sequence
from typing import Any

from restride.threads import import_late

from .arrays import Shape
from .checks import MAX_NESTING, ShapeError, abridge
from .composites import TupleShape
from .element_types import ElementType
from .layouts import Layout
from .tiling import Dims


def shape_of(x: Any) -> Shape | TupleShape:
    """The shape and layout of an array, or the tuple shape of a nest of arrays.

    The layout comes from the strides, and gaps between rows become padded dimensions. An array that
    does not show its memory, such as a JAX tracer, gets the default layout. A dict gives its values
    in insertion order, and None gives the empty tuple.

    Raises:
        ShapeError: If no layout has the array's strides, or XLA has no such element type.
    """
    return _shape_at(x, ())


def _shape_at(node: Any, keys: tuple[object, ...]) -> Shape | TupleShape:
    try:
        if hasattr(node, "shape") and hasattr(node, "dtype"):
            element_type, dims = ElementType.of(node.dtype), tuple(node.shape)
            return Shape(element_type, dims, _layout_of(node, dims, element_type))
        if len(keys) == MAX_NESTING:
            raise ShapeError(f"nests can be at most {MAX_NESTING} levels deep")
        children = _children(node)
    except (ShapeError, TypeError) as error:
        if not keys:
            raise
        path = "".join(f"[{key!r}]" for key in keys)
        raise type(error)(f"at {abridge(path)}: {error}") from None
    return TupleShape([_shape_at(child, (*keys, key)) for key, child in children])


def _children(node: Any) -> list[tuple[object, Any]]:
    if isinstance(node, dict):  # optree would sort the keys.
        return list(node.items())
    optree = import_late("optree")
    if optree.tree_is_leaf(node):
        raise TypeError(
            f"expected an array or a nest of arrays, got {type(node).__name__}; "
            "convert it with np.asarray, or read text with parse_shape"
        )
    children, _, keys, _ = optree.tree_flatten_one_level(node)
    return list(zip(keys, children, strict=True))


def _layout_of(array: Any, dims: Dims, element_type: ElementType) -> Layout:
    itemsize = element_type.itemsize
    if hasattr(array, "strides"):
        return _layout_from_strides(dims, array.strides, itemsize)
    if hasattr(array, "stride"):  # torch, which counts strides in elements.
        if str(array.layout) != "torch.strided":
            raise ShapeError(f"a {array.layout} tensor has no strides; convert it with .to_dense()")
        return _layout_from_strides(dims, [step * itemsize for step in array.stride()], itemsize)
    if (stated := getattr(getattr(array, "format", None), "layout", None)) is not None:  # JAX
        # The CPU backend accepts tiles but leaves the bytes untiled, and packs without saying so.
        on_cpu = all(device.platform == "cpu" for device in array.sharding.device_set)
        packed = element_type.bits if element_type.bits in (1, 2, 4) else 0
        return Layout.from_major_to_minor(
            stated.major_to_minor,
            tiles=() if on_cpu else stated.tiling or (),
            element_bits=packed if on_cpu else stated.sub_byte_element_size_in_bits,
        )
    if hasattr(array, "__array_namespace__"):
        return Layout.default(len(dims))
    raise TypeError(
        f"a {type(array).__name__} does not show how its memory is laid out; "
        "pass the array inside it, or np.asarray(x)"
    )


def _layout_from_strides(dims: Dims, strides: Sequence[int], itemsize: int) -> Layout:
    # A stride means nothing along a dimension of size 1, or in an empty array.
    stepped = sorted((axis for axis, size in enumerate(dims) if size > 1), key=strides.__getitem__)
    if not stepped or 0 in dims:
        return Layout.default(len(dims))

    order = _plainest_order(stepped, strides)
    units = [axis for axis in order if dims[axis] == 1]
    if units and strides[stepped[0]] > itemsize:
        # A unit dimension, made most minor and padded, explains gaps between single elements.
        order.remove(units[0])
        order.insert(0, units[0])
        stepped.insert(0, units[0])
        steps = [itemsize, *(strides[axis] for axis in stepped[1:])]
    else:
        steps = [strides[axis] for axis in stepped]

    widths = list(dims)
    described = steps[0] == itemsize
    for axis, step, next_step in zip(stepped, steps, steps[1:], strict=False):
        if described:
            widths[axis], remainder = divmod(next_step, step)
            described = not remainder and widths[axis] >= dims[axis]
    if not described:
        raise ShapeError(
            f"no layout gives sizes {dims} the strides {tuple(strides)} in bytes: layouts cannot "
            "reverse, repeat, overlap or step over elements; make a dense array with rs.copy(x)"
        )
    return Layout(order, padded_dims=() if tuple(widths) == dims else widths)


def _plainest_order(stepped: list[int], strides: Sequence[int]) -> list[int]:
    """A minor-to-major order of all dimensions that keeps the order of the `stepped` ones."""
    row_major = list(reversed(range(len(strides))))
    for order in row_major, row_major[::-1]:
        if [axis for axis in order if axis in stepped] == stepped:
            return order
    return sorted(row_major, key=strides.__getitem__)
