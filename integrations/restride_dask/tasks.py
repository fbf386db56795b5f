"""What runs on a worker. Each task keeps to one thread, since dask fills the cores with tasks."""

from typing import Any

import restride as rs
from restride.adapters.base import Array
from restride.plans.operands import DType


def copy_chunk(chunk: Array, target: DType) -> Array:
    with rs.config(threads=1):
        return rs.copy(chunk, dtype=target, casting="unsafe")


def assemble_chunk(pieces: list[Any], target: DType) -> Array:
    """Join pieces that are nested in one level of lists for each axis."""
    with rs.config(threads=1):
        return rs.block(pieces, dtype=target, casting="unsafe")
