import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import restride as rs
import restride_torch
from tests.processes import run_python
from tests.torch_integration.expressions import ALL_PAIRS, sample

pytestmark = pytest.mark.filterwarnings("error:Casting complex", "ignore:`torch.jit")


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def with_gradient(function, x):
    result = function(x.requires_grad_())
    return result, torch.autograd.grad(result.sin().real.sum(), x)


def ours(x):
    halves = rs.split(rs.transpose(x, (1, 0, 2)), axis=1, count=2)
    return rs.stack([rs.concat(halves, 2), rs.concat(halves[::-1], 2)], -1)


def theirs(x):
    halves = x.permute(1, 0, 2).chunk(2, 1)
    return torch.stack([torch.cat(halves, 2), torch.cat(halves[::-1], 2)], -1)


@pytest.mark.parametrize("name", ALL_PAIRS)
def test_every_function_is_one_graph(name, native_runs):
    function, plain = ALL_PAIRS[name]
    compiled, x = torch.compile(function, fullgraph=True, backend="aot_eager"), sample()
    with rs.config(engine="native"):
        assert_close(with_gradient(compiled, x), with_gradient(plain, x))
    assert bool(native_runs) == (name != "fortran")


@pytest.mark.parametrize("dynamic", [False, True])
def test_inductor(dynamic, native_runs):
    counter = CompileCounterWithBackend("inductor")
    compiled = torch.compile(ours, fullgraph=True, dynamic=dynamic, backend=counter)
    for shape in [(20, 30, 40), (36, 17, 23)][: 1 + dynamic]:
        x = torch.randn(shape)
        assert_close(with_gradient(compiled, x), with_gradient(theirs, x))
    assert counter.frame_count == 1
    assert native_runs


def test_unstacked_pieces_may_be_changed_in_place(native):
    def gradient(unstack):
        x = torch.ones(4, 6, 5, requires_grad=True)
        first, second, *_ = unstack(x)
        return torch.autograd.grad((first.mul_(3) + second).sum(), x)

    def unstack(x):
        return rs.unstack(x, axis=-1)

    compiled = torch.compile(unstack, fullgraph=True, backend="aot_eager")
    assert_close(gradient(compiled), gradient(lambda x: [y.clone() for y in x.unbind(-1)]))


def test_transforms_inside_a_compiled_function(left_to_torch):
    def per_sample(function):
        return torch.func.vmap(torch.func.grad(lambda x: function(x).sin().sum()))

    x = sample(3)
    compiled = torch.compile(per_sample(ours), fullgraph=True, backend="aot_eager")
    assert_close(compiled(x), per_sample(theirs)(x))


def test_another_plan_means_another_graph():
    compiled = torch.compile(lambda plan, x: plan(x), fullgraph=True, backend="aot_eager")
    x = sample()
    for axes in (1, 0, 2), (2, 1, 0):
        assert_close(compiled(rs.plan_transpose(x, axes), x), x.permute(axes))


def test_two_layouts_in_one_graph():
    first, second = rs.parse_layout("{0,1,2}"), rs.parse_layout("{2,0,1:T(2,4)}")

    def function(x):
        return rs.pack(x, first), rs.pack(x, second)

    x = sample()
    assert_close(torch.compile(function, fullgraph=True, backend="aot_eager")(x), function(x))


def test_out_and_memory_formats(native):
    def function(x, out):
        rs.transpose(x, out=out)
        return restride_torch.contiguous(x, torch.channels_last)

    x, out = sample(2), torch.empty(5, 6, 4, 2, dtype=torch.float64)
    result = torch.compile(function, fullgraph=True, backend="aot_eager")(x, out)
    assert_close(result, x.contiguous(memory_format=torch.channels_last), check_stride=True)
    assert_close(out, x.permute(3, 2, 1, 0))


@pytest.mark.filterwarnings("error:Dynamo")
def test_numpy_arrays_stay_outside_the_graph():
    x = np.arange(10_000.0).reshape(100, 100)
    assert np.array_equal(torch.compile(lambda x: rs.transpose(x), backend="eager")(x), x.T)


@pytest.mark.parametrize("imports", ["torch, restride", "restride, torch"])
def test_first_call_is_compiled(imports):
    run_python(f"""
        import {imports}
        function = lambda x: restride.transpose(x) + 1
        compiled = torch.compile(function, fullgraph=True, backend="aot_eager")
        x = torch.randn(80, 90)
        assert torch.equal(compiled(x), x.T + 1)
        with torch.compiler.set_stance("fail_on_recompile"):
            compiled(x)
    """)


def test_export_loads_in_a_new_process(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return ours(x)

    x, other = torch.randn(20, 30, 40), torch.randn(20, 7, 40)
    for strict in False, True:
        dims = ({1: torch.export.Dim("rows")},)
        program = torch.export.export(Model(), (x,), dynamic_shapes=dims, strict=strict)
        assert "restride.transpose" in str(program.graph)
        torch.export.save(program, tmp_path / f"{strict}.pt2")
    torch.save((other, theirs(other)), tmp_path / "data.pt")
    run_python(
        """
        import sys, torch, restride_torch
        x, expected = torch.load(f"{sys.argv[1]}/data.pt")
        for strict in False, True:
            program = torch.export.load(f"{sys.argv[1]}/{strict}.pt2")
            assert torch.equal(program.module()(x), expected)
        """,
        tmp_path,
    )
