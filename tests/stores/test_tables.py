import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import restride as rs
from tests.differential import tuned
from tests.memory import numbered, same_bytes, scaled

COLUMNS = {"a": numbered((700,), "i2"), "b": numbered((700,)) / 3, "c": np.arange(700) % 3 == 0}
MATRIX = np.stack(list(COLUMNS.values()), 1)


def chunked(columns):
    cuts = [[0, 0, 100 + 7 * n, 650] for n in range(len(columns))]
    pairs = zip(columns.items(), cuts, strict=True)
    return pa.table({name: pa.chunked_array(np.split(x, at)) for (name, x), at in pairs})


TABLES = {
    "dict": dict,
    "records": lambda columns: np.rec.fromarrays(list(columns.values()), names=list(columns)),
    "pandas": pd.DataFrame,
    "pandas, nullable": lambda columns: pd.DataFrame(
        {name: x if x.dtype.kind == "f" else pd.array(x) for name, x in columns.items()}
    ),
    "pandas on Arrow": lambda columns: chunked(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars, chunked": lambda columns: pl.from_arrow(chunked(columns), rechunk=False),
    "Arrow": chunked,
    "Arrow batch": pa.record_batch,
}


@pytest.fixture(autouse=True)
def _low_bands():
    with tuned(BAND=0, BAND_ROWS=256, SHORT_CHUNK=200):
        yield


@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table(engine, kind):
    table = TABLES[kind](COLUMNS)
    assert same_bytes(matrix := rs.stack_columns(table), MATRIX)
    assert matrix.flags.c_contiguous
    out, scale = torch.empty(700, 3, dtype=torch.float64), [1, 2, 0.5]
    assert rs.stack_columns(table, dtype="f8", scale=scale, offset=MATRIX[:, :1], out=out) is out
    assert same_bytes(out.numpy(), scaled(MATRIX, "f8", scale, MATRIX[:, :1]))


@pytest.mark.parametrize(
    "convert", [lambda t: t, pl.from_arrow, lambda t: t.to_pandas().convert_dtypes()]
)
def test_nulls(convert):
    table = convert(pa.table({"n": [1, None, 3], "flag": [None, True, False]}))
    with pytest.raises(ValueError, match=r"column 'n' has nulls.*pass dtype='float64'"):
        rs.stack_columns(table)
    assert same_bytes(
        rs.stack_columns(table, dtype="float64"), np.array([[1, np.nan], [np.nan, 1], [3, 0]])
    )


def test_there_is_no_temporary_of_the_tables_size():
    table = chunked({str(n): numbered((100_000,), "if"[n % 2] + "4") for n in range(8)})
    out = np.empty((100_000, 8), "f4")
    with tuned(BAND_ROWS=4096):
        rs.stack_columns(table, dtype="f4", out=out)
        tracemalloc.start()
        rs.stack_columns(table, dtype="f4", out=out)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < out.nbytes / 10


def test_the_way_back():
    table = pd.DataFrame(COLUMNS)
    pd.testing.assert_frame_equal(pd.DataFrame(rs.unstack_columns(MATRIX, table.dtypes)), table)
    records = TABLES["records"](COLUMNS)
    assert rs.unstack_columns(MATRIX, records.dtype).tolist() == records.tolist()
    assert [x.dtype for x in rs.unstack_columns(MATRIX, ["i8", None, "u1"])] == ["i8", "f4", "u1"]
    with pytest.raises(ValueError, match=r"row 1 holds 0\.33.* in column 'b'"):
        rs.unstack_columns(MATRIX, dict.fromkeys("abc", "i4"))
    assert rs.unstack_columns(MATRIX, ["i4"] * 3, casting="unsafe")[1][4] == 1


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: rs.stack_columns(pd.DataFrame({"name": ["x"]})), "column 'name' holds"),
        (lambda: rs.stack_columns({"a": [1], "b": [1, 2]}), "'b' has 2 rows, but 'a' has 1"),
        (lambda: rs.stack_columns(pl.LazyFrame(COLUMNS)), "not a table in memory"),
        (lambda: rs.stack_columns({}), "no columns"),
        (lambda: rs.stack_columns(COLUMNS, dtype="i2"), "casting='unsafe'"),
        (lambda: rs.unstack_columns(MATRIX, ["f4"]), "a matrix of 1 columns"),
        (lambda: rs.unstack_columns(MATRIX, "f4"), "one for each column"),
        (lambda: rs.transpose(pd.DataFrame(COLUMNS)), r"call stack_columns\(x\)"),
        (lambda: rs.stack(pl.DataFrame(COLUMNS)), r"call stack_columns\(x\)"),
    ],
)
def test_refusals(call, text):
    with pytest.raises((TypeError, ValueError), match=text):
        call()


@pytest.mark.parametrize(
    "schema",
    [
        pl.DataFrame(COLUMNS).schema,
        pa.table(COLUMNS).schema,
        TABLES["pandas, nullable"](COLUMNS).dtypes,
    ],
)
def test_a_tables_own_schema_gives_the_dtypes(schema):
    assert all(map(same_bytes, rs.unstack_columns(MATRIX, schema).values(), COLUMNS.values()))


def test_a_short_frame_of_one_dtype_and_series_that_disagree():
    assert same_bytes(rs.stack_columns(pd.DataFrame(MATRIX[:9]), scale=2), 2 * MATRIX[:9])
    with pytest.raises(ValueError, match="indexes disagree"):
        rs.stack_columns({"a": pd.Series([1, 2]), "b": pd.Series([1, 2], [1, 0])})


@pytest.mark.parametrize("dtype", [None, "f4", "f2", "c8", "bfloat16", "="])
@pytest.mark.parametrize("scale", [None, 3])
def test_a_short_frame_casts_each_column_directly(dtype, scale):
    # By way of float64, the second would round twice.
    columns = {"n": np.array([1, 2**60 + 2**36 + 1]), "x": [0.1, 1e300], "flag": [True, False]}
    keywords = {"dtype": dtype or (scale and "f8"), "scale": scale}
    with np.errstate(all="ignore"):
        expected = rs.stack_columns(columns, **keywords)
        assert same_bytes(rs.stack_columns(pd.DataFrame(columns), **keywords), expected)
    with pytest.raises(TypeError, match="operand 1 from float64 to int64"):
        rs.stack_columns(pd.DataFrame(columns), dtype="i8")
