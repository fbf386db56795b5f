"""The shape of one array: its element type, its sizes and its layout."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, cast, final

from .base import BaseShape, as_shape
from .checks import INT64_MAX, MAX_RANK, ShapeError, abridge, commas, integer, integers
from .element_types import ElementType
from .layouts import Layout, SparseLayout, as_layout
from .tiling import Tiling, within

_COORDINATE_BYTES = 8


@final
@dataclass(frozen=True, init=False, repr=False)
class Shape(BaseShape):
    """The shape of an array.

    Args:
        element_type: An `ElementType`, its name, or a dtype.
        dims: The sizes. None stands for an unbounded dimension, written `?`.
        layout: A layout or its text. The default is row-major, and None means no layout.
        dynamic: For each dimension, whether its size is only an upper bound, written `<=n`.
        validate: Whether to check now that the layout suits the sizes.
    """

    _kind = "array"

    element_type: ElementType
    bounds: tuple[int | None, ...]
    """The sizes, with None for each unbounded dimension."""
    dynamic: tuple[bool, ...]
    layout: Layout | SparseLayout | None

    def __init__(
        self,
        element_type: Any,
        dims: Iterable[int | None] | int,
        layout: Layout | SparseLayout | str | None = "default",
        *,
        dynamic: Iterable[bool] | None = None,
        validate: bool = True,
    ) -> None:
        bounds = tuple(map(_freeze_bound, dims if isinstance(dims, Iterable) else [dims]))
        flags = [False] * len(bounds) if dynamic is None else list(dynamic)
        if len(flags) != len(bounds):
            raise ShapeError(
                f"dynamic needs {len(bounds)} flags, one a dimension, got {len(flags)}"
            )
        if layout == "default":
            layout = Layout.default(len(bounds))
        vars(self).update(
            element_type=ElementType.of(element_type),
            bounds=bounds,
            dynamic=tuple(n is None or bool(flag) for n, flag in zip(bounds, flags, strict=True)),
            layout=None if layout is None else as_layout(layout),
        )
        if validate:
            self.validate(allow_missing_layouts=True)

    @property
    def rank(self) -> int:
        """The number of dimensions."""
        return len(self.bounds)

    @property
    def dims(self) -> tuple[int, ...]:
        """The sizes, a dynamic dimension counting as its bound. An unbounded one is an error."""
        if None in self.bounds:
            raise ShapeError(f"{abridge(self)} has no size; replace '?' by a size or by '<=bound'")
        return cast("tuple[int, ...]", self.bounds)

    @property
    def size(self) -> int:
        """The number of elements, without padding."""
        return prod(self.dims)

    @property
    def is_dense(self) -> bool:
        return isinstance(self.layout, Layout)

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.layout, SparseLayout)

    @property
    def is_padded(self) -> bool:
        widths = self.layout.padded_dims if isinstance(self.layout, Layout) else ()
        return any(
            n is not None and width > n for width, n in zip(widths, self.bounds, strict=False)
        )

    @property
    def dense_layout(self) -> Layout:
        """The layout, for questions about order and padding, which only a dense one answers."""
        if not isinstance(self.layout, Layout):
            has = "no layout" if self.layout is None else "a sparse layout"
            raise ShapeError(
                f"{abridge(self)} has {has}, but a dense one is needed; "
                "with_default_layout() gives it one"
            )
        return self.layout

    @property
    def padded_dims(self) -> tuple[int, ...]:
        """Each logical dimension's stored width, before tiling."""
        return self.dense_layout.padded_dims or self.dims

    @property
    def element_bits(self) -> int:
        """The bits that one stored element takes: `E(n)`, or else whole bytes."""
        packed = self.layout.element_bits if isinstance(self.layout, Layout) else 0
        return packed or 8 * self.element_type.itemsize

    @property
    def nbytes(self) -> int:
        """The size of the array's memory, padding included."""
        self.validate(allow_missing_layouts=True)
        return self._nbytes

    def tiling(self) -> Tiling:
        """The steps that place this dense array's elements in memory."""
        self.validate(allow_missing_layouts=True)
        return self._tiling

    def offset(self, index: Iterable[int] | int) -> int:
        """Where the element at `index` is stored, counted in elements."""
        index = integers(index, "index")
        if not within(index, self.dims):
            raise IndexError(f"index {abridge(index)} is out of bounds for {abridge(self)}")
        return self.tiling().trace(index)[-1]

    def index(self, offset: int) -> tuple[int, ...] | None:
        """The index of the element stored at `offset`, or None where that slot is padding."""
        offset = integer(offset, "offset")
        tiling = self.tiling()
        if not 0 <= offset < tiling.aligned_size:
            raise IndexError(
                f"offset {offset} is out of bounds for {abridge(self)}, "
                f"which stores {tiling.aligned_size} elements"
            )
        return tiling.locate(offset)

    def with_layout(
        self, layout: Layout | SparseLayout | str | None, *, validate: bool = True
    ) -> Shape:
        """The same array in another layout."""
        return Shape(
            self.element_type, self.bounds, layout, dynamic=self.dynamic, validate=validate
        )

    def arrays(self) -> Iterator[Shape]:
        yield self

    def validate(self, *, allow_missing_layouts: bool = False) -> None:
        if self._problem:
            raise ShapeError(f"invalid shape {abridge(self)}: {self._problem}")
        if self.layout is None and not allow_missing_layouts:
            raise ShapeError(f"{abridge(self)} has no layout; with_default_layout() gives it one")

    def text(self, *, layouts: bool = True) -> str:
        dims = commas(
            "?" if bound is None else f"<={bound}" if dynamic else bound
            for bound, dynamic in zip(self.bounds, self.dynamic, strict=True)
        )
        layout = str(self.layout) if layouts and self.layout else ""
        return f"{self.element_type}[{dims}]{'' if layout == '{}' else layout}"

    @cached_property
    def _problem(self) -> str | None:
        # The rank comes first: it bounds the cost of every other check.
        if self.rank > MAX_RANK:
            return f"it has {self.rank} dimensions, and the limit is {MAX_RANK}"
        if problem := self.layout and self.layout.problem(self.bounds):
            return problem
        if None not in self.bounds and self._nbytes > INT64_MAX:
            return "it takes 2^63 bytes or more"
        return None

    @cached_property
    def _tiling(self) -> Tiling:
        return Tiling.of(self.dims, self.dense_layout)

    @property
    def _nbytes(self) -> int:
        if isinstance(self.layout, SparseLayout):
            entry = self.element_type.itemsize + _COORDINATE_BYTES * self.rank
            return self.layout.max_elements * entry
        stored = self.size if self.layout is None else self._tiling.aligned_size
        return -(-stored * self.element_bits // 8)

    @property
    def _contents(self) -> object:
        return self.element_type, self.bounds

    def _map_arrays(self, change: Callable[[Shape], Shape]) -> Shape:
        return change(self)


def as_array_shape(shape: BaseShape | str) -> Shape:
    """Like `as_shape`, where only the shape of one array will do."""
    shape = as_shape(shape)
    if not isinstance(shape, Shape):
        raise ShapeError(f"expected the shape of one array, such as f32[3,5], got {abridge(shape)}")
    return shape


def _freeze_bound(size: int | None) -> int | None:
    if size is not None and (size := integer(size, "dims")) < 0:
        raise ShapeError(f"sizes cannot be negative, got {size}; None marks an unbounded one")
    return size
