import dask.array as da
import numpy as np
import pytest
import xarray as xr
from xarray.testing import assert_identical

import restride as rs
from tests.memory import numbered


def field(start=0, **coords):
    coords = {
        "time": start + np.arange(4),
        "y": [*"abc"],
        "area": (("y", "x"), numbered((3, 500))),
        **coords,
    }
    return xr.DataArray(
        start + numbered((4, 3, 500)), coords, ("time", "y", "x"), "heat", {"unit": "K"}
    )


@pytest.mark.parametrize(
    ("call", "names"),
    [
        (rs.transpose, ("x", "y", "time")),
        (rs.copy, ("time", "y", "x")),
        (lambda x: rs.transpose(x, ("y", -1, "time")), ("y", "x", "time")),
        (lambda x: rs.transpose(x, ("x", ...)), ("x", "time", "y")),
        (lambda x: rs.swapaxes(x, "time", 1), ("y", "time", "x")),
        (lambda x: rs.moveaxis(x, "time", -1), ("y", "x", "time")),
    ],
)
def test_transposes(engine, call, names):
    result = call(x := field())
    assert_identical(result, x.transpose(*names))
    assert result.data.flags.c_contiguous
    assert not np.shares_memory(result.data, x.data)


def test_joins(engine):
    first, second = field(member=1), field(4, member=2)
    assert_identical(
        rs.concat([first, second.T], "time"),
        xr.concat([first, second], "time", coords="different", compat="equals"),
    )
    second["time"] = first.time
    stacked = xr.concat([first, second], "member", coords="different", compat="equals")
    assert_identical(rs.stack([first, second], "member"), stacked)
    assert rs.stack([first, second], -1).dims == ("time", "y", "x", "concat_dim")


def test_factors_go_by_name_and_out_by_labels():
    x = field()
    scale, out = xr.DataArray([1, 2, 4], {"y": x.y}), xr.zeros_like(x.T, "f8")
    assert rs.transpose(x, dtype="f8", scale=scale, out=out) is out
    assert np.array_equal(out, (x * scale).T)
    for keywords in {"scale": scale[::-1]}, {"out": out[:, ::-1]}:
        with pytest.raises(ValueError, match="cannot align"):
            rs.transpose(x, dtype="f8", **keywords)


def test_dask_stays_lazy():
    def fail(_):
        raise AssertionError("computed")

    x = field()
    lazy = x.copy(data=da.from_array(x.data, 2).map_blocks(fail, meta=x.data))
    for result in rs.transpose(lazy), rs.concat([lazy, lazy], "time"), rs.stack([lazy, x], "n"):
        assert isinstance(result.data, da.Array)
    assert_identical(rs.transpose(x.chunk(2), ("y", ...)).compute(), x.transpose("y", ...))


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda x: rs.concat([x, x[:, ::-1]], "time"), "labels disagree"),
        (lambda x: rs.stack([x, field(4)], "n"), "labels disagree"),
        (lambda x: rs.concat([x, x.rename(x="z")], 0), "operand 1 has the axes"),
        (lambda x: rs.concat([x, x.data], 0), "one library"),
        (lambda x: rs.concat([x, x], "member"), "no axis 'member'"),
        (lambda x: rs.stack([x, x], "time"), "call concat"),
        (rs.flip, r"pass np\.asarray\(x\)"),
        (lambda x: rs.copy(x.data, out=x), r"pass out\.data"),
        (lambda x: rs.copy(x.to_dataset()), "has labels"),
        (lambda x: rs.transpose(x.data, x.dims), "axes must be integers"),
    ],
)
def test_refusals(call, text):
    with pytest.raises((TypeError, ValueError), match=text):
        call(field())
