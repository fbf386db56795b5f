"""What restride assumes of torch's private parts. A new torch fails here first."""

import sys

import pytest
import torch
from restride_torch import private
from restride_torch.host import HOST
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

import restride as rs


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.filterwarnings("ignore")
def test_transforms_are_noticed():
    seen = []

    def probe(x):
        seen.append(private.is_transforming())
        return x.sum()

    x = torch.ones(2)
    probe(x)
    torch.func.vmap(probe)(x)
    torch.func.grad(probe)(x)
    torch.jit.trace(probe, x, check_trace=False)
    with forward_ad.dual_level():
        probe(x)
    assert seen == [False, True, True, True, True]


def test_modes_are_noticed():
    assert not private.is_watched()
    for mode in torch.device("cpu"), FlopCounterMode(display=False):
        with mode:
            assert private.is_watched()


def test_shared_memory():
    x = private.shared_empty((3, 5), torch.int16)
    assert (x.is_shared(), x.shape, x.stride()) == (True, (3, 5), (5, 1))


def test_dynamo_takes_the_stand_in():
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph.code)
        return graph

    torch.compile(lambda x: rs.copy(x), backend=backend, fullgraph=True)(torch.ones(2))
    assert "restride.public.transposes:copy" in graphs[0]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere restride keeps to its own pool")
@pytest.mark.usefixtures("three_threads")
def test_kernels_run_on_the_threads_of_torch(native_runs, monkeypatch):
    x = torch.randn(1024, 1024)
    assert HOST.threads() == 3
    assert HOST.launcher()
    assert torch.equal(rs.transpose(x), x.T)
    calls = []
    monkeypatch.setattr(native_runs[0], "_run", lambda *arguments: calls.append(arguments[-2:]))
    rs.transpose(x)
    assert calls == [(3, HOST.launcher())]
    with rs.config(threads=2):
        assert (HOST.threads(), HOST.launcher()) == (2, None)
