import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.testing import assert_close

import restride as rs
from tests.memory import scaled
from tests.torch_integration.expressions import INDICES, SELECTIONS, sample

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit")
each_selection = pytest.mark.parametrize(("ours", "theirs"), SELECTIONS.values(), ids=SELECTIONS)


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def with_gradient(function, x):
    result = function(x.requires_grad_())
    return result, torch.autograd.grad(result.sin().sum(), x)


@each_selection
def test_values(engine, ours, theirs):
    x = sample().transpose(0, 1).contiguous().transpose(0, 1)
    assert torch.equal(result := ours(x), theirs(x))
    assert result.is_contiguous()


@each_selection
def test_gradients_add_up_where_an_item_was_read_twice(either_setting, ours, theirs):
    x = sample()
    assert_close(with_gradient(ours, x), with_gradient(theirs, x))
    assert torch.autograd.gradgradcheck(lambda x: ours(x) ** 2, x, fast_mode=True)


@each_selection
def test_transforms(ours, theirs):
    x, tangent = sample(2), sample()
    assert_close(torch.vmap(ours)(x), torch.vmap(theirs)(x))
    assert_close(*(torch.func.jvp(f, (x[0],), (tangent,)) for f in (ours, theirs)))


@each_selection
@pytest.mark.parametrize("dynamic", [False, True])
def test_each_is_one_graph(either_setting, ours, theirs, dynamic):
    compiled, x = (
        torch.compile(ours, fullgraph=True, dynamic=dynamic, backend="aot_eager"),
        sample(),
    )
    assert_close(with_gradient(compiled, x), with_gradient(theirs, x))


def test_a_compiled_take_runs_on_kernels_and_checks_its_indices(native):
    counter = CompileCounterWithBackend("aot_eager")
    x = sample()
    compiled = torch.compile(lambda x, i: rs.take(x, i, 1), fullgraph=True, backend=counter)
    assert torch.equal(compiled(x, INDICES), x[:, INDICES])
    with pytest.raises(IndexError, match="index 6 is out of bounds"):
        compiled(x, INDICES + 1)
    assert counter.frame_count == 1
    torch.library.opcheck(torch.ops.restride.take, (x.requires_grad_(), INDICES, 1))


def test_indices_can_be_batched():
    x = sample()
    assert torch.equal(
        torch.vmap(lambda i: rs.take(x, i, 2))(INDICES % 5)[1], x[..., INDICES[1] % 5]
    )


@pytest.mark.parametrize(
    "counts", [torch.tensor([2, 0, 1, 3]), np.array([2, 0, 1, 3]), [2, 0, 1, 3]]
)
def test_counts_for_each_item_work_under_compile(counts):
    compiled, x = torch.compile(lambda x, n: rs.repeat(x, n, 0), backend="aot_eager"), sample()
    assert torch.equal(compiled(x, counts), x[[0, 0, 2, 3, 3, 3]])


def test_new_factors_do_not_compile_again():
    counter, x = CompileCounterWithBackend("aot_eager"), sample()
    compiled = torch.compile(lambda x, s: rs.copy(x, scale=s), fullgraph=True, backend=counter)
    for scale in np.arange(5.0), np.ones(5):
        assert torch.equal(compiled(x, scale), x * torch.from_numpy(scale))
    assert counter.frame_count == 1


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.int8])
@pytest.mark.parametrize("length", [3, 50])
def test_factors_may_be_tensors(engine, dtype, length):
    x, scale = torch.randint(0, 256, (40, length), dtype=torch.uint8), torch.randn(length, 1)
    result = rs.transpose(x, dtype=dtype, scale=scale, offset=np.float32(-3))
    exact = x.T.float() * scale - 3
    if dtype is torch.int8:
        exact = torch.from_numpy(scaled(exact.numpy(), "i1"))
    assert torch.equal(result, exact.to(dtype))
    if engine == "native":
        scale.resize_(1000)


def test_out_refuses_a_factor_that_is_being_learned():
    with pytest.raises(ValueError, match="would lose gradients"):
        rs.copy(torch.ones(3), scale=torch.ones(3, requires_grad=True), out=torch.empty(3))


def test_small_rows_are_left_to_torch(native_runs):
    x = torch.randn(100, 200)
    assert torch.equal(rs.flip(x, 0), x.flip(0))
    assert torch.equal(rs.roll(x, 7, -1), x.roll(7, -1))
    assert torch.equal(rs.take(x, torch.tensor([3, 1]), 0), x[[3, 1]])
    assert not native_runs
    assert torch.equal(rs.take(x, torch.tensor([3, -1]), 0), x[[3, -1]])


@pytest.mark.parametrize(
    "call",
    [
        lambda x, n: rs.flip(x, scale=n / 2, offset=n),
        lambda x, n: rs.roll(x, n, 1),
        lambda x, n: rs.repeat(x, n, 0),
        lambda x, n: rs.take(x, [n, 0], 1),
        lambda x, n: rs.pad(x, {1: (n, 1)}, "reflect"),
    ],
)
def test_numbers_that_change_from_call_to_call_share_a_graph(call):
    counter, x = CompileCounterWithBackend("aot_eager"), torch.randn(3, 30)
    compiled = torch.compile(call, fullgraph=True, backend=counter)
    for n in range(2, 14):
        assert torch.equal(compiled(x, n), call(x, n))
    assert counter.frame_count <= 3


def test_a_pad_is_exported_for_any_length():
    class Padding(torch.nn.Module):
        def forward(self, x):
            return rs.pad(x, 1, "reflect")

    shapes = ({0: torch.export.Dim("n", min=3, max=1000)},)
    program = torch.export.export(Padding(), (torch.ones(9),), dynamic_shapes=shapes).module()
    assert program(torch.arange(3.0)).tolist() == [1, 0, 1, 2, 1]


def test_counts_under_func_and_indices_that_torch_cannot_view():
    gradient = torch.func.grad(lambda x: rs.repeat(x, torch.tensor([1, 0, 2])).sum())
    assert gradient(torch.ones(3)).tolist() == [1, 0, 2]
    assert rs.take(torch.arange(3), np.array([2])[::-1]).tolist() == [2]
