"""Teach optree the containers that it does not know, as each is first seen.

Every use of another library's private registry is here.
"""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from restride.threads import NO_FORK, import_late

NAMESPACE = "restride"
INSIDE = ...
"""The entry of a mapping's or a dataclass's one child, a dict. Paths leave it out."""

Flatten = Callable[[Any], tuple[Iterable[Any], Any, Iterable[Any] | None]]
Unflatten = Callable[[Any, Any], Any]

ADOPTED: dict[type, Flatten] = {}
_PLAIN = bool, int, float, complex, str, bytes, list, tuple, dict


def adopt(cls: type) -> bool:
    """Whether this call made the type a node."""
    is_array = hasattr(cls, "__array__") or hasattr(cls, "__array_namespace__")
    if is_array or cls in _PLAIN:
        return False
    with NO_FORK:
        optree = import_late("optree")
        if optree.register_pytree_node.get(cls, namespace=NAMESPACE) or not (way := _way(cls)):
            return False
        flatten, unflatten = way
        optree.register_pytree_node(cls, flatten, unflatten, namespace=NAMESPACE)
        ADOPTED[cls] = flatten
    return True


def follow_late_registrations() -> None:
    """Forget a mapping or dataclass that another library has since registered, to use its way."""
    for cls in [cls for cls in list(ADOPTED) if has_inside(cls) and _registered_way(cls)]:
        with NO_FORK:
            if ADOPTED.pop(cls, None):
                import_late("optree").unregister_pytree_node(cls, namespace=NAMESPACE)


def _registered_way(cls: type) -> tuple[Flatten, Unflatten] | None:
    for key, entry in list(import_late("optree.registry")._NODETYPE_REGISTRY.items()):
        if isinstance(key, tuple) and key[1] is cls and key[0] != NAMESPACE:
            return entry.flatten_func, entry.unflatten_func
    if "jax" in sys.modules and sys.modules["jax"].tree_util.is_tree_node(cls):
        return _flatten_with_jax, lambda structure, children: structure.unflatten(children)
    if node := getattr(sys.modules.get("torch.utils._pytree"), "SUPPORTED_NODES", {}).get(cls):
        return partial(_flatten_with_torch, node), partial(_unflatten_with_torch, node)
    return None


def _way(cls: type) -> tuple[Flatten, Unflatten] | None:
    if way := _registered_way(cls):
        return way
    if issubclass(cls, Mapping):
        return _flatten_mapping, lambda _, inside: _mapping(cls, *inside)
    if dataclasses.is_dataclass(cls):
        return _flatten_dataclass, lambda _, inside: _dataclass(cls, *inside)
    return None


def has_inside(cls: type) -> bool:
    return ADOPTED.get(cls) in (_flatten_mapping, _flatten_dataclass)


def _flatten_mapping(x: Any) -> tuple[list[Any], None, list[Any]]:
    return [dict(x)], None, [INSIDE]


def _flatten_dataclass(x: Any) -> tuple[list[Any], None, list[Any]]:
    return [{field.name: getattr(x, field.name) for field in dataclasses.fields(x)}], None, [INSIDE]


def _flatten_with_jax(x: Any) -> tuple[list[Any], Any, list[Any]]:
    flatten = sys.modules["jax"].tree.flatten_with_path
    pairs, structure = flatten(x, is_leaf=lambda part: part is not x)
    return [child for _, child in pairs], structure, [_entry(key) for (key,), _ in pairs]


def _flatten_with_torch(node: Any, x: Any) -> tuple[list[Any], Any, list[Any] | None]:
    if node.flatten_with_keys_fn is None:
        children, context = node.flatten_fn(x)
        return children, context, None
    pairs, context = node.flatten_with_keys_fn(x)
    return [child for _, child in pairs], context, [_entry(key) for key, _ in pairs]


def _unflatten_with_torch(node: Any, context: Any, children: Any) -> Any:
    return node.unflatten_fn(children, context)


def _entry(key: Any) -> Any:
    """Both libraries have a class for each of an attribute, a key and an index."""
    return next((getattr(key, name) for name in ("name", "key", "idx") if hasattr(key, name)), key)


def _mapping(cls: Any, items: dict[Any, Any]) -> Any:
    """A plain dict, unless the type can be made from one."""
    with suppress(TypeError, ValueError):
        if list(made := cls(items)) == list(items):
            return made
    return items


def _dataclass(cls: type, fields: dict[str, Any]) -> Any:
    """Skips `__post_init__`, which is meant for one sample and might refuse or change a batch."""
    made: Any = object.__new__(cls)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made


@dataclasses.dataclass
class Adoption:
    """Unpickling one adopts its type, as a structure that follows it in the pickle needs."""

    cls: type

    def __reduce__(self) -> tuple[Any, ...]:
        return adopt, (self.cls,)
