"""Take trees apart with optree, and say where they disagree."""

from collections.abc import Callable, Sequence
from typing import Any

from restride.threads import NO_FORK, import_late

Tree = Any
Structure = Any
"""An `optree.PyTreeSpec`."""


def flatten(tree: Tree) -> tuple[list[Any], Structure]:
    """The leaves in the tree's own order. None is structure, and not a leaf."""
    optree = import_late("optree")
    # The mode belongs to our namespace alone, and the lock keeps other threads from ending it.
    with NO_FORK, optree.dict_insertion_ordered(True, namespace="restride"):
        leaves, structure = optree.tree_flatten(tree, namespace="restride")
    return leaves, structure


def columns(trees: Sequence[Tree]) -> tuple[list[tuple[Any, ...]], Structure]:
    """For each leaf of the first tree, that leaf of every tree."""
    optree = import_late("optree")
    structure = optree.tree_structure(trees[0])
    try:
        found = list(zip(*map(structure.flatten_up_to, trees), strict=True))
    except ValueError:
        raise _mismatch(trees, structure) from None
    # Where the first tree has a leaf, `flatten_up_to` lets another have a whole subtree.
    for column in found:
        if len(set(map(type, column))) > 1 and not optree.all_leaves(column):
            raise _mismatch(trees, structure)
    return found, structure


def map_leaves(
    function: Callable[[Any], Any], leaves: Sequence[Any], structure: Structure
) -> list[Any]:
    """Apply `function` to each leaf. An error names the leaf's path."""
    results: list[Any] = []
    try:
        results.extend(map(function, leaves))
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        reason = str(error).replace("operand", "item")
        raise kind(f"at {path_text(structure.paths()[len(results)])}: {reason}") from error
    return results


def path_text(path: Sequence[Any]) -> str:
    return "tree" + "".join(f"[{key!r}]" for key in path)


def _mismatch(trees: Sequence[Tree], expected: Structure) -> ValueError:
    structure_of = import_late("optree").tree_structure
    for number, tree in enumerate(trees):
        if difference := _first_difference(expected, structure_of(tree), ()):
            path, wanted, found = difference
            return ValueError(
                f"at {path_text(path)}: item {number} has {found}, but item 0 has {wanted}"
            )
    return ValueError("the trees differ in structure")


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
    contents = (
        f"keys {node.entries()}" if issubclass(node.type, dict) else f"{node.num_children} items"
    )
    return f"a {node.type.__name__} with {contents}"
