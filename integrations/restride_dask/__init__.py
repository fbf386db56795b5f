"""restride for dask arrays: lazy results, whose chunks are moved by restride's kernels."""

from restride_dask.adapter import ADAPTER
from restride_dask.rechunking import rechunk

__all__ = ["ADAPTER", "rechunk"]
