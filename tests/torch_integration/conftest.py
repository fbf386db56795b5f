import pytest
import torch

import restride as rs


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(params=["native", "array_api"])
def engine(request):
    with rs.config(engine=request.param):
        yield request.param


@pytest.fixture
def native():
    with rs.config(engine="native"):
        yield
