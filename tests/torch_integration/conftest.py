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


@pytest.fixture(params=["native", "array_api"])
def either_setting(request):
    """For calls that need not reach the engine that is asked for."""
    with rs.config(engine=request.param):
        yield


@pytest.fixture
def left_to_torch(either_setting, native_runs):
    """Prove afterwards that torch's operations ran, whichever engine was asked for."""
    yield
    assert not native_runs
