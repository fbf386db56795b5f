import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import restride as rs
from tests.differential import check_random_case

seeds = st.integers(0, 2**32).map(random.Random)


@settings(max_examples=300)
@given(rng=seeds)
def test_native_agrees_with_numpy(isa, rng):
    check_random_case(rng)


@settings(max_examples=150)
@given(rng=seeds)
def test_portable_agrees_with_numpy(native_runs, rng):
    with rs.config(engine="array_api"):
        check_random_case(rng)
    assert not native_runs


@settings(max_examples=60)
@given(rng=seeds)
def test_templates_are_reused_only_where_they_fit(isa, rng):
    check_random_case(rng, calls=12)


def test_the_record_of_native_runs_misses_no_host(native_runs):
    """So `assert not native_runs` can fail, whichever way a call takes."""
    torch, x = pytest.importorskip("torch"), np.ones((300, 300), "f4")
    calls = [
        lambda: rs.transpose(x),
        lambda: rs.transpose(x, out=x.copy()),
        lambda: rs.concat([x, x[1:]] * 20),
        lambda: rs.transpose(torch.from_numpy(x)),
        lambda: torch.ops.restride.transpose(torch.from_numpy(x), [1, 0]),
        lambda: rs.transpose_inplace(x),
    ]
    for call in calls:
        native_runs.clear()
        call()
        assert native_runs
