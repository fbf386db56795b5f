from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import restride as rs
from tests.jax_integration.support import CASES, arrays, assert_same, run_on


def loss(f):
    def value(*xs):
        flat = jnp.concatenate([y.ravel() for y in jax.tree.leaves(f(*xs))])
        return jnp.sum(jnp.sin(flat) * jnp.linspace(1, 2, flat.size))

    return value


def grad(f):
    return lambda *xs: jax.grad(loss(f), range(len(xs)))(*xs)


def jvp(f):
    return lambda *xs: jax.jvp(f, xs, tuple(map(jnp.cos, xs)))[1]


def vmap(f, axis=0):
    return lambda *xs: jax.vmap(f, axis)(*(jnp.stack([x, x / 2], axis) for x in xs))


def vmap_of_first(f):
    return lambda x, *rest: vmap(lambda x: f(x, *rest), -1)(x)


def hessian(f):
    return jax.hessian(loss(f))


def scan(f):
    def step(xs, _):
        return tuple(x / 2 for x in xs), f(*xs)

    return lambda *xs: jax.lax.scan(step, xs, length=2)[1]


def remat(f):
    return jax.remat(lambda *xs: f(*xs))  # It would reuse a trace of `f` for another engine.


def composed(*transformations):
    def apply(f):
        for transformation in reversed(transformations):
            f = transformation(f)
        return f

    return apply


def all_of(*transformations):
    """One compilation for many transformations keeps the suite quick."""
    return lambda f: lambda *xs: [transform(f)(*xs) for transform in transformations]


BASICS = all_of(composed(), grad, jvp, vmap, partial(vmap, axis=1), vmap_of_first)
ORDERS = all_of(
    composed(grad, jvp, vmap),
    composed(grad, vmap, jvp),
    composed(jvp, grad, vmap),
    composed(jvp, vmap, grad),
    composed(vmap, grad, jvp),
    composed(vmap, jvp, grad),
)
NESTED = all_of(hessian, composed(grad, scan), composed(grad, remat), composed(vmap, vmap))


def check(engine, name, transform):
    ours, plain, shapes = CASES[name]
    xs = arrays(*shapes)
    assert_same(run_on(engine, transform(ours), *xs), jax.jit(transform(plain))(*xs), 1e-4)


@pytest.mark.parametrize("name", CASES)
def test_each_operation_under_each_transformation(engine, name):
    check(engine, name, BASICS)


@pytest.mark.parametrize("transform", [ORDERS, NESTED], ids=["orders", "nested"])
@pytest.mark.parametrize("name", ["padded stack", "split", "pack"])
@pytest.mark.parametrize("engine", ["native", "callback"], indirect=True)
def test_transformations_compose(engine, name, transform):
    check(engine, name, transform)


@pytest.mark.parametrize("name", CASES)
def test_eager_calls(engine, name):
    ours, plain, shapes = CASES[name]
    xs = arrays(*shapes)
    assert_same(ours(*xs), plain(*xs))


def test_transformations_without_jit(engine):
    ours, plain, shapes = CASES["stack"]
    xs = arrays(*shapes)
    assert_same(vmap(grad(ours))(*xs), vmap(grad(plain))(*xs), 1e-5)
    with jax.disable_jit():
        assert_same(ours(*xs), plain(*xs))


def test_linear_transpose_is_the_adjoint(engine):
    ours, plain, shapes = CASES["pack"]
    x, cotangent = arrays(*shapes, (24,))
    assert_same(jax.linear_transpose(ours, x)(cotangent), jax.linear_transpose(plain, x)(cotangent))


def test_unused_pieces_have_zero_cotangents(engine):
    (x,) = arrays((4, 3))
    gradient = run_on(engine, jax.grad(lambda x: rs.split(x, count=4)[1].sum()), x)
    assert_same(gradient, jnp.zeros((4, 3)).at[1].set(1))


def test_gradients_are_cast_back_to_each_operand(engine):
    xs = [arrays((3,), dtype=dtype)[0] for dtype in (jnp.bfloat16, np.int8, np.float32)]

    def gradients(concat):
        return jax.grad(loss(lambda *xs: concat(xs)), (0, 2))(*xs)

    assert_same(gradients(rs.concat), gradients(jnp.concatenate))


def test_gradients_pass_through_complex_and_stop_at_integers(engine):
    (x,) = arrays((2, 3))
    through = jax.grad(lambda x: (rs.transpose(x, dtype=np.complex64) * (2 + 1j)).real.sum())
    assert_same(through(x), jnp.full((2, 3), 2, np.float32))
    stopped = jax.grad(lambda x: rs.transpose(x, dtype=np.int32, casting="unsafe").sum() * 1.0)
    assert_same(stopped(x), jnp.zeros((2, 3)))


def test_operands_of_unlike_rank_and_batch_axis(engine):
    xs = arrays((2, 4, 3), (5, 4), (2,))

    def batched(concat):
        return jax.vmap(lambda *xs: concat(xs, axis=None), (1, 1, None))

    assert_same(run_on(engine, batched(rs.concat), *xs), batched(jnp.concatenate)(*xs))


def test_an_empty_batch_and_no_pieces(engine):
    assert jax.vmap(rs.transpose)(jnp.ones((0, 2, 3))).shape == (0, 3, 2)
    assert rs.unstack(jnp.ones((0, 2))) == ()


@pytest.mark.parametrize("layout", ["{0:E(32)}", "sparse{4}"])
def test_layouts_of_bytes_refuse_differentiation(layout):
    (x,) = arrays((4,))
    with pytest.raises(TypeError, match="cannot differentiate"):
        jax.grad(lambda x: rs.pack(x, layout).astype(float).sum())(x)
