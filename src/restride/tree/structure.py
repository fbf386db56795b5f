"""Take trees apart with optree, and say where they disagree."""

import re
from collections.abc import Callable, Sequence
from operator import countOf, itemgetter
from typing import Any

from restride.dispatch.numpy_arrays import ADAPTER as NUMPY
from restride.dispatch.registry import adapter_for
from restride.threads import NO_FORK, import_late
from restride.tree.nodes import INSIDE, NAMESPACE, adopt, follow_late_registrations

Tree = Any
Structure = Any
"""An `optree.PyTreeSpec`."""
Column = tuple[Any, ...]
"""What each of several trees has in one place."""
IsLeaf = Callable[[Any], bool] | None

_FEW_FIELDS = 4


def flatten(tree: Tree, is_leaf: IsLeaf = None) -> tuple[list[Any], Structure]:
    """The leaves in the tree's own order. None is structure, and not a leaf."""
    optree = import_late("optree")
    follow_late_registrations()
    while True:
        # The mode belongs to our namespace alone, and the lock keeps other threads from ending it.
        with NO_FORK, optree.dict_insertion_ordered(True, namespace=NAMESPACE):
            leaves, structure = optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)
        if not any([adopt(cls) for cls in set(map(type, leaves))]):
            return leaves, structure


def columns(trees: tuple[Tree, ...], is_leaf: IsLeaf = None) -> tuple[list[Column], Structure]:
    """For each leaf of the first tree, what every tree has in that place."""
    leaves, structure = flatten(trees[0], is_leaf)
    try:
        found = _columns(trees, structure)
    except (KeyError, ValueError):
        check_alike(trees, is_leaf)
        raise ValueError("the trees differ in structure") from None
    # Where the first tree has an array, another's list would pass for one. Other joins fail.
    risky = set(filter(_joins_lists, set(map(type, leaves))))
    if not risky:
        return found, structure
    for column in found:
        first = type(column[0])
        if first in risky and countOf(map(type, column), first) < len(column):
            samples = dict(zip(map(type, column), column, strict=True)).values()
            if not all([flatten(sample, is_leaf)[1].is_leaf() for sample in samples]):
                check_alike(trees, is_leaf)
    return found, structure


def _joins_lists(cls: type) -> bool:
    try:
        return cls not in (int, float, bool) and adapter_for(cls).takes(NUMPY)
    except TypeError:  # The join will refuse it again, and name the leaf.
        return False


def _columns(nodes: Column, structure: Structure) -> list[Column]:
    """optree takes a tree at a time, which for the plainest nodes is several times slower."""
    cls, count, keys = structure.type, len(nodes), structure.entries()
    if (
        cls not in (dict, tuple)
        or not keys
        or countOf(map(type, nodes), cls) < count
        or countOf(map(len, nodes), len(keys)) < count
    ):
        return list(zip(*map(structure.flatten_up_to, nodes), strict=True))
    if len(keys) <= _FEW_FIELDS:
        fields = [tuple(map(itemgetter(key), nodes)) for key in keys]
    else:
        fields = list(zip(*map(itemgetter(*keys), nodes), strict=True))
    if structure.is_one_level():
        return fields
    pairs = zip(fields, structure.children(), strict=True)
    return [
        leaf
        for field, child in pairs
        for leaf in ([field] if child.is_leaf() else _columns(field, child))
    ]


def leaves_of_out(out: Tree, structure: Structure) -> list[Any]:
    _, found = flatten(out)
    if difference := _first_difference(structure, found, ()):
        path, wanted, given = difference
        raise ValueError(f"at {path_text(path)}: out has {given}, but the result has {wanted}")
    return structure.flatten_up_to(out)  # type: ignore[no-any-return]


def map_leaves(
    function: Callable[..., Any], structure: Structure, *values: Sequence[Any]
) -> list[Any]:
    """`map` over sequences that have an entry for each leaf. An error names the leaf's path."""
    results: list[Any] = []
    try:
        results.extend(map(function, *values))
    except (TypeError, ValueError, IndexError) as error:
        cls = next(each for each in (TypeError, ValueError, IndexError) if isinstance(error, each))
        reason = re.sub(r"\boperand(?=s? )", "item", str(error))
        raise cls(f"at {path_text(structure.paths()[len(results)])}: {reason}") from error
    return results


def path_text(path: Sequence[Any]) -> str:
    return "tree" + "".join(f"[{key!r}]" for key in path if key is not INSIDE)


def check_alike(trees: Sequence[Tree], is_leaf: IsLeaf) -> None:
    """Raise if a tree differs from the first. It is slow, so it serves to explain an error."""
    _, expected = flatten(trees[0], is_leaf)
    for number, tree in enumerate(trees):
        if difference := _first_difference(expected, flatten(tree, is_leaf)[1], ()):
            path, wanted, found = difference
            raise ValueError(
                f"at {path_text(path)}: item {number} has {found}, but item 0 has {wanted}"
            ) from None


def _first_difference(
    expected: Structure, found: Structure, path: tuple[Any, ...]
) -> tuple[tuple[Any, ...], str, str] | None:
    if expected.is_leaf() and found.is_leaf():
        return None
    if expected.is_leaf() or found.is_leaf() or not expected.one_level() <= found.one_level():
        return path, _node_text(expected), _node_text(found)
    children = dict(zip(found.entries(), found.children(), strict=True))
    for key, child in zip(expected.entries(), expected.children(), strict=True):
        if difference := _first_difference(child, children[key], (*path, key)):
            return difference
    return None


def _node_text(node: Structure) -> str:
    if node.is_leaf():
        return "an array"
    if node.type is type(None):
        return "None"
    if issubclass(node.type, dict):
        return f"a {node.type.__name__} with keys {node.entries()}"
    return f"a {node.type.__name__} with {node.num_children} items"
