"""Transposes, layout changes and concats at the speed of a plain copy."""

from restride import tree
from restride.dispatch.adapter import Adapter
from restride.dispatch.registry import register_adapter
from restride.files.convert import convert
from restride.inplace.transpose import transpose_inplace
from restride.memory.allocation import release_memory, set_idle_memory
from restride.public.joins import block, concat, stack
from restride.public.layouts import pack, plan_relayout, relayout, unpack
from restride.public.patterns import rearrange
from restride.public.plan import Plan, plan_concat, plan_rearrange, plan_transpose
from restride.public.selections import flip, pad, repeat, roll, take, tile
from restride.public.splits import split, unstack
from restride.public.transposes import copy, moveaxis, permute_dims, swapaxes, transpose
from restride.settings import config, set_threads
from restride.shapes import (
    ElementType,
    Layout,
    OpaqueShape,
    PaddingValue,
    Partition,
    ProgramShape,
    Shape,
    ShapeError,
    ShapeTree,
    SparseLayout,
    TokenShape,
    TupleShape,
    parse_layout,
    parse_shape,
    partition,
    shape_of,
)
from restride.tables.matrices import stack_columns, unstack_columns

__version__ = "0.2.0"

__all__ = [
    "Adapter",
    "ElementType",
    "Layout",
    "OpaqueShape",
    "PaddingValue",
    "Partition",
    "Plan",
    "ProgramShape",
    "Shape",
    "ShapeError",
    "ShapeTree",
    "SparseLayout",
    "TokenShape",
    "TupleShape",
    "block",
    "concat",
    "config",
    "convert",
    "copy",
    "flip",
    "moveaxis",
    "pack",
    "pad",
    "parse_layout",
    "parse_shape",
    "partition",
    "permute_dims",
    "plan_concat",
    "plan_rearrange",
    "plan_relayout",
    "plan_transpose",
    "rearrange",
    "register_adapter",
    "relayout",
    "release_memory",
    "repeat",
    "roll",
    "set_idle_memory",
    "set_threads",
    "shape_of",
    "split",
    "stack",
    "stack_columns",
    "swapaxes",
    "take",
    "tile",
    "transpose",
    "transpose_inplace",
    "tree",
    "unpack",
    "unstack",
    "unstack_columns",
]
