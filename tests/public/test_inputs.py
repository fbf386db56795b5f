"""What `np.asarray` would lose, or merely wrap, is refused."""

from collections import UserDict, deque
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import restride as rs

MASKED = np.ma.array([1, 2], mask=[True, False])
CALLS = rs.transpose, lambda x: rs.stack([x, x]), lambda x: rs.block([[x]]), lambda x: rs.copy([x])


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize(
    "value",
    [
        deque([deque([MASKED])]),
        UserDict(a=[1]),
        {"a": [1]},
        iter([1, 2]),
        Path("scan.npy"),
        SimpleNamespace(shape=(2, 3), dataobj=np.ones((2, 3))),
        None,
    ],
    ids=type,
)
def test_what_is_no_array(value, call):
    with pytest.raises(TypeError, match=r"more than its bytes|not an array"):
        call(value)


def test_a_file_name_is_no_array_but_strings_can_be_stacked():
    with pytest.raises(TypeError, match=r"np\.load"):
        rs.transpose("scan.npy")
    assert rs.stack(["a", "bc"]).tolist() == ["a", "bc"]


@pytest.mark.parametrize("call", [*CALLS, rs.stack, rs.concat])
@pytest.mark.parametrize(
    ("library", "make"),
    [
        ("pandas", lambda pd, columns: pd.DataFrame(columns)),
        ("pandas", lambda pd, columns: pd.Series(columns["a"])),
        ("polars", lambda pl, columns: pl.DataFrame(columns)),
        ("polars", lambda pl, columns: pl.LazyFrame(columns)),
        ("pyarrow", lambda pa, columns: pa.table(columns)),
        ("pyarrow", lambda pa, columns: pa.record_batch(columns)),
    ],
)
def test_labels_of_any_library(library, make, call):
    x = make(pytest.importorskip(library), {"a": [1, 2], "b": [3, 4]})
    with pytest.raises(TypeError, match="has labels") as refusal:
        call(x)
    advice = str(refusal.value).partition("pass ")[2].partition(",")[0]
    assert rs.transpose(eval(advice)).ravel().tolist()[:2] == [1, 2]
