"""A value for every subshape of a shape."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from copy import copy, deepcopy
from typing import Any, Generic, NamedTuple, TypeVar

from .base import BaseShape, Path
from .checks import ShapeError, abridge, integers
from .composites import TupleShape, ValueShape, as_value_shape

T = TypeVar("T")
U = TypeVar("U")


class IndexEntry(NamedTuple):
    """One row of a tree's index table, in which the children of a tuple are adjacent."""

    node: int
    """The node's position in pre-order."""
    first_child: int
    """The row of the node's first child."""
    child_count: int


class ShapeTree(Generic[T]):
    """A mutable tree with one value for each subshape of `shape`, tuples included.

    A node is addressed by its path of child positions: `tree[1, 0]`, or `tree[()]` for the root.
    Iteration gives (path, value) pairs in pre-order. Every node starts with its own deep copy of
    `value`; values stored later are held by reference, as in a list.
    """

    def __init__(self, shape: BaseShape | str = "()", value: Any = None) -> None:
        self._shape = as_value_shape(shape)
        self._nodes = tuple(self._shape.subshapes())
        self._table = _index_table(self._shape)
        self._values: list[T] = [deepcopy(value) for _ in self._nodes]

    @classmethod
    def from_values(cls, shape: BaseShape | str, values: Iterable[T]) -> ShapeTree[T]:
        """The tree that holds these values, one for each node in pre-order."""
        tree = cls(shape)
        values = list(values)
        if len(values) != len(tree):
            raise ShapeError(
                f"{abridge(tree.shape)} has {len(tree)} nodes, got {len(values)} values"
            )
        tree._values = values
        return tree

    @property
    def shape(self) -> ValueShape:
        """The shape whose subshapes are the nodes."""
        return self._shape

    @property
    def index_table(self) -> tuple[IndexEntry, ...]:
        """The table that finds a node in time proportional to its depth."""
        return self._table

    @property
    def leaf_count(self) -> int:
        """The number of nodes that are not tuples."""
        return sum(1 for _ in self.leaves())

    def replace_shape(self, shape: BaseShape | str) -> None:
        """Refer to `shape`, which must equal the present one, so that trees can share it."""
        shape = as_value_shape(shape)
        if shape != self._shape:
            raise ShapeError(
                f"{abridge(shape)} differs from the tree's shape {abridge(self._shape)}; "
                "build a new tree with ShapeTree.from_values"
            )
        self._shape = shape

    def find(self, path: Iterable[int] | int) -> int:
        """The node's position in pre-order. Raises `IndexError` if there is no such node."""
        path = integers(path, "path")
        entry = self._table[0]
        for depth, step in enumerate(path):
            if not 0 <= step < entry.child_count:
                raise IndexError(
                    f"no node at {abridge(path)} in {abridge(self._shape)}: "
                    f"the node at {path[:depth]} has {entry.child_count} children"
                )
            entry = self._table[entry.first_child + step]
        return entry.node

    def subshape(self, path: Iterable[int] | int) -> ValueShape:
        """The shape of the node at `path`."""
        _, shape = self._nodes[self.find(path)]
        return as_value_shape(shape)

    def is_leaf(self, path: Iterable[int] | int) -> bool:
        """Whether the node is not a tuple. An empty tuple has no children, yet is no leaf."""
        return not isinstance(self.subshape(path), TupleShape)

    def leaves(self, *, reverse: bool = False) -> Iterator[tuple[Path, T]]:
        """The (path, value) pairs of the leaves."""
        for position in self._positions(reverse):
            path, shape = self._nodes[position]
            if not isinstance(shape, TupleShape):
                yield path, self._values[position]

    def visit(self, visitor: Callable[[Path, T], object], *, post_order: bool = False) -> None:
        """Call `visitor(path, value)` on each node, until it raises.

        As in XLA, post-order is pre-order reversed, so children come from right to left.
        """
        for path, value in self._items(post_order):
            visitor(path, value)

    def update(self, change: Callable[[Path, T], T], *, post_order: bool = False) -> None:
        """Like `visit`, but each node's value becomes `change(path, value)` as it is reached."""
        for path, value in self._items(post_order):
            self[path] = change(path, value)

    def map(self, function: Callable[[T], U]) -> ShapeTree[U]:
        """A new tree that holds `function(value)` for each value."""
        tree: ShapeTree[Any] = self.copy()
        tree._values = [function(value) for value in self._values]
        return tree

    def subtree(self, path: Iterable[int] | int) -> ShapeTree[T]:
        """A new tree whose root is the node at `path`."""
        tree: ShapeTree[T] = ShapeTree(self.subshape(path))
        start = self.find(path)
        tree._values = self._values[start : start + len(tree)]
        return tree

    def copy_subtree(
        self,
        source: ShapeTree[T],
        source_path: Iterable[int] | int = (),
        path: Iterable[int] | int = (),
    ) -> None:
        """Overwrite the subtree at `path` with the compatible one at `source_path` of `source`."""
        donor = source.subtree(source_path)
        shape = self.subshape(path)
        if not shape.is_compatible(donor.shape):
            raise ShapeError(
                f"cannot copy a subtree of shape {abridge(donor.shape)} over one of shape "
                f"{abridge(shape)}: structure, element types and sizes must agree"
            )
        start = self.find(path)
        self._values[start : start + len(donor)] = donor._values

    def copy(self) -> ShapeTree[T]:
        """A tree with the same values, whose nodes can be set without affecting this one."""
        return copy(self)

    def _positions(self, reverse: bool) -> range:
        return range(len(self))[:: -1 if reverse else 1]

    def _items(self, reverse: bool) -> Iterator[tuple[Path, T]]:
        return ((self._nodes[i][0], self._values[i]) for i in self._positions(reverse))

    def __copy__(self) -> ShapeTree[T]:
        tree = object.__new__(type(self))
        vars(tree).update(vars(self), _values=list(self._values))
        return tree

    def __getitem__(self, path: Iterable[int] | int) -> T:
        return self._values[self.find(path)]

    def __setitem__(self, path: Iterable[int] | int, value: T) -> None:
        self._values[self.find(path)] = value

    def __contains__(self, path: Iterable[int] | int) -> bool:
        try:
            self.find(path)
        except IndexError:
            return False
        return True

    def __len__(self) -> int:
        return len(self._nodes)

    def __iter__(self) -> Iterator[tuple[Path, T]]:
        return self._items(reverse=False)

    def __reversed__(self) -> Iterator[tuple[Path, T]]:
        return self._items(reverse=True)

    def __eq__(self, other: object) -> bool:
        """Whether the trees have the same paths and values, whatever their arrays' shapes."""
        return list(self) == list(other) if isinstance(other, ShapeTree) else NotImplemented

    def __repr__(self) -> str:
        return f"ShapeTree.from_values({str(self._shape)!r}, {self._values!r})"


def _index_table(root: ValueShape) -> tuple[IndexEntry, ...]:
    rows: dict[int, IndexEntry] = {}
    reserved = 1

    def visit(shape: ValueShape, row: int) -> None:
        nonlocal reserved
        children = shape.elements if isinstance(shape, TupleShape) else ()
        # Rows are filled in pre-order, so the number filled so far is the node's position.
        rows[row] = IndexEntry(len(rows), reserved, len(children))
        reserved += len(children)
        for child_row, child in enumerate(children, rows[row].first_child):
            visit(child, child_row)

    visit(root, 0)
    return tuple(rows[row] for row in range(reserved))
