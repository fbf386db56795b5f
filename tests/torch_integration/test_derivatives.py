import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, jacfwd, jvp, vmap
from torch.testing import assert_close

import restride as rs
import restride_torch  # noqa: F401
from tests.torch_integration.expressions import COMPLEX_PAIR, PAIRS, sample

pytestmark = pytest.mark.filterwarnings("error:Casting complex", "ignore:`torch.jit")

ops = torch.ops.restride
OPERATOR_CALLS = {
    "transpose": lambda x: ((x, [2, 0, 1]), {"dtype": torch.float32}),
    "concat": lambda x: (([x, x.detach()[:, :2]], 1), {}),
    "stack": lambda x: (([x, x], -1), {}),
    "split": lambda x: ((x, [1, 1, 4], 1), {}),
    "pack": lambda x: ((x, "{0,2,1:T(2,3)}"), {}),
    "unpack": lambda x: ((x.detach().flatten().requires_grad_(), "f64[9,11]{0,1:T(2,5)}"), {}),
}
EVERY_PAIR = {
    **PAIRS,
    "operator": (lambda x: ops.transpose(x, [2, 0, 1]), PAIRS["transpose"][1]),
    "list operator": (lambda x: ops.stack([x, 2 * x], -1), PAIRS["stack"][1]),
}


def loss(function):
    return lambda x: function(x).sin().real.flatten().cumsum(0).sum()


def twice_backward(function, x):
    (first,) = torch.autograd.grad(loss(function)(x.requires_grad_()), x, create_graph=True)
    return first, torch.autograd.grad(first.square().sum(), x)


def forward_mode(function, x):
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))))


BACKWARDS = {
    "twice backward": twice_backward,
    "batched backward": lambda f, x: torch.autograd.functional.jacobian(loss(f), x, vectorize=True),
}
TRANSFORMS = {
    "forward mode": forward_mode,
    "vmap": lambda f, x: vmap(f, in_dims=1)(torch.stack([x, -x], 1)),
    "jvp": lambda f, x: jvp(f, (x,), (x.cos(),)),
    "vmap of grad": lambda f, x: vmap(grad(loss(f)))(torch.stack([x, -x])),
    "hessian": lambda f, x: jacfwd(grad(loss(f)))(x),
}


def assert_agree(pair, transform):
    x = sample()
    assert_close(*(transform(function, x.clone()) for function in pair))


@pytest.mark.parametrize("backward", BACKWARDS)
@pytest.mark.parametrize("name", EVERY_PAIR)
def test_backward(name, backward, engine):
    assert_agree(EVERY_PAIR[name], BACKWARDS[backward])


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("name", EVERY_PAIR)
def test_transforms(name, transform, left_to_torch):
    assert_agree(EVERY_PAIR[name], TRANSFORMS[transform])


@pytest.mark.parametrize("transform", BACKWARDS | TRANSFORMS)
def test_a_cast_to_complex(transform, left_to_torch):
    assert_agree(COMPLEX_PAIR, (BACKWARDS | TRANSFORMS)[transform])


@pytest.mark.parametrize("name", OPERATOR_CALLS)
def test_opcheck(name, engine):
    arguments = OPERATOR_CALLS[name](sample(requires_grad=True))
    torch.library.opcheck(getattr(ops, name).default, *arguments)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: rs.pack(x, rs.Layout((0, 1), padded_dims=(7, 9), padding_value="one")),
        lambda x: rs.stack([x, x[:2, :3]], 1, pad=5, dtype=torch.float64),
        lambda x: rs.concat([x, torch.ones(5, 2, dtype=torch.int8), x.half()], 1),
    ],
)
def test_backward_is_the_adjoint_of_the_linear_part(function, native, native_runs):
    x = torch.randint(9, (5, 6)).float().requires_grad_()
    result = function(x)
    y = torch.randint_like(result, 9)
    forward_runs = len(native_runs)
    (pulled_back,) = torch.autograd.grad(result, x, y)
    assert len(native_runs) > forward_runs > 0
    assert ((result - function(torch.zeros(5, 6))) * y).sum() == (x * pulled_back).sum()


def test_results_may_be_changed_in_place(native):
    x = sample(requires_grad=True)
    rs.split(x, count=2)[0].mul_(3).sum().backward()
    assert x.grad[:, 0, 0].tolist() == [3, 3, 0, 0]


def test_bytes_refuse_to_be_differentiated():
    with pytest.raises(TypeError, match="cannot differentiate"):
        rs.pack(torch.ones(2, 2, requires_grad=True), "sparse{4}")
