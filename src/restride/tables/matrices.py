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
from restride.tables.columns import columns_of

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
    if hasattr(table, "iloc") and table.ndim == 2 and len(table) < tuning.SHORT_CHUNK:
        kinds = set(table.dtypes)
        if len(kinds) == 1 and all([isinstance(x, np.dtype) and is_number(x) for x in kinds]):
            return copy(
                table.to_numpy(),
                out=out,
                dtype=dtype,
                casting=casting,
                order=order,
                scale=scale,
                offset=offset,
            )
    columns, (scaling, rule) = columns_of(table), scaling_of(scale, offset, casting)
    rows, dtypes = len(columns[0]), [column.dtype for column in columns]
    plan = Stack(1).numpy_plan(tuple([Group((rows,), each) for each in dtypes]), dtype, rule)
    (result,) = plan.outputs
    if not is_number(result.dtype):
        raise TypeError(f"a matrix of columns holds numbers, not {result.dtype}")
    if scaling:
        NUMPY.check_scaling(plan, Options(dtype=dtype), scaling)
    if not is_inexact(result.dtype) and (odd := [x.name for x in columns if x.has_nulls]):
        raise ValueError(
            f"column {odd[0]!r} has nulls, which {result.dtype} cannot hold; "
            "pass dtype='float64' for NaN, or fill them first"
        )
    chunks = [chunk for column in columns for chunk in column.chunks]
    keywords: dict[str, Any] = {"dtype": result.dtype, "casting": rule, "order": order}
    views = [chunk for chunk in chunks if type(chunk) is np.ndarray]
    if len(views) == len(chunks) == len(columns):
        return stack(views, 1, out=out, scale=scale, offset=offset, **keywords)

    check_order(order)
    if out is not None and adapter_for(type(out)).is_store:
        return copy(stack_columns(table, scale=scale, offset=offset, **keywords), out=out)
    if out is None:
        matrix = empty(result.dims, result.dtype, result.nbytes, (1, 0) if order == "F" else None)
    else:
        (matrix,) = writable_views((out,))
        check_out((result,), (NUMPY.group_of(matrix),))
        check_distinct_items(layout_of(matrix))
        if any([np.may_share_memory(matrix, view) for view in views]):
            return copy(stack_columns(table, scale=scale, offset=offset, **keywords), out=out)
        adapter_for(type(out)).will_write(out)
    factors = [x if x is None else np.array(x, ndmin=2) for x in scaling or ()]
    for band in _bands(matrix):
        own: list[Any] = [x if x is None or len(x) == 1 else x[band] for x in factors]
        pieces = [column.rows(band) for column in columns]
        stack(
            pieces,
            1,
            out=matrix[band],
            dtype=result.dtype,
            casting="unsafe",
            **dict(zip(Scaling._fields, own, strict=False)),
        )
    return matrix if out is None else out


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
    values, records = plain_array(matrix), None
    if hasattr(dtypes, "types"):
        dtypes = dict(zip(dtypes.names, dtypes.types, strict=True))
    named: list[tuple[Any, Any]]
    if isinstance(dtypes, np.dtype) and dtypes.names:
        records = np.zeros(values.shape[:1], dtypes)
        named = [(name, dtypes[name]) for name in dtypes.names]
    elif hasattr(dtypes, "items") or isinstance(dtypes, list | tuple):
        named = list(dtypes.items() if hasattr(dtypes, "items") else enumerate(dtypes))
    else:
        raise TypeError(f"dtypes must give one for each column, as a dict does; got {dtypes!r}")
    if values.ndim != 2 or values.shape[1] != len(named):
        raise ValueError(f"expected a matrix of {len(named)} columns, got shape {values.shape}")
    if len(dict(named)) < len(named):
        raise ValueError("two columns have one name; pass list(dtypes) to get a tuple")
    kinds = [
        values.dtype if kind is None else common_dtype([values.dtype], _as_numpys(kind))
        for _, kind in named
    ]
    for kind in {values.dtype, *kinds}:
        if not is_number(kind):
            raise TypeError(f"the columns of a matrix hold numbers, not {kind}")
        check_casts(
            (Group((), values.dtype),), kind, "unsafe" if casting == "same_kind" else casting
        )

    columns: list[Any] = [None] * len(kinds)
    for kind in dict.fromkeys(kinds):
        numbers = [number for number, each in enumerate(kinds) if each == kind]
        names = [named[number][0] for number in numbers]
        is_checked = casting != "unsafe" and not keeps_values(values.dtype, kind)
        for number, column in zip(
            numbers, _columns(values, numbers, kind, names if is_checked else None), strict=True
        ):
            columns[number] = column
            if records is not None:
                records[named[number][0]] = column
    if records is not None:
        return records
    return (
        dict(zip(dict(named), columns, strict=True)) if hasattr(dtypes, "items") else tuple(columns)
    )


def _as_numpys(dtype: Any) -> Any:
    """From a table's own schema."""
    if hasattr(dtype, "to_pandas_dtype"):
        return dtype.to_pandas_dtype()
    if hasattr(dtype, "base_type"):
        return str(dtype).lower().removesuffix("ean")
    return getattr(dtype, "numpy_dtype", dtype)


def _columns(values: Matrix, numbers: list[int], dtype: DType, names: list[Any] | None) -> Matrix:
    """Some of them, as the rows of a new matrix. With their `names`, a misfit is an error."""
    dims = len(numbers), len(values)
    columns = empty(dims, dtype, Group(dims, dtype).nbytes)
    for band in _bands(values):
        old = take(values[band], numbers, 1)
        with np.errstate(all="ignore"):
            new = old.astype(dtype, copy=False)
        transpose(new, out=columns[:, band])
        if names and (wrong := misfits(old, new)).any():
            row, column = np.argwhere(wrong)[0]
            raise ValueError(
                f"row {band.start + row} holds {old[row, column]}, which does not fit {dtype} in "
                f"column {names[column]!r}; change its dtype, or pass casting='unsafe'"
            )
    return columns
