"""XLA's shapes, layouts, partitions and shape trees, as plain values."""

from .arrays import Shape, as_array_shape
from .base import BaseShape, as_shape
from .checks import ShapeError
from .composites import (
    AnyShape,
    OpaqueShape,
    ProgramShape,
    TokenShape,
    TupleShape,
    ValueShape,
    as_value_shape,
)
from .element_types import ElementType
from .inference import shape_of
from .layouts import Layout, PaddingValue, SparseLayout
from .notation import parse_layout, parse_shape
from .partitions import Partition, partition
from .tiling import TileStage, Tiling
from .trees import ShapeTree

__all__ = [
    "AnyShape",
    "BaseShape",
    "ElementType",
    "Layout",
    "OpaqueShape",
    "PaddingValue",
    "Partition",
    "ProgramShape",
    "Shape",
    "ShapeError",
    "ShapeTree",
    "SparseLayout",
    "TileStage",
    "Tiling",
    "TokenShape",
    "TupleShape",
    "ValueShape",
    "as_array_shape",
    "as_shape",
    "as_value_shape",
    "parse_layout",
    "parse_shape",
    "partition",
    "shape_of",
]
