"""What every kind of shape can do, written once in terms of the arrays inside it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, ClassVar, Self, TypeAlias, cast

from .checks import ShapeError, abridge
from .layouts import Layout

if TYPE_CHECKING:
    from .arrays import Shape
    from .composites import AnyShape

Path: TypeAlias = tuple[int, ...]


class BaseShape(ABC):
    """An array, tuple, token, opaque or program shape. Shapes are immutable and hashable."""

    # Layouts can be compared and copied only between shapes of the same kind.
    _kind: ClassVar[str]

    @abstractmethod
    def text(self, *, layouts: bool = True) -> str:
        """The shape in XLA's notation, with or without its layouts."""

    @property
    def is_dense(self) -> bool:
        """Whether this is an array with a dense layout."""
        return False

    @property
    def is_sparse(self) -> bool:
        """Whether this is an array with a sparse layout."""
        return False

    @property
    def is_padded(self) -> bool:
        """Whether this is an array with a padded dimension wider than its size."""
        return False

    @property
    def has_layout(self) -> bool:
        """Whether every array inside has a layout."""
        return all(array.layout is not None for array in self.arrays())

    def subshapes(self, path: Path = ()) -> Iterator[tuple[Path, AnyShape]]:
        """This shape and every shape inside it, in pre-order, with paths that start at `path`."""
        yield path, cast("AnyShape", self)
        for position, child in enumerate(self._children):
            yield from child.subshapes((*path, position))

    def arrays(self) -> Iterator[Shape]:
        """Every array shape inside, from left to right."""
        for child in self._children:
            yield from child.arrays()

    def validate(self, *, allow_missing_layouts: bool = False) -> None:
        """Raise `ShapeError` unless every array inside has a valid layout."""
        for array in self.arrays():
            array.validate(allow_missing_layouts=allow_missing_layouts)

    def is_compatible(self, other: BaseShape | str) -> bool:
        """Whether the two agree in structure, element types and sizes, whatever their layouts."""
        ours, theirs = (
            [(path, node._contents) for path, node in shape.subshapes()]
            for shape in (self, as_shape(other))
        )
        return ours == theirs

    def layouts_equal(self, other: BaseShape | str) -> bool:
        """Whether the two agree in structure, ranks and layouts, whatever their sizes and types."""
        other = as_shape(other)
        return self._structure() == other._structure() and all(
            (ours.rank, ours.layout) == (theirs.rank, theirs.layout)
            for ours, theirs in zip(self.arrays(), other.arrays(), strict=True)
        )

    def without_layout(self) -> Self:
        """This shape with every layout removed."""
        return self._map_arrays(lambda array: array.with_layout(None, validate=False))

    def with_default_layout(self) -> Self:
        """This shape with every array dense and row-major. Padding and tiles are kept."""

        def reset(array: Shape) -> Shape:
            layout = Layout.default(array.rank)
            if isinstance(array.layout, Layout):
                layout = array.layout.replace(minor_to_major=layout.minor_to_major)
            return array.with_layout(layout, validate=False)

        return self._map_arrays(reset)

    def with_layouts_from(self, source: BaseShape | str) -> Self:
        """This shape with the layouts of `source`, which must have the same structure."""
        source = as_shape(source)
        refusal = f"cannot copy layouts from {abridge(source)} to {abridge(self)}"
        if self._structure() != source._structure():
            raise ShapeError(f"{refusal}: their structures differ")
        donors = source.arrays()

        def adopt(array: Shape) -> Shape:
            donor = next(donors)
            if donor.layout is not None and donor.rank != array.rank:
                raise ShapeError(f"{refusal}: ranks {donor.rank} and {array.rank} differ")
            return array.with_layout(donor.layout)

        return self._map_arrays(adopt)

    @property
    def _children(self) -> tuple[BaseShape, ...]:
        return ()

    @property
    def _contents(self) -> object:
        """What this node must share with its counterpart in a compatible shape."""
        return type(self)

    def _map_arrays(self, change: Callable[[Shape], Shape]) -> Self:
        """This shape with `change` applied to each array, from left to right."""
        return self

    def _structure(self) -> list[tuple[Path, str]]:
        return [(path, node._kind) for path, node in self.subshapes()]

    def _repr_svg_(self) -> str:
        from .pictures import draw_svg

        return draw_svg(self)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.text()}>"


def as_shape(shape: BaseShape | str) -> AnyShape:
    """`shape` itself, or the shape that this text describes."""
    if isinstance(shape, str):
        from .notation import parse_shape  # The parser builds shapes, so it imports this module.

        return parse_shape(shape)
    if not isinstance(shape, BaseShape):
        raise TypeError(
            f"expected a shape or its text, such as 'f32[3,5]', got {type(shape).__name__}; "
            "shape_of(x) gives the shape of an array"
        )
    return cast("AnyShape", shape)
