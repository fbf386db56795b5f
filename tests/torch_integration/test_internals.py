"""What restride assumes of torch's private parts. A new torch fails here first."""

import sys

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

import restride as rs
from restride.moves.moves import memory_of
from restride.native.layouts import Reader
from restride_torch import private
from restride_torch.dtypes import numpy_dtype
from restride_torch.generated import openmp_launcher, read_tensors
from restride_torch.memory import as_array, is_plain
from tests.processes import run_python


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
def test_kernels_run_on_the_threads_of_torch(native_runs):
    x = torch.randn(1024, 1024)
    for threads in None, None, 2:
        with rs.config(threads=threads):
            assert torch.equal(rs.transpose(x), x.T)
    assert [(run.threads, run.launcher == openmp_launcher()) for run in native_runs[1:]] == [
        (3, True),
        (2, False),
    ]


def test_dlpack_describes_tensors_rightly():
    x = torch.ones(4, 6, dtype=torch.complex64, requires_grad=True)
    tensors = x, x + 1, x[1:, ::2].T, x.real, x[0, 0], x.detach().view(torch.uint8), x[:0]
    addresses, layouts, dtypes, _ = read_tensors(tensors)
    assert Reader(addresses).words(6) == tuple(map(torch.Tensor.data_ptr, tensors[:6]))
    groups = Reader(layouts).groups([*map(numpy_dtype, dtypes)])
    assert groups[:5] == memory_of(map(as_array, tensors[:6]))
    for odd in (
        x.conj(),
        x.conj().imag,
        x.to("meta"),
        x.detach().to_sparse(),
        torch._efficientzerotensor(3),
    ):
        assert read_tensors((x, odd)) is None
        assert not is_plain(odd)


def test_every_private_name_is_there():
    assert private.AVAILABLE


def test_restride_can_stand_in_for_torchs_joins():
    ended = run_python("""
        import torch, restride as rs
        torch.cat = lambda tensors, dim=0: rs.concat(tensors, axis=dim)
        torch.stack = lambda tensors, dim=0: rs.stack(tensors, axis=dim)
        for x in torch.ones(2, 3), torch.ones(2, 3, device="meta"), torch.ones(2000, 900):
            assert torch.cat([x, x]).shape == torch.stack([x, x]).flatten(0, 1).shape
        assert "native engine" in rs.plan_transpose(x).explain(x)
    """)
    assert not ended.stderr


@pytest.mark.parametrize(
    "name",
    [
        "torch._C._is_torch_function_mode_enabled",
        "torch.UntypedStorage._new_shared",
        "torch.utils.data._utils.collate.default_collate_fn_map",
    ],
)
def test_a_missing_private_name_leaves_the_work_to_torch(name):
    ended = run_python(
        f"""
        import sys, numpy as np, torch, torch.utils.data, restride as rs
        owner, name = {name.rpartition(".")[0]}, {name.rpartition(".")[2]!r}
        kept = getattr(owner, name)
        if isinstance(owner, type):
            torch.UntypedStorage = type("UntypedStorage", (), {{}})
        else:
            delattr(owner, name)
        import restride_torch
        torch.UntypedStorage = torch.storage.UntypedStorage
        setattr(owner, name, kept)
        x = torch.randn(500, 600, requires_grad=True)
        rs.transpose(x).sum().backward()
        assert x.grad.all() and torch.equal(rs.stack([x, x], 1)[:, 1], x)
        assert torch.equal(restride_torch.collate([x.detach()])[0], x)
        assert torch.equal(torch.ops.restride.transpose(x, [1, 0]), x.T)
        assert "llvmlite" not in sys.modules
        assert rs.copy(np.ones(3, "f4"), out=torch.zeros(3)).all()
        """,
        PYTHONWARNINGS="always",
    )
    assert ended.stderr.count("lacks a name") == 1
