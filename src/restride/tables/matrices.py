"""Turn columns into a matrix and back. What needs converting goes a band of rows at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.dispatch.adapter import Array, Options, check_out
from restride.dispatch.numpy_arrays import ADAPTER as NUMPY
from restride.dispatch.numpy_arrays import plain_array
from restride.dispatch.outs import writable_views
from restride.dispatch.registry import adapter_for
from restride.dispatch.shortcuts import PLAIN_DTYPES
from restride.memory.allocation import empty
from restride.memory.overlap import check_distinct_items
from restride.moves.moves import layout_of
from restride.native import tuning
from restride.plans.casting import Casting, check_casts, common_dtype, is_number, keeps_values
from restride.plans.joins import Stack
from restride.plans.operands import DType, Group
from restride.plans.orders import Order, check_order
from restride.plans.scaling import Scaling, is_inexact
from restride.plans.values import misfits
from restride.public.calls import scaling_of
from restride.public.joins import stack
from restride.public.selections import take
from restride.public.transposes import copy, transpose
from restride.tables.columns import Column, columns_of, is_pandas_frame

Matrix = NDArray[Any]


def stack_columns(
    table: Any,
    *,
    out: Array | None = None,
    dtype: Any = None,
    casting: Casting = "same_kind",
    order: Order = "C",
    scale: Any = None,
    offset: Any = None,
) -> Array:
    """A NumPy matrix with a row for each of the table's, and its columns in their order.

    Args:
        table: One of pandas, polars or Arrow, a record array, or a dict of columns. Nulls become
            NaN, and are refused unless the result is a float. See `transpose` for the keywords.
    """
    factors = {"scale": scale, "offset": offset}
    may_cast = scale is offset is None and casting == "same_kind"
    if (short := _short_frame(table, dtype, may_cast)) is not None:
        return copy(short, out=out, dtype=dtype, casting=casting, order=order, **factors)
    columns = columns_of(table)
    scaling, rule = scaling_of(scale, offset, casting)
    rows = len(columns[0])
    operands = tuple([Group((rows,), column.dtype) for column in columns])
    plan = Stack(1).numpy_plan(operands, dtype, rule)
    (result,) = plan.outputs
    if not is_number(result.dtype):
        raise TypeError(f"a matrix of columns holds numbers, not {result.dtype}")
    if scaling:
        NUMPY.check_scaling(plan, Options(dtype=dtype), scaling)
    if not is_inexact(result.dtype) and (with_nulls := [x.name for x in columns if x.has_nulls]):
        raise ValueError(
            f"column {with_nulls[0]!r} has nulls, which {result.dtype} cannot hold; "
            "pass dtype='float64' for NaN, or fill them first"
        )
    chunks = [chunk for column in columns for chunk in column.chunks]
    keywords: dict[str, Any] = {"dtype": result.dtype, "casting": rule, "order": order, **factors}
    views = [chunk for chunk in chunks if type(chunk) is np.ndarray]
    if len(views) == len(chunks) == len(columns):
        return stack(views, 1, out=out, **keywords)

    check_order(order)
    if out is not None and adapter_for(type(out)).is_store:
        return copy(stack_columns(table, **keywords), out=out)
    if out is None:
        matrix = empty(result.dims, result.dtype, result.nbytes, (1, 0) if order == "F" else None)
    else:
        (matrix,) = writable_views((out,))
        check_out((result,), (NUMPY.group_of(matrix),))
        check_distinct_items(layout_of(matrix))
        if any([np.may_share_memory(matrix, view) for view in views]):
            return copy(stack_columns(table, **keywords), out=out)
        adapter_for(type(out)).will_write(out)
    _stack_in_bands(columns, matrix, scaling)
    return matrix if out is None else out


def _short_frame(table: Any, dtype: Any, may_cast: bool) -> Matrix | None:
    """pandas' own matrix of a short frame of numbers, which is quicker than reading its columns."""
    if not is_pandas_frame(table) or len(table) >= tuning.SHORT_CHUNK:
        return None
    dtypes = set(table.dtypes)
    if not (dtypes and dtypes <= PLAIN_DTYPES):
        return None
    if len(dtypes) == 1:
        return table.to_numpy()  # type: ignore[no-any-return]
    if not may_cast:
        return None
    common = common_dtype(dtypes, dtype)
    if common not in PLAIN_DTYPES or not all([np.can_cast(x, common, "same_kind") for x in dtypes]):
        return None
    with np.errstate(all="ignore"):
        matrix: Matrix = table.to_numpy(common)
    return matrix


def _stack_in_bands(columns: list[Column], matrix: Matrix, scaling: Scaling | None) -> None:
    factors = [x if x is None else np.array(x, ndmin=2) for x in scaling or (None, None)]
    for band in _bands(matrix):
        scale, offset = [x if x is None or len(x) == 1 else x[band] for x in factors]
        pieces = [column.rows(band) for column in columns]
        out = matrix[band]
        stack(pieces, 1, out=out, dtype=out.dtype, casting="unsafe", scale=scale, offset=offset)


def _bands(matrix: Matrix) -> Iterator[slice]:
    rows, columns = matrix.shape
    height = max(tuning.BAND_ROWS, tuning.BAND // max(1, columns * matrix.itemsize))
    return (slice(start, min(start + height, rows)) for start in range(0, rows, height))


def unstack_columns(matrix: Array, dtypes: Any, *, casting: Casting = "same_kind") -> Any:
    """The columns of a matrix, as NumPy arrays of a dtype each.

    Args:
        dtypes: A dict of them by name or a table's schema, which gives a dict; a sequence, which
            gives a tuple; or a record dtype, which gives a record array. None keeps the matrix's.
        casting: Floats may become integers, but unless this is "unsafe", a value that does not fit
            its column is an error. Rounding to a float is not.
    """
    values = plain_array(matrix)
    records = None
    if hasattr(dtypes, "types"):  # Arrow's schema
        dtypes = dict(zip(dtypes.names, dtypes.types, strict=True))
    named: list[tuple[Any, Any]]
    if isinstance(dtypes, np.dtype) and dtypes.names:
        records = np.zeros(values.shape[:1], dtypes)
        named = [(name, dtypes[name]) for name in dtypes.names]
    elif hasattr(dtypes, "items"):
        named = list(dtypes.items())
    elif isinstance(dtypes, list | tuple):
        named = list(enumerate(dtypes))
    else:
        raise TypeError(f"dtypes must give one for each column, as a dict does; got {dtypes!r}")
    if values.ndim != 2 or values.shape[1] != len(named):
        raise ValueError(f"expected a matrix of {len(named)} columns, got shape {values.shape}")
    names = [name for name, _ in named]
    if len(set(names)) < len(names):
        raise ValueError("two columns have one name; pass list(dtypes) to get a tuple")
    wanted = [
        values.dtype if dtype is None else common_dtype([values.dtype], _in_numpys_terms(dtype))
        for _, dtype in named
    ]
    rule = "unsafe" if casting == "same_kind" else casting
    for dtype in {values.dtype, *wanted}:
        if not is_number(dtype):
            raise TypeError(f"the columns of a matrix hold numbers, not {dtype}")
        check_casts((Group((), values.dtype),), dtype, rule)

    columns: list[Any] = [None] * len(wanted)
    for dtype in dict.fromkeys(wanted):
        numbers = [number for number, each in enumerate(wanted) if each == dtype]
        is_checked = casting != "unsafe" and not keeps_values(values.dtype, dtype)
        alike = _columns(values, numbers, dtype, names if is_checked else None)
        for number, column in zip(numbers, alike, strict=True):
            columns[number] = column
            if records is not None:
                records[names[number]] = column
    if records is not None:
        return records
    return dict(zip(names, columns, strict=True)) if hasattr(dtypes, "items") else tuple(columns)


def _in_numpys_terms(dtype: Any) -> Any:
    """A dtype that may come from the schema of an Arrow, polars or pandas table."""
    if hasattr(dtype, "to_pandas_dtype"):
        return dtype.to_pandas_dtype()
    if hasattr(dtype, "base_type"):
        return str(dtype).lower().removesuffix("ean")  # polars says Boolean for bool.
    return getattr(dtype, "numpy_dtype", dtype)


def _columns(values: Matrix, numbers: list[int], dtype: DType, names: list[Any] | None) -> Matrix:
    """Some of them, as the rows of a new matrix. Given all their `names`, a misfit is an error."""
    dims = len(numbers), len(values)
    columns = empty(dims, dtype, Group(dims, dtype).nbytes)
    for band in _bands(values):
        old = take(values[band], numbers, 1)
        with np.errstate(all="ignore"):
            new = old.astype(dtype, copy=False)
        transpose(new, out=columns[:, band])
        if names and (wrong := misfits(old, new)).any():
            row, column = np.argwhere(wrong)[0]
            name = names[numbers[column]]
            raise ValueError(
                f"row {band.start + row} holds {old[row, column]}, which does not fit {dtype} in "
                f"column {name!r}; change its dtype, or pass casting='unsafe'"
            )
    return columns
