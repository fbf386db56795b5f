"""Read the columns of any library's table where they lie."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.dispatch.numpy_arrays import plain_array
from restride.native import tuning
from restride.plans.casting import is_number


class Column:
    """Its chunks are NumPy's views, unless they are short, have nulls or pack bools into bits."""

    def __init__(self, name: Any, values: Any) -> None:
        self.name = name
        chunks = _chunks(values)
        is_fragmented = len(chunks) > 1 + sum(map(len, chunks)) // tuning.SHORT_CHUNK
        if is_fragmented:  # Its own library joins short chunks faster than we would visit them.
            chunks = [values.array if _is_pandas(values) else values]
        nulls = [_has_nulls(chunk) for chunk in chunks]
        self.has_nulls = any(nulls)
        first = np.asarray(chunks[0][:0])
        self.dtype = first.dtype
        if first.ndim != 1 or not is_number(self.dtype):
            found = self.dtype if first.ndim == 1 else "arrays"
            raise TypeError(f"column {name!r} holds {found}, not numbers; drop it, or encode it")
        is_packed = self.dtype == bool and type(chunks[0]) is not np.ndarray
        self.chunks = [
            chunk if is_fragmented or is_packed or has_nulls else np.asarray(chunk)
            for chunk, has_nulls in zip(chunks, nulls, strict=True)
        ]
        self._starts = list(accumulate(map(len, chunks), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def rows(self, band: slice) -> NDArray[Any]:
        """With NaN for each null."""
        pieces = []
        number = bisect_right(self._starts, band.start) - 1
        while (origin := self._starts[number]) < band.stop:
            piece: Any = self.chunks[number][max(band.start - origin, 0) : band.stop - origin]
            if self.has_nulls and hasattr(piece, "isna"):
                piece = piece.to_numpy(np.result_type(self.dtype, np.float32), na_value=np.nan)
            piece = np.asarray(piece)
            pieces.append(piece.astype(np.float32) if piece.dtype == object else piece)
            number += 1
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def columns_of(table: Any) -> list[Column]:
    columns = [Column(name, values) for name, values in _named_columns(table)]
    if not columns:
        raise ValueError("the table has no columns")
    for column in columns:
        if len(column) != len(columns[0]):
            raise ValueError(
                f"column {column.name!r} has {len(column)} rows, "
                f"but {columns[0].name!r} has {len(columns[0])}"
            )
    return columns


def is_pandas_frame(table: Any) -> bool:
    return _is_pandas(table) and table.ndim == 2


def _is_pandas(value: Any) -> bool:
    return hasattr(value, "iloc")


def _named_columns(table: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(table, np.ndarray) and table.dtype.names:
        records = plain_array(table.view(np.ndarray) if isinstance(table, np.recarray) else table)
        return [(name, records[name]) for name in table.dtype.names]
    if hasattr(table, "column_names") and hasattr(table, "schema"):  # Arrow
        return zip(table.column_names, table.columns, strict=True)
    if hasattr(table, "get_columns"):  # polars
        return [(column.name, column) for column in table.get_columns()]
    if isinstance(table, Mapping):
        indexes = [column.index for column in table.values() if _is_pandas(column)]
        if not all([index.equals(indexes[0]) for index in indexes]):
            raise ValueError(
                "the columns' indexes disagree; align them first, as pd.DataFrame does"
            )
    elif not is_pandas_frame(table):
        raise TypeError(
            f"a {type(table).__name__} is not a table in memory; pass one of pandas, polars or "
            "Arrow, a record array or a dict of columns"
        )
    return list(table.items())


def _chunks(column: Any) -> list[Any]:
    if _is_pandas(column):
        column = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
        if hasattr(column.dtype, "pyarrow_dtype"):
            column = column.__arrow_array__()
    if hasattr(column, "get_chunks"):  # polars
        return column.get_chunks() or [column]
    if hasattr(column, "num_chunks"):  # Arrow
        return column.chunks or [column.combine_chunks()]
    is_nullable = hasattr(column, "null_count") or hasattr(column, "isna")
    return [column if is_nullable else np.atleast_1d(plain_array(column))]


def _has_nulls(chunk: Any) -> bool:
    if hasattr(chunk, "isna"):
        return bool(np.any(chunk.isna()))
    count: Any = getattr(chunk, "null_count", 0)
    return bool(count() if callable(count) else count)
