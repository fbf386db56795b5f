"""Share out a call's keywords among the leaves of a tree."""

from collections.abc import Iterator, Mapping
from typing import Any

from restride.tree.nodes import INSIDE
from restride.tree.structure import Structure, path_text

Keywords = dict[str, Any]
_MAY_BE_TUPLES = "pad", "pad_to", "scale", "offset"


def for_each_leaf(structure: Structure, **keywords: Any) -> list[Keywords]:
    """A keyword is one value for all, or a tuple or dict that follows the tree's fields.

    Those that are None or missing are left out.
    """
    given = {name: value for name, value in keywords.items() if value is not None}
    following = [name for name, value in given.items() if isinstance(value, tuple | Mapping)]
    if not following:
        return [given] * structure.num_leaves
    every = [
        {name: given[name] for name in given if name not in following}
        for _ in range(structure.num_leaves)
    ]
    for name in following:
        for own, value in zip(every, _values(structure, name, given[name], ()), strict=True):
            if value is not None:
                own[name] = value
    if "pad" in following:
        # One `pad_to` or `pad_side` for all leaves applies only to those that are padded.
        shared = {"pad_to", "pad_side"} - {*following}
        for own in every:
            if "pad" not in own:
                for name in shared:
                    own.pop(name, None)
    return every


def _values(node: Structure, name: str, value: Any, path: tuple[Any, ...]) -> Iterator[Any]:
    """The keyword's value for each leaf under the node."""
    if node.is_leaf() or not node.num_leaves or not isinstance(value, tuple | Mapping):
        yield from [value] * node.num_leaves
        return
    keys, children = _fields(node), node.children()
    if keys == [INSIDE]:
        if isinstance(value, tuple) and not issubclass(node.type, Mapping):
            value = _by_position(children[0].entries(), name, value, path)
        yield from _values(children[0], name, value, path)
        return
    if isinstance(value, tuple) and issubclass(node.type, Mapping):
        if name not in _MAY_BE_TUPLES:
            raise TypeError(f"{path_text(path)} has the keys {keys}, so give {name}= as a dict")
        yield from [value] * node.num_leaves
        return
    fields = _by_position(keys, name, value, path) if isinstance(value, tuple) else value
    if unknown := [key for key in fields if key not in keys]:
        raise ValueError(f"{name}= has the key {unknown[0]!r}, but {path_text(path)} has {keys}")
    for key, child in zip(keys, children, strict=True):
        yield from _values(child, name, fields.get(key), (*path, key))


def _fields(node: Structure) -> list[Any]:
    return list(getattr(node.type, "_fields", None) or node.entries())


def _by_position(keys: list[Any], name: str, values: tuple[Any, ...], path: Any) -> Keywords:
    if len(values) != len(keys):
        raise ValueError(
            f"{name}= has {len(values)} entries, but {path_text(path)} has {len(keys)} fields; "
            "give a value or None for each"
        )
    return dict(zip(keys, values, strict=True))
