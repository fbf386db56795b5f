"""A whole tree as one flat buffer."""

from dataclasses import dataclass
from itertools import pairwise
from math import gcd, prod
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

from restride.dispatch import numpy_arrays
from restride.dispatch.adapter import Array
from restride.dispatch.registry import adapter_for, common_adapter
from restride.plans.encodings import BYTES
from restride.plans.operands import DType, Group
from restride.public import joins, layouts, splits
from restride.shapes import (
    ElementType,
    Layout,
    OpaqueShape,
    Shape,
    ShapeError,
    ShapeTree,
    TupleShape,
    ValueShape,
)
from restride.tree.nodes import ADOPTED, Adoption, has_inside
from restride.tree.structure import IsLeaf, Structure, Tree, flatten, map_leaves

LARGEST_ALIGNMENT = 16


@dataclass(frozen=True)
class Spec:
    """What `unravel` needs to rebuild a tree. It is hashable and picklable.

    Attributes:
        starts: Where each leaf starts, in elements of the buffer.
        buffer: The buffer's length and dtype.
    """

    structure: Structure
    leaves: tuple[Group, ...]
    starts: tuple[int, ...]
    buffer: Group

    def __reduce__(self) -> tuple[Any, ...]:
        classes: set[type] = set()
        self.structure.walk(self.leaves, lambda cls, _keys, _children: classes.add(cls))
        adoptions = [Adoption(cls) for cls in classes & ADOPTED.keys()]
        return _unpickled, (adoptions, self.structure, self.leaves, self.starts, self.buffer)

    @property
    def offsets(self) -> ShapeTree[int | None]:
        """Each leaf's start, at its position in the tree. Other nodes hold None."""
        shapes = map(_xla_shape, self.leaves)
        root = self.structure.walk(shapes, _node_shape)
        tree: ShapeTree[int | None] = ShapeTree(root)
        for (path, _), start in zip(list(tree.leaves()), self.starts, strict=True):
            tree[path] = start
        return tree


def _unpickled(_adoptions: object, *fields: Any) -> Spec:
    return Spec(*fields)


def _node_shape(cls: type, _keys: object, children: Any) -> Any:
    return children[0] if has_inside(cls) else TupleShape(children)


def ravel(tree: Tree, *, is_leaf: IsLeaf = None) -> tuple[Array, Spec]:
    """Copy the leaves, in order, into one 1-D buffer.

    It has the leaves' dtype where they share one. Otherwise it holds bytes, with each leaf aligned
    for its dtype and zeros between.
    """
    leaves, structure = flatten(tree, is_leaf)
    leaves = map_leaves(_as_array, structure, leaves)
    if not leaves:
        return np.empty(0, BYTES), Spec(structure, (), (), Group((0,), BYTES))
    groups = tuple(map(common_adapter(tuple(leaves)).group_of, leaves))
    mixed = len({group.dtype for group in groups}) > 1
    if mixed:
        leaves = map_leaves(_as_bytes, structure, leaves)

    parts, starts = [], []
    end = 0
    for leaf, group in zip(leaves, groups, strict=True):
        alignment = gcd(group.dtype.itemsize, LARGEST_ALIGNMENT) if mixed else 1
        if gap := -end % alignment:
            parts.append(array_namespace(leaf).zeros(gap, dtype=leaf.dtype, device=device(leaf)))
        parts.append(leaf)
        starts.append(end + gap)
        end = starts[-1] + prod(leaf.shape)
    flat = joins.concat(parts, axis=None, dtype=leaves[0].dtype)
    buffer = Group((end,), BYTES if mixed else groups[0].dtype)
    return flat, Spec(structure, groups, tuple(starts), buffer)


def unravel(flat: Array, spec: Spec) -> Tree:
    """The tree that `ravel` flattened, with the values of `flat`. Each leaf owns its memory."""
    if (given := adapter_for(type(flat)).group_of(flat)) != spec.buffer:
        raise ValueError(f"the spec is for a buffer of {spec.buffer}, got {given}")
    if not spec.leaves:
        return spec.structure.unflatten([])
    sizes: list[int] = []  # Of each leaf, and of the gap after it.
    bounds = pairwise((*spec.starts, *spec.buffer.dims))
    for leaf, (start, following) in zip(spec.leaves, bounds, strict=True):
        length = prod(leaf.dims) if leaf.dtype == spec.buffer.dtype else leaf.nbytes
        sizes += length, following - start - length
    pieces = splits.split(flat, sizes=sizes)[::2]
    return spec.structure.unflatten(
        _restored(piece, leaf, spec.buffer.dtype)
        for piece, leaf in zip(pieces, spec.leaves, strict=True)
    )


def _as_array(leaf: Any) -> Array:
    if isinstance(leaf, np.ma.MaskedArray):
        raise TypeError("a flat buffer has no room for a mask; pass x.filled()")
    if adapter_for(type(leaf)) is numpy_arrays.ADAPTER:
        return numpy_arrays.plain_array(leaf)
    return leaf


def _as_bytes(leaf: Array) -> Array:
    group = adapter_for(type(leaf)).group_of(leaf)
    if group.dtype.hasobject:
        raise TypeError(f"{group.dtype} is not plain bytes, so it cannot share a buffer")
    if isinstance(leaf, np.ndarray):
        return np.ascontiguousarray(leaf.view(f"V{leaf.itemsize}")).reshape(-1).view(BYTES)
    return layouts.pack(leaf, _byte_layout(group))


def _restored(piece: Array, leaf: Group, stored: DType) -> Array:
    if isinstance(piece, np.ndarray):
        return piece.view(leaf.dtype).reshape(leaf.dims)
    if leaf.dtype == stored:
        return array_namespace(piece).reshape(piece, leaf.dims)
    return layouts.unpack(piece, Shape(leaf.dtype, leaf.dims, _byte_layout(leaf)))


def _byte_layout(leaf: Group) -> Layout:
    return Layout.default(len(leaf.dims)).replace(element_bits=8 * leaf.dtype.itemsize)


def _xla_shape(leaf: Group) -> ValueShape:
    try:
        return Shape(ElementType.of(leaf.dtype), leaf.dims)
    except ShapeError:
        return OpaqueShape()
