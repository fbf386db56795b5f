"""The shapes that are not arrays: tuples, tokens, opaque values and programs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias, final

from .arrays import Shape
from .base import BaseShape, as_shape
from .checks import MAX_NESTING, ShapeError, abridge

NAME_PATTERN = r"[A-Za-z_][A-Za-z0-9_.\-]*"
_POINTER_BYTES = 8
_INDEX_EVERY = 5
"""XLA numbers the elements of a long tuple at this interval, in comments."""


@final
@dataclass(frozen=True, repr=False)
class TokenShape(BaseShape):
    """The shape of a token, which orders side effects and holds no data."""

    _kind = "handle"
    nbytes = 0

    def text(self, *, layouts: bool = True) -> str:
        return "token[]"


@final
@dataclass(frozen=True, repr=False)
class OpaqueShape(BaseShape):
    """The shape of a pointer to something that only a backend understands."""

    _kind = "handle"
    nbytes = _POINTER_BYTES

    def text(self, *, layouts: bool = True) -> str:
        return "opaque[]"


@final
@dataclass(frozen=True, init=False, repr=False)
class TupleShape(BaseShape):
    """A sequence of shapes, each given as a shape or its text."""

    _kind = "tuple"

    elements: tuple[ValueShape, ...]
    _depth: int = field(compare=False)

    def __init__(self, elements: Iterable[BaseShape | str] = ()) -> None:
        shapes = _value_shapes(elements)
        depth = 1 + max((s._depth for s in shapes if isinstance(s, TupleShape)), default=0)
        if depth > MAX_NESTING:
            raise ShapeError(f"tuples nest at most {MAX_NESTING} levels deep")
        vars(self).update(elements=shapes, _depth=depth)

    @property
    def nbytes(self) -> int:
        """The size of the tuple's own table of pointers, without its elements' memory."""
        return _POINTER_BYTES * len(self.elements)

    def text(self, *, layouts: bool = True) -> str:
        texts = [element.text(layouts=layouts) for element in self.elements]
        for position in range(_INDEX_EVERY, len(texts), _INDEX_EVERY):
            texts[position] = f"/*index={position}*/{texts[position]}"
        return f"({', '.join(texts)})"

    def __len__(self) -> int:
        return len(self.elements)

    def __iter__(self) -> Iterator[ValueShape]:
        return iter(self.elements)

    def __getitem__(self, position: int) -> ValueShape:
        return self.elements[position]

    @property
    def _children(self) -> tuple[BaseShape, ...]:
        return self.elements

    def _map_arrays(self, change: Callable[[Shape], Shape]) -> TupleShape:
        return TupleShape(element._map_arrays(change) for element in self.elements)


@final
@dataclass(frozen=True, init=False, repr=False)
class ProgramShape(BaseShape):
    """The signature of a computation. A parameter's name is None where it is unknown."""

    _kind = "program"

    parameters: tuple[ValueShape, ...]
    result: ValueShape
    names: tuple[str | None, ...]

    def __init__(
        self,
        parameters: Iterable[BaseShape | str],
        result: BaseShape | str,
        names: Iterable[str | None] = (),
    ) -> None:
        shapes = _value_shapes(parameters)
        names = tuple(names) or (None,) * len(shapes)
        if len(names) != len(shapes):
            raise ShapeError(f"give {len(shapes)} parameter names or none, not {len(names)}")
        for name in names:
            if name is not None and not re.fullmatch(NAME_PATTERN, name):
                raise ShapeError(
                    f"'{abridge(name)}' cannot name a parameter; start with a letter or '_', "
                    "and continue with letters, digits, '_', '.' or '-'"
                )
        vars(self).update(parameters=shapes, result=as_value_shape(result), names=names)

    def text(self, *, layouts: bool = True) -> str:
        parameters = ", ".join(
            f"{name or '(unknown)'}: {shape.text(layouts=layouts)}"
            for name, shape in zip(self.names, self.parameters, strict=True)
        )
        return f"({parameters}) -> {self.result.text(layouts=layouts)}"

    def __str__(self) -> str:
        return self.text(layouts=False)

    @property
    def _children(self) -> tuple[BaseShape, ...]:
        return *self.parameters, self.result

    def _map_arrays(self, change: Callable[[Shape], Shape]) -> ProgramShape:
        *parameters, result = (child._map_arrays(change) for child in self._children)
        return ProgramShape(parameters, result, self.names)


ValueShape: TypeAlias = Shape | TupleShape | TokenShape | OpaqueShape
AnyShape: TypeAlias = ValueShape | ProgramShape


def as_value_shape(shape: BaseShape | str) -> ValueShape:
    """Like `as_shape`, where a program shape will not do."""
    shape = as_shape(shape)
    if isinstance(shape, ProgramShape):
        raise ShapeError(
            f"expected the shape of a value, got the program shape {abridge(shape)}; "
            "use its .parameters or .result"
        )
    return shape


def _value_shapes(shapes: Iterable[BaseShape | str]) -> tuple[ValueShape, ...]:
    if isinstance(shapes, str):
        raise TypeError("expected a list of shapes, got one string; read text with parse_shape")
    return tuple(map(as_value_shape, shapes))
