import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import restride as rs

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

VECTORS = Path(__file__).parents[2] / "shared" / "xla-vectors.json"


@pytest.fixture(scope="session")
def xla_vectors():
    """Known answers from XLA, by group. The file is not ours to ship."""
    if not VECTORS.exists():
        pytest.skip("xla-vectors.json is not in a folder named shared beside the checkout")
    return {name: group["cases"] for name, group in json.loads(VECTORS.read_text()).items()}


@pytest.fixture
def native_runs(monkeypatch):
    from tests.native_runs import recorded

    return recorded(monkeypatch)


@pytest.fixture(params=["native", "array_api"])
def engine(request, native_runs):
    """Run the test on each engine, and prove afterwards that it was that engine."""
    with rs.config(engine=request.param):
        yield request.param
    assert bool(native_runs) == (request.param == "native")


@pytest.fixture(params=["host", "avx2", "sse2"])
def isa(request, native_runs):
    """Run the test on native kernels for each instruction set."""
    from tests.differential import runnable_isas

    if request.param not in runnable_isas():
        pytest.skip(f"this processor cannot run {request.param}")
    with rs.config(engine="native", isa=request.param):
        yield request.param
    assert native_runs


@pytest.fixture(autouse=True)
def _tracing_at_once(monkeypatch):
    """Tests make one call of a kind, and mean the route that all later ones would take."""
    monkeypatch.setattr("restride.native.tuning.TRACE_FROM", 0)
