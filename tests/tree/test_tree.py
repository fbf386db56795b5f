import pickle
from collections import namedtuple

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import restride as rs
from tests.memory import numbered, same_bytes

Point = namedtuple("Point", "x y")


def sample(number):
    return {"z": numbered((2, 3)) + number, "a": [Point(number, np.int8([number])), None]}


def test_stack_and_unstack_keep_structure_key_order_and_none(engine):
    shuffled = dict(reversed(sample(2).items()))
    batch = rs.tree.stack([sample(0), sample(1), shuffled])
    assert list(batch) == ["z", "a"]
    assert batch["a"][1] is None
    assert batch["a"][0].x.tolist() == [0, 1, 2]
    assert same_bytes(batch["z"], np.stack([sample(i)["z"] for i in range(3)]))
    items = rs.tree.unstack(batch)
    assert [list(item) for item in items] == [["z", "a"]] * 3
    assert same_bytes(items[2]["z"], sample(2)["z"])
    assert rs.tree.concat([batch, batch])["a"][0].y.ravel().tolist() == [0, 1, 2] * 2


def test_ragged_leaves_can_be_padded():
    assert rs.tree.stack([{"a": np.ones(1)}, {"a": np.ones(2)}], pad=0)["a"].tolist() == [
        [1, 0],
        [1, 1],
    ]


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        ({"z": numbered((2, 3))}, r"at tree: item 2 has a dict with keys \['z'\]"),
        (sample(0) | {"a": [None]}, r"at tree\['a'\]: item 2 has a list with 1 items"),
        (sample(0) | {"z": None}, r"at tree\['z'\]: item 2 has None, but item 0 has an array"),
        (sample(0) | {"z": [[1] * 3] * 2}, r"at tree\['z'\]: item 2 has a list"),
        (sample(0) | {"z": numbered((9,))}, r"at tree\['z'\]: item 2 has shape \(9,\)"),
    ],
)
def test_a_mismatch_names_the_path_and_the_item(odd, message):
    with pytest.raises(ValueError, match=message):
        rs.tree.stack([sample(0), sample(1), odd])


def test_unstack_names_a_leaf_of_another_length():
    with pytest.raises(
        ValueError, match=r"tree\['b'\] has size 3 on axis 0, but tree\['a'\] has 2"
    ):
        rs.tree.unstack({"a": np.zeros(2), "b": np.zeros(3)})


def test_ravel_keeps_a_shared_dtype_and_the_trees_order(engine):
    flat, spec = rs.tree.ravel({"w": numbered((2, 2)).T, "b": (np.float32(9), None)})
    assert same_bytes(flat, np.float32([0, 2, 1, 3, 9]))
    assert list(spec.offsets.leaves()) == [((0,), 0), ((1, 0), 4)]
    assert str(spec.offsets.shape) == "(f32[2,2]{1,0}, (f32[], ()))"
    again = pickle.loads(pickle.dumps(spec))
    assert hash(again) == hash(spec)
    tree = rs.tree.unravel(flat * 2, again)
    assert (list(tree), tree["w"].tolist(), tree["b"]) == (["w", "b"], [[0, 4], [2, 6]], (18, None))
    with pytest.raises(ValueError, match=r"f32\[5\], got f32\[4\]"):
        rs.tree.unravel(flat[1:], spec)


@pytest.mark.parametrize("library", [np, torch, jnp], ids=lambda xp: xp.__name__)
def test_mixed_dtypes_ravel_to_aligned_bytes(library):
    leaves = [np.int8([1, 2, 3]), numbered((2, 2)), np.array([True]), np.array(-2, "i2")]
    flat, spec = rs.tree.ravel([library.asarray(leaf) for leaf in leaves])
    assert spec.starts == (0, 4, 20, 22)
    assert np.asarray(flat).tobytes() == b"\1\2\3\0" + leaves[1].tobytes() + b"\1\0\xfe\xff"
    restored = rs.tree.unravel(flat, spec)
    assert all(same_bytes(np.asarray(a), b) for a, b in zip(restored, leaves, strict=True))


def test_ravel_of_types_that_xla_lacks_and_of_nothing():
    tree = [np.array(["2020-01-01"], "M8[D]"), np.array(["abc"])]
    assert all(map(same_bytes, rs.tree.unravel(*rs.tree.ravel(tree)), tree))
    assert rs.tree.unravel(*rs.tree.ravel({"a": None})) == {"a": None}
    with pytest.raises(TypeError, match=r"at tree\[1\]: object is not plain bytes"):
        rs.tree.ravel([np.zeros(1), np.array([None])])
