"""Take trees apart with optree, and say where they disagree."""

from collections.abc import Callable, Sequence
from typing import Any

from restride.threads import NO_FORK, import_late
from restride.tree.nodes import INSIDE, NAMESPACE, adopt

Tree = Any
Structure = Any
"""An `optree.PyTreeSpec`."""


IsLeaf = Callable[[Any], bool] | None


def flatten(tree: Tree, is_leaf: IsLeaf = None) -> tuple[list[Any], Structure]:
    """The leaves in the tree's own order. None is structure, and not a leaf."""
    optree = import_late("optree")
    while True:
        # The mode belongs to our namespace alone, and the lock keeps other threads from ending it.
        with NO_FORK, optree.dict_insertion_ordered(True, namespace=NAMESPACE):
            leaves, structure = optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)
        if not any([adopt(kind) for kind in set(map(type, leaves))]):
            return leaves, structure


def columns(
    trees: Sequence[Tree], is_leaf: IsLeaf = None
) -> tuple[list[tuple[Any, ...]], Structure]:
    """For each leaf of the first tree, that leaf of every tree."""
    _, structure = flatten(trees[0], is_leaf)
    try:
        found = list(zip(*map(structure.flatten_up_to, trees), strict=True))
    except ValueError:
        raise _mismatch(trees, structure, is_leaf) from None
    # Where the first tree has a leaf, `flatten_up_to` lets another have a whole subtree.
    for column in found:
        if len(set(map(type, column))) > 1:
            samples = dict(zip(map(type, column), column, strict=True)).values()
            if not all(flatten(sample, is_leaf)[1].is_leaf() for sample in samples):
                raise _mismatch(trees, structure, is_leaf)
    return found, structure


def leaves_of_out(out: Tree, structure: Structure) -> list[Any]:
    _, found = flatten(out)
    if difference := _first_difference(structure, found, ()):
        path, wanted, given = difference
        raise ValueError(f"at {path_text(path)}: out has {given}, but the result has {wanted}")
    return structure.flatten_up_to(out)  # type: ignore[no-any-return]


def map_leaves(
    function: Callable[[Any], Any], leaves: Sequence[Any], structure: Structure
) -> list[Any]:
    """Apply `function` to each leaf. An error names the leaf's path."""
    results: list[Any] = []
    try:
        results.extend(map(function, leaves))
    except (TypeError, ValueError, IndexError) as error:
        kind = next(each for each in (TypeError, ValueError, IndexError) if isinstance(error, each))
        reason = str(error).replace("operand", "item")
        raise kind(f"at {path_text(structure.paths()[len(results)])}: {reason}") from error
    return results


def path_text(path: Sequence[Any]) -> str:
    return "tree" + "".join(f"[{key!r}]" for key in path if key is not INSIDE)


def _mismatch(trees: Sequence[Tree], expected: Structure, is_leaf: IsLeaf) -> ValueError:
    for number, tree in enumerate(trees):
        if difference := _first_difference(expected, flatten(tree, is_leaf)[1], ()):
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
