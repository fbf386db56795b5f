"""Join like trees leaf by leaf, and take a batch apart again."""

from collections.abc import Callable, Iterable
from typing import Any

from restride.public import joins, splits
from restride.public.calls import as_operands
from restride.tree.structure import Tree, columns, flatten, map_leaves, path_text


def stack(trees: Iterable[Tree], axis: int = 0, *, pad: Any = None) -> Tree:
    """One tree whose every leaf stacks that leaf of all the trees. See `restride.stack`."""
    return _joined(lambda column: joins.stack(column, axis, pad=pad), trees, "stack")


def concat(trees: Iterable[Tree], axis: int | None = 0) -> Tree:
    """One tree whose every leaf concatenates that leaf of all the trees."""
    return _joined(lambda column: joins.concat(column, axis), trees, "concat")


def unstack(tree: Tree, axis: int = 0) -> list[Tree]:
    """The trees that `stack` would join into this one. Each leaf owns its memory."""
    leaves, structure = flatten(tree)
    if not leaves:
        raise ValueError("the tree has no arrays, so the number of items is unknown")
    pieces = map_leaves(lambda leaf: splits.unstack(leaf, axis=axis), leaves, structure)
    for number, column in enumerate(pieces):
        if len(column) != len(pieces[0]):
            first, odd = (path_text(structure.paths()[i]) for i in (0, number))
            raise ValueError(
                f"{odd} has size {len(column)} on axis {axis}, but {first} has {len(pieces[0])}"
            )
    return list(map(structure.unflatten, zip(*pieces, strict=True)))


def _joined(join: Callable[[Any], Any], trees: Iterable[Tree], name: str) -> Tree:
    found, structure = columns(as_operands(trees, name))
    return structure.unflatten(map_leaves(join, found, structure))
