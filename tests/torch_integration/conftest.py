import pytest
import torch

import restride as rs


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def native(native_runs):
    with rs.config(engine="native"):
        yield
    assert native_runs


@pytest.fixture
def left_to_torch(native_runs):
    """Ask for our kernels, and prove afterwards that torch's operations ran all the same."""
    with rs.config(engine="native"):
        yield
    assert not native_runs
