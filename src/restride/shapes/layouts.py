"""Dense and sparse layouts: how an array's elements lie in memory."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from .checks import MAX_RANK, ShapeError, abridge, commas, integer, integers
from .element_types import ElementType

Tile: TypeAlias = tuple[int | Literal["*"], ...]


class PaddingValue(enum.Enum):
    """What fills the padding of padded dimensions. The numbers are XLA's."""

    UNSET = 0
    ZERO = 1
    ONE = 2
    LOWEST = 3
    HIGHEST = 4
    UNKNOWN = 5

    @classmethod
    def of(cls, value: PaddingValue | str) -> PaddingValue:
        """The padding value with this name, such as "lowest"."""
        # Numbers are not read: XLA's 1 means zero, which nobody passing 1 expects.
        for member in cls:
            if str(value) == str(member):
                return member
        choices = ", ".join(map(str, cls))
        raise ShapeError(f"unknown padding value '{abridge(value)}'; use one of {choices}")

    def scalar(self, element_type: Any) -> np.generic:
        """The fill as a NumPy scalar of `element_type`. Unset and unknown mean zero bits."""
        element_type = ElementType.of(element_type)
        fill = np.zeros(1, element_type.dtype)
        if self is PaddingValue.ONE:
            if element_type is ElementType.s1:
                raise ShapeError("s1 holds only -1 and 0, so it cannot be padded with one")
            fill[0] = 1
        elif self is PaddingValue.LOWEST:
            fill[0] = min(element_type.extremes())
        elif self is PaddingValue.HIGHEST:
            fill[0] = max(element_type.extremes())
        scalar: np.generic = fill[0]
        return scalar

    def __str__(self) -> str:
        return self.name.lower()


@dataclass(frozen=True, init=False, repr=False)
class Layout:
    """A dense layout. It is validated when it meets a shape, or by `validate`.

    Attributes:
        minor_to_major: The dimension numbers, fastest-varying first.
        padded_dims: Each logical dimension's stored width, or nothing. Written `pad(…)`.
        padding_value: What fills those widths beyond the data. Written `fill(…)`.
        tiles: The tiles, outermost first; "*" merges a dimension into the next. Written `T(…)`.
        tail_alignment: The stored element count is rounded up to a multiple of it. Written `L(n)`.
        element_bits: Bits per stored element, or 0 for whole items. Written `E(n)`.
        memory_space: A number that only a backend interprets. Written `S(n)`.
    """

    minor_to_major: tuple[int, ...]
    padded_dims: tuple[int, ...]
    padding_value: PaddingValue
    tiles: tuple[Tile, ...]
    tail_alignment: int
    element_bits: int
    memory_space: int

    def __init__(
        self,
        minor_to_major: Iterable[int],
        *,
        padded_dims: Iterable[int] = (),
        padding_value: PaddingValue | str = PaddingValue.UNSET,
        tiles: Iterable[Iterable[int | str]] = (),
        tail_alignment: int = 1,
        element_bits: int = 0,
        memory_space: int = 0,
    ) -> None:
        if isinstance(minor_to_major, str):
            raise TypeError("Layout takes dimension numbers; read text with parse_layout")
        vars(self).update(
            minor_to_major=integers(minor_to_major, "minor_to_major"),
            padded_dims=integers(padded_dims, "padded_dims"),
            padding_value=PaddingValue.of(padding_value),
            tiles=tuple(map(_freeze_tile, tiles)),
            tail_alignment=integer(tail_alignment, "tail_alignment"),
            element_bits=integer(element_bits, "element_bits"),
            memory_space=integer(memory_space, "memory_space"),
        )

    @classmethod
    def default(cls, rank: int) -> Layout:
        """The row-major layout of this rank."""
        if rank < 0:
            raise ShapeError(f"a rank cannot be negative, got {rank}")
        return cls(range(rank - 1, -1, -1))

    @classmethod
    def from_major_to_minor(cls, major_to_minor: Iterable[int], **attributes: Any) -> Layout:
        """The layout whose dimensions lie in this order, slowest-varying first."""
        return cls(integers(major_to_minor, "major_to_minor")[::-1], **attributes)

    def replace(self, **changes: Any) -> Layout:
        """This layout with some attributes changed."""
        return dataclasses.replace(self, **changes)

    @property
    def rank(self) -> int:
        """The number of dimensions that the layout orders."""
        return len(self.minor_to_major)

    @property
    def major_to_minor(self) -> tuple[int, ...]:
        """The physical order: dimension numbers, slowest-varying first."""
        return self.minor_to_major[::-1]

    @property
    def logical_to_physical(self) -> tuple[int, ...]:
        """Each dimension's position in the physical order."""
        self.validate()
        return tuple(map(self.major_to_minor.index, range(self.rank)))

    @property
    def is_dim0_minor(self) -> bool:
        """Whether the order is column-major."""
        return all(a <= b for a, b in pairwise(self.minor_to_major))

    @property
    def is_dim0_major(self) -> bool:
        """Whether the order is row-major."""
        return all(a <= b for a, b in pairwise(self.major_to_minor))

    def minor(self, position: int) -> int:
        """The dimension at `position`, counting from the fastest-varying."""
        return self.minor_to_major[self._within_rank(position, "position")]

    def major(self, position: int) -> int:
        """The dimension at `position`, counting from the slowest-varying."""
        return self.major_to_minor[self._within_rank(position, "position")]

    def are_consecutive(self, dims: Iterable[int]) -> bool:
        """Whether these dimensions are neighbours in memory, in any order."""
        position_of = self.logical_to_physical
        positions = sorted(position_of[self._within_rank(dim, "dimension")] for dim in dims)
        return all(b - a == 1 for a, b in pairwise(positions))

    def validate(self) -> None:
        """Raise `ShapeError` unless some shape could have this layout."""
        _validate(self, self.rank)

    def problem(self, dims: Sequence[int | None]) -> str | None:
        """Why an array of these sizes cannot have this layout, or None if it can."""
        if self.rank != len(dims):
            return f"the layout has rank {self.rank}, but the array has rank {len(dims)}"
        if self.rank > MAX_RANK:
            return f"it has {self.rank} dimensions, and the limit is {MAX_RANK}"
        if sorted(self.minor_to_major) != list(range(self.rank)):
            return f"minor_to_major must name each dimension from 0 to {self.rank - 1} once"
        if self.padded_dims and len(self.padded_dims) != self.rank:
            return f"give {self.rank} padded widths or none, not {len(self.padded_dims)}"
        for dim, width in enumerate(self.padded_dims):
            if (size := dims[dim]) is None:
                return f"dimension {dim} is unbounded, so it cannot be padded"
            if width < size:
                return f"dimension {dim} needs a padded width of at least {size}, not {width}"
        if (entries := sum(map(len, self.tiles))) > MAX_RANK:
            return f"its tiles have {entries} entries, and the limit is {MAX_RANK}"
        for tile in self.tiles:
            if not tile or tile[-1] == "*":
                return f"tile ({commas(tile)}) must end in a size"
            if any(entry != "*" and entry < 1 for entry in tile):
                return f"the sizes in tile ({commas(tile)}) must be positive"
        if self.tail_alignment < 1:
            return f"L must be at least 1, not {self.tail_alignment}"
        if self.element_bits < 0:
            return f"E must be at least 0, not {self.element_bits}"
        return None

    def _within_rank(self, value: int, name: str) -> int:
        if not 0 <= integer(value, name) < self.rank:
            raise IndexError(f"{name} {value} is out of range for a layout of rank {self.rank}")
        return value

    def __str__(self) -> str:
        attributes = ""
        if self.padded_dims:
            attributes += f"pad({commas(self.padded_dims)})"
        if self.padding_value is not PaddingValue.UNSET:
            attributes += f"fill({self.padding_value})"
        if self.tiles:
            attributes += "T" + "".join(f"({commas(tile)})" for tile in self.tiles)
        if self.tail_alignment != 1:
            attributes += f"L({self.tail_alignment})"
        if self.element_bits:
            attributes += f"E({self.element_bits})"
        if self.memory_space:
            attributes += f"S({self.memory_space})"
        return "{" + commas(self.minor_to_major) + (":" if attributes else "") + attributes + "}"

    def __repr__(self) -> str:
        return f"<Layout {self}>"


@dataclass(frozen=True, init=False, repr=False)
class SparseLayout:
    """A sorted list of coordinates and their values, with room for `max_elements` entries."""

    max_elements: int

    def __init__(self, max_elements: int) -> None:
        vars(self).update(max_elements=integer(max_elements, "max_elements"))

    def validate(self) -> None:
        """Raise `ShapeError` unless some shape could have this layout."""
        _validate(self, rank=1)

    def problem(self, dims: Sequence[int | None]) -> str | None:
        """Why an array of these sizes cannot have this layout, or None if it can."""
        if self.max_elements < 0:
            return f"the maximum element count must be at least 0, not {self.max_elements}"
        if not dims:
            return "a scalar has no coordinates, so it cannot be sparse"
        return None

    def __str__(self) -> str:
        return f"sparse{{{self.max_elements}}}"

    def __repr__(self) -> str:
        return f"<SparseLayout {self}>"


def as_layout(layout: Layout | SparseLayout | str) -> Layout | SparseLayout:
    """`layout` itself, or the layout that this text describes. It is not validated."""
    if isinstance(layout, str):
        from .notation import parse_layout  # The parser builds layouts, so it imports this module.

        return parse_layout(layout, validate=False)
    if not isinstance(layout, Layout | SparseLayout):
        raise TypeError(
            f"expected a layout or its text, such as Layout((1, 0)) or '{{1,0}}', "
            f"got {type(layout).__name__}"
        )
    return layout


def _validate(layout: Layout | SparseLayout, rank: int) -> None:
    # An empty array suits every layout that suits any array of its rank.
    if problem := layout.problem((0,) * rank):
        raise ShapeError(f"invalid layout {abridge(layout)}: {problem}")


def _freeze_tile(tile: Iterable[int | str]) -> Tile:
    if isinstance(tile, str) or not isinstance(tile, Iterable):
        raise TypeError(
            f"tiles is a list of tiles, such as [(8, 128)], but holds {abridge(repr(tile))}"
        )
    entries: Iterable[Any] = tile
    return tuple("*" if entry == "*" else integer(entry, "tiles") for entry in entries)
