"""Join like trees leaf by leaf, pick from a batch, and take one apart again.

Each keyword but `axis` is one value for all leaves, or a tuple or dict that follows the tree's
fields, in which None or a missing key means the default. `out` is a tree like the result.
"""

from collections.abc import Callable, Iterable
from operator import index
from typing import Any

import numpy as np

from restride.dispatch.adapter import Arrays
from restride.dispatch.registry import adapter_for
from restride.plans.gathers import Take
from restride.plans.joins import Concat
from restride.public import joins, selections, splits, transposes
from restride.public.calls import as_operands
from restride.tree.options import Keywords, for_each_leaf
from restride.tree.outputs import Call, write_all
from restride.tree.structure import (
    IsLeaf,
    Structure,
    Tree,
    check_alike,
    columns,
    flatten,
    leaves_of_out,
    map_leaves,
    path_text,
)


def stack(
    trees: Iterable[Tree],
    axis: int = 0,
    *,
    pad: Any = None,
    pad_to: Any = None,
    pad_side: Any = None,
    is_leaf: IsLeaf = None,
    out: Tree = None,
    dtype: Any = None,
    casting: Any = None,
    order: Any = None,
    scale: Any = None,
    offset: Any = None,
) -> Tree:
    """One tree whose every leaf stacks that leaf of all the trees. See `restride.stack`.

    `is_leaf(node)` says which containers to take as arrays, such as lists of tokens.
    """
    trees = as_operands(trees, "stack")
    found, structure = columns(trees, is_leaf)
    common = {"dtype": dtype, "casting": casting, "order": order, "scale": scale, "offset": offset}
    keywords = for_each_leaf(structure, pad=pad, pad_to=pad_to, pad_side=pad_side, **common)

    if pad_to is not None:
        for number, column in enumerate(found):
            if not np.ndim(column[0]):  # A label has no axis to pad.
                keywords[number] = {**keywords[number], "pad_to": None}

    def call(
        column: Arrays,
        out: Any,
        pad: Any = None,
        pad_to: Any = None,
        pad_side: Any = "right",
        **rest: Any,
    ) -> Call:
        return Call(joins.stack_request(axis, pad, pad_to, pad_side), column, out, **rest)

    try:
        return _each(joins.stack, call, found, (axis,), keywords, structure, out)
    except (TypeError, ValueError):
        check_alike(trees, is_leaf)
        raise


def concat(
    trees: Iterable[Tree],
    axis: int | None = 0,
    *,
    is_leaf: IsLeaf = None,
    out: Tree = None,
    dtype: Any = None,
    casting: Any = None,
    order: Any = None,
    scale: Any = None,
    offset: Any = None,
) -> Tree:
    """One tree whose every leaf concatenates that leaf of all the trees. See `stack`."""
    trees = as_operands(trees, "concat")
    found, structure = columns(trees, is_leaf)
    keywords = for_each_leaf(
        structure, dtype=dtype, casting=casting, order=order, scale=scale, offset=offset
    )

    def call(column: Arrays, out: Any, **rest: Any) -> Call:
        return Call(Concat(None if axis is None else index(axis)), column, out, **rest)

    try:
        return _each(joins.concat, call, found, (axis,), keywords, structure, out)
    except (TypeError, ValueError):
        check_alike(trees, is_leaf)
        raise


def take(
    tree: Tree,
    indices: Any,
    axis: int | None = 0,
    *,
    is_leaf: IsLeaf = None,
    out: Tree = None,
    dtype: Any = None,
    casting: Any = None,
    order: Any = None,
    scale: Any = None,
    offset: Any = None,
) -> Tree:
    """The same slices of every leaf, as a replay buffer's sample. See `restride.take`."""
    leaves, structure = flatten(tree, is_leaf)
    keywords = for_each_leaf(
        structure, dtype=dtype, casting=casting, order=order, scale=scale, offset=offset
    )
    adapters = {adapter_for(type(leaf)) for leaf in leaves}
    if len(adapters) == 1:
        indices = adapters.pop().as_indices(indices)
    if out is not None and hasattr(indices, "shape"):
        indices = transposes.copy(indices)  # A leaf of `out` might hold them.

    def call(leaf: Any, out: Any, **rest: Any) -> Call:
        own = adapter_for(type(leaf)).as_indices(indices)
        return Call(
            Take(None if axis is None else index(axis), tuple(own.shape), own), (leaf,), out, **rest
        )

    return _each(selections.take, call, leaves, (indices, axis), keywords, structure, out)


def unstack(tree: Tree, axis: int = 0, *, is_leaf: IsLeaf = None) -> list[Tree]:
    """The trees that `stack` would join into this one. Each leaf owns its memory."""
    leaves, structure = flatten(tree, is_leaf)
    if not leaves:
        raise ValueError("the tree has no arrays, so the number of items is unknown")
    pieces = map_leaves(lambda leaf: splits.unstack(leaf, axis=axis), structure, leaves)
    for number, column in enumerate(pieces):
        if len(column) != len(pieces[0]):
            first, odd = (path_text(structure.paths()[i]) for i in (0, number))
            raise ValueError(
                f"{odd} has size {len(column)} on axis {axis}, but {first} has {len(pieces[0])}"
            )
    return list(map(structure.unflatten, zip(*pieces, strict=True)))


def _each(
    function: Callable[..., Any],
    call: Callable[..., Call],
    inputs: list[Any],
    arguments: tuple[Any, ...],
    keywords: list[Keywords],
    structure: Structure,
    out: Tree,
) -> Tree:
    """Apply `function` to each leaf's input or, with `out`, make its `call`."""
    if out is None:

        def result(x: Any, own: Keywords) -> Any:
            return function(x, *arguments, **own)

        return structure.unflatten(map_leaves(result, structure, inputs, keywords))

    def call_for(x: Any, target: Any, own: Keywords) -> Call:
        return call(x, target, **own)

    targets = leaves_of_out(out, structure)
    write_all(map_leaves(call_for, structure, inputs, targets, keywords), structure)
    return out
