"""Samples as training code has them, and keywords that follow their fields."""

import pickle
from collections import ChainMap, UserDict, namedtuple
from dataclasses import dataclass
from types import MappingProxyType

import jax
import numpy as np
import optree
import pytest
import torch
import torch.utils._pytree

import restride as rs
from tests.memory import numbered, same_bytes
from tests.processes import run_python

Step = namedtuple("Step", "seen reward")


@dataclass(frozen=True, slots=True)
class Frozen:
    seen: object
    reward: object

    def __post_init__(self):
        assert np.ndim(self.reward) == 0


def class_with_a_name():
    class Named:
        def __init__(self, seen, reward, name="a"):
            self.seen, self.reward, self.name = seen, reward, name

    return Named


ForJax, ForTorch, ForOptree = (class_with_a_name() for _ in range(3))


def parts(x):
    return (x.seen, x.reward), x.name


jax.tree_util.register_pytree_node(ForJax, parts, lambda name, xs: ForJax(*xs, name))
torch.utils._pytree.register_pytree_node(ForTorch, parts, lambda xs, name: ForTorch(*xs, name))
optree.register_pytree_node(ForOptree, parts, lambda name, xs: ForOptree(*xs, name), namespace="x")


@pytest.mark.parametrize("kind", [Step, Frozen, ForJax, ForTorch, ForOptree])
def test_classes(kind):
    batch = rs.tree.stack([kind(np.full(2, n), n) for n in range(3)], dtype=("f4", None))
    assert type(batch) is kind
    assert (batch.seen.dtype, batch.seen[:, 0].tolist(), batch.reward.tolist()) == (
        "f4",
        [0, 1, 2],
        [0, 1, 2],
    )
    flat, spec = rs.tree.ravel(batch)
    assert flat.dtype == "u1"
    assert rs.tree.unravel(flat, spec).reward.tolist() == [0, 1, 2]
    assert spec.offsets[1] == 24


def test_what_a_registered_class_keeps_apart_must_agree():
    with pytest.raises(ValueError, match="item 1"):
        rs.tree.stack([ForJax(1, 2, "a"), ForJax(1, 2, "b")])


@pytest.mark.parametrize("kind", [UserDict, MappingProxyType, ChainMap, type("Own", (dict,), {})])
def test_any_mapping(kind):
    samples = [kind({"ids": [1, 2], "labels": [5]}), kind({"labels": [6, 7], "ids": [3]})]
    batch = rs.tree.stack(
        samples, pad={"ids": 0, "labels": -100}, is_leaf=lambda x: type(x) is list
    )
    assert type(batch) is kind
    assert {key: x.tolist() for key, x in batch.items()} == {
        "ids": [[1, 2], [3, 0]],
        "labels": [[5, -100], [6, 7]],
    }
    with pytest.raises(ValueError, match=r"at tree\['ids'\]: item 1 has a list with 1 items"):
        rs.tree.stack([kind({"ids": [1, 2]}), kind({"ids": [3]})])


def test_a_spec_with_an_adopted_type_opens_in_another_process(tmp_path):
    (tmp_path / "spec").write_bytes(pickle.dumps(rs.tree.ravel(UserDict(a=np.arange(3.0)))))
    run_python(f"""
        import pickle, restride as rs
        tree = rs.tree.unravel(*pickle.load(open({str(tmp_path / "spec")!r}, "rb")))
        assert type(tree).__name__ == "UserDict" and tree["a"].tolist() == [0, 1, 2]
    """)


def test_keywords_follow_nested_fields():
    sample = {"step": Step(np.ones((2, 1), "u1"), 1), "extra": (np.ones(2, "u1"), None)}
    batch = rs.tree.stack(
        [sample] * 2,
        dtype={"step": {"seen": "f4"}, "extra": "f2"},
        scale={"step": ([2], None)},
        pad={"step": {"seen": 9}},
        pad_to={"step": {"seen": (None, 2)}},
    )
    assert same_bytes(batch["step"].seen, np.float32([[[2, 9]] * 2] * 2))
    assert (batch["step"].reward.dtype, batch["extra"][0].dtype) == ("i8", "f2")


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"dtype": {"sen": "f4"}}, r"has the key 'sen', but tree has \['step'\]"),
        ({"dtype": {"step": ("f4",)}}, r"has 1 entries, but tree\['step'\] has 2 fields"),
        ({"dtype": ("f4",)}, "give dtype= as a dict"),
        (
            {"out": {"step": np.zeros(2)}},
            r"at tree\['step'\]: out has an array, but the result has a Step",
        ),
    ],
)
def test_keywords_that_do_not_follow_the_fields(keywords, text):
    with pytest.raises((TypeError, ValueError), match=text):
        rs.tree.stack([{"step": Step(1, 2)}], **keywords)


def buffer(wrap=np.asarray):
    return {"seen": wrap(numbered((50, 3000))), "done": wrap(numbered((50,), "i2"))}


@pytest.mark.parametrize("wrap", [np.asarray, torch.tensor])
def test_a_sample_goes_straight_into_out(native_runs, wrap):
    out = {"done": wrap(np.zeros(3, "i2")), "seen": wrap(np.zeros((3, 3000), "f4"))}
    with rs.config(engine="native"):
        assert rs.tree.take(buffer(wrap), [7, -1, 7], out=out, scale={"seen": 2}) is out
    assert same_bytes(np.asarray(out["seen"]), 2 * buffer()["seen"][[7, -1, 7]])
    assert out["done"].tolist() == [7, 49, 7]
    assert sum(run.nbytes for run in native_runs if run.nbytes > 100) == 36000


def read_only(x):
    x.flags.writeable = False
    return x


@pytest.mark.parametrize(
    ("leaf", "out"),
    [
        (np.ones(40), np.zeros(2)),
        (np.ones(50), np.zeros(3)),
        (np.ones(50), np.zeros(2, "f4")),
        (np.ones(50), read_only(np.zeros(2))),
        (np.ones(50, object), read_only(np.zeros(2, object))),
        (np.ones(50), np.lib.stride_tricks.as_strided(np.zeros(2), strides=(0,))),
        (np.ones(50), jax.numpy.zeros(2)),
        (torch.ones(50, requires_grad=True), torch.zeros(2)),
    ],
)
@pytest.mark.parametrize("setting", ["native", "array_api"])
def test_a_bad_leaf_leaves_all_of_out_untouched(leaf, out, setting):
    first = np.zeros((2, 3000), "f4")
    with (
        rs.config(engine=setting),
        pytest.raises((IndexError, TypeError, ValueError), match=r"at tree\[1\]"),
    ):
        rs.tree.take([buffer()["seen"], leaf], [1, 45], out=[first, out])
    assert not first.any()


def test_out_may_be_the_other_leaves(engine):
    first, second = numbered((1, 5000)), -numbered((1, 5000))
    rs.tree.concat([(first, second)], out=(second, first))
    assert (first[0, 1], second[0, 1]) == (-1, 1)
    with pytest.raises(ValueError, match="overlap each other"):
        rs.tree.stack([(first[0], second[0])], out=(first, first))


def test_out_may_hold_the_indices(engine):
    indices = np.array([2, 0, 1])
    _, second = rs.tree.take(
        (np.array([1, 2, 0]), np.arange(3.0)), indices, out=(indices, np.zeros(3))
    )
    assert (indices.tolist(), second.tolist()) == ([0, 1, 2], [2, 0, 1])


def test_padding_for_all_passes_over_labels():
    samples = [{"ids": np.ones(n, int), "label": n} for n in (1, 2)]
    for pad in 0, {"ids": 0}:
        batch = rs.tree.stack(samples, pad=pad, pad_to=3, pad_side="left")
        assert (batch["ids"].tolist(), batch["label"].tolist()) == ([[0, 0, 1], [0, 1, 1]], [1, 2])


def test_a_registration_counts_however_late_it_comes():
    @dataclass
    class Late:
        seen: object
        size: int

    assert rs.tree.stack([Late(1, 5)] * 2).size.tolist() == [5, 5]
    jax.tree_util.register_dataclass(Late, ["seen"], ["size"])
    assert rs.tree.stack([Late(1, 5)] * 2).size == 5
