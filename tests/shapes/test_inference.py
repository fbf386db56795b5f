from collections import namedtuple

import array_api_strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from restride.shapes import ShapeError, shape_of

X = np.zeros((2, 3, 4), np.float32)


@pytest.mark.parametrize(
    ("array", "text"),
    [
        (X, "f32[2,3,4]{2,1,0}"),
        (X.transpose(2, 0, 1), "f32[4,2,3]{0,2,1}"),
        (X[:, :2, :3], "f32[2,2,3]{2,1,0:pad(2,3,4)}"),
        (X[0, ::2], "f32[2,4]{1,0:pad(2,8)}"),
        (X[0, :, :1], "f32[3,1]{1,0:pad(3,4)}"),
        (X[0][:, None], "f32[3,1,4]{2,1,0}"),
        (X[0].T[:, None], "f32[4,1,3]{0,1,2}"),
        (X[:0, ::-1], "f32[0,3,4]{2,1,0}"),
        (np.int8(1), "s8[]"),
        (array_api_strict.zeros((2, 3)), "f64[2,3]{1,0}"),
    ],
)
def test_layouts_come_from_strides(array, text):
    assert str(shape_of(array)) == text


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.data())
def test_offsets_match_the_memory_of_any_cropped_transpose(dims, data):
    whole = np.arange(np.prod(dims)).reshape(dims)
    view = whole[tuple(slice(data.draw(st.integers(1, size))) for size in dims)]
    view = view.transpose(data.draw(st.permutations(range(len(dims)))))
    assert list(map(shape_of(view).offset, np.ndindex(view.shape))) == view.ravel().tolist()


@pytest.mark.parametrize(
    "array",
    [
        X[::-1],
        X[..., ::2],
        X[:, ::2],
        X[:1, ::-1],
        np.broadcast_to(X[0], X.shape),
        np.lib.stride_tricks.sliding_window_view(X[0, 0], 2),
        np.zeros((3, 1), "f4,u1")["f0"],
    ],
)
def test_strides_that_no_layout_has(array):
    with pytest.raises(ShapeError, match="no layout gives sizes"):
        shape_of(array)


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    image = torch.zeros(1, 3, 4, 5, dtype=torch.bfloat16).to(memory_format=torch.channels_last)
    assert str(shape_of(image)) == "bf16[1,3,4,5]{1,3,2,0}"
    assert str(shape_of(torch.zeros(3, 4, dtype=torch.bool)[:, :2])) == "pred[3,2]{1,0:pad(3,4)}"
    with pytest.raises(ShapeError, match="to_dense"):
        shape_of(torch.eye(2).to_sparse())


def test_nests_keep_their_order():
    pair = namedtuple("Pair", "y x")(X[0, 0], None)
    assert str(shape_of({"z": [np.int8(1)], "a": pair})) == "((s8[]), (f32[4]{0}, ()))"


def test_a_fault_in_a_nest_names_its_path():
    with pytest.raises(TypeError, match=r"^at \['a'\]\[1\]: expected an array .* got float"):
        shape_of({"a": [X, 1.5]})
    cycle = []
    cycle.append(cycle)
    with pytest.raises(ShapeError, match="64 levels"):
        shape_of(cycle)
