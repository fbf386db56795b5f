import pickle

import einops
import numpy as np
import pytest

import restride as rs
from tests.memory import numbered, same_bytes

X = numbered((4, 1, 6, 10))
CASES = [
    ("b u h w -> b u h w", {}),
    ("b 1 h w -> w () (h b)", {}),
    ("b () (h p) (w q) -> b (h w) (p q)", {"p": 2, "q": 5}),
    ("b u (h p) w -> (p b) u h w", {"h": 3, "p": 2, "w": 10}),
    ("b u h w -> (b u h w)", {"b": 4}),
    ("b ... w -> w ... b", {}),
    ("b ... -> (...) b", {}),
    ("... -> ... x", {"x": 3}),
    ("b u h w -> (2 b) (h n) (w 3 u)", {"n": 2}),
    ("b u h w -> n b u h w", {"n": 0}),
    ("(i j) u h w -> (i h) (j w u)", {"i": 2}),
    ("b u h w -> h (w b) u", {}),
    ("höhe u h w -> w h u höhe", {}),
]


@pytest.mark.parametrize(("pattern", "sizes"), CASES)
def test_the_notation_of_einops(engine, pattern, sizes):
    expected = einops.repeat(X, pattern, **sizes)
    unlike = [x if n % 2 else np.asfortranarray(x) for n, x in enumerate(X)]
    for x in X, np.asfortranarray(X), X[::-1].copy()[::-1], list(X), unlike:
        assert same_bytes(rs.rearrange(x, pattern, **sizes), expected)


def test_a_view_that_einops_copies_twice_takes_one_pass(native_runs):
    x = numbered((40, 60, 30)).transpose(1, 2, 0)[:, ::-1]
    pattern = "(a p) b c -> (c p) (b a)"
    assert same_bytes(rs.rearrange(x, pattern, p=4), einops.rearrange(x, pattern, p=4))
    assert [run.nbytes for run in native_runs] == [x.nbytes]


def test_a_long_list_of_unlike_views_takes_one_pass(native_runs):
    crops = [numbered((20, 20 + n, 3), "u1")[:, n:] for n in range(30)]
    result = rs.rearrange(crops, "b h w c -> b c h w", dtype="f4")
    assert same_bytes(result, np.stack(crops, dtype="f4").transpose(0, 3, 1, 2))
    assert [run.nbytes for run in native_runs] == [result.nbytes]


@pytest.mark.parametrize("pattern", [" a\tb\n->\nb a ", "a\xa0b -> b\xa0a\r\n", "\ufeffa b->b a"])
def test_any_white_space(pattern):
    assert same_bytes(rs.rearrange(X[0, 0], pattern), X[0, 0].T)


def test_plans(engine):
    plan = pickle.loads(pickle.dumps(rs.plan_rearrange("f32[4,1,6,10]", CASES[2][0], p=2, q=5)))
    assert same_bytes(plan(X), einops.rearrange(X, CASES[2][0], p=2, q=5))
    assert same_bytes(plan.inverse(plan(X)), X)
    for_lists = rs.plan_rearrange(list(X), "b u h w -> h (b w u)")
    assert same_bytes(np.stack(for_lists.inverse(for_lists(X))), X)
    with pytest.raises(ValueError, match="it repeats items"):
        rs.plan_rearrange(X, "... -> 2 ...").inverse  # noqa: B018


@pytest.mark.parametrize(
    ("pattern", "sizes", "text"),
    [
        ("a b c -> a b c", {}, "expected 3 dims"),
        ("a b c d", {}, "one ->"),
        ("a b c d -> a b c", {}, "'d'"),
        ("a b c d -> a b c d e", {}, "sizes for new axes"),
        ("a b (c p) d -> a b c p d", {}, "Could not infer"),
        ("a b (c p) d -> a b c p d", {"p": 4}, "axis 2 has size 6, which 4 does not divide"),
        ("a b (c p) d -> a b c p d", {"p": 0}, "which 0 does not divide"),
        ("a b (c p) d -> a b c p d", {"p": -2}, "negative"),
        ("a b (c p) d -> a b c p d", {"p": 2, "c": 2}, "axis 2 has size 6, not 4"),
        ("a b c d -> d c b a", {"d": 9}, "axis 3 has size 10, not 9"),
        ("1 b c d -> b c d", {}, "axis 0 has size 4, not 1"),
        ("a b c d -> d c b a", {"z": 1}, "z is not used"),
        ("a b (c d -> a b c d", {}, "parenthes"),
        ("a b c d -> a b c d ²", {}, "not a valid"),
        ("a b c d -> a b c d" + " 1" * 70, {}, "more than 64 axes"),
        ("a b c d -> a b c d" + " " * 5000, {}, "4096 characters"),
    ],
)
def test_errors_show_the_pattern_and_the_shape(pattern, sizes, text):
    with pytest.raises(ValueError, match=text) as error:
        rs.rearrange(X, pattern, **sizes)
    assert f"shape (4, 1, 6, 10) by {pattern[:12]}" in str(error.value)


def test_an_axis_cannot_share_its_name_with_a_factor():
    with pytest.raises(ValueError, match="rename the pattern's axis scale"):
        rs.rearrange(X[0, 0], "(h scale) w -> h w scale", h=3, scale=2)
    assert rs.rearrange(X[0, 0], "(h s) w -> h w s", h=3, s=2).shape == (3, 10, 2)


def test_an_axis_may_be_named_like_an_argument_of_einops():
    assert rs.rearrange(X[0, 0], "(h tensor) w -> h w tensor", tensor=2).shape == (3, 10, 2)


def test_a_list_must_hold_one_shape():
    with pytest.raises(ValueError, match=r"\(6, 10\) and \(5, 10\); stack them first"):
        rs.rearrange([X[0, 0], X[0, 0, 1:]], "b h w -> h w b")
