"""Indices and factors, which are arguments of the compiled function."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import restride as rs
from tests.jax_integration.support import arrays, assert_same, run_on


def test_a_traced_take_follows_jnp():
    (x,), indices = arrays((4, 5)), jnp.array([[0, 9], [-1, -7]])
    assert_same(jax.jit(lambda x, i: rs.take(x, i, 1))(x, indices), jnp.take(x, indices, 1))
    assert_same(
        jax.vmap(lambda i: rs.take(x, [i, 0]))(indices[0]), x.ravel()[np.array([[0, 0], [9, 0]])]
    )
    with pytest.raises(IndexError, match="index 9"):
        rs.take(x, indices, 1)


def test_narrow_indices_reach_the_end_of_a_long_axis():
    assert rs.take(jnp.arange(1000), jnp.array([-1, 5], "i1")).tolist() == [999, 5]


def test_take_keeps_the_bits_of_narrow_floats():
    bits = jnp.arange(0x7F81, 0x7F90, dtype="u2")
    assert_same(rs.take(bits.view("bfloat16"), [3, 0]).view("u2"), bits[np.array([3, 0])])


def test_gradients_add_up_and_reach_the_factors():
    x, scale, offset = arrays((4, 5), (3, 1), (5,))

    def gradients(function):
        return jax.grad(lambda *a: (function(*a) ** 2).sum(), (0, 1, 2))(x, scale, offset)

    assert_same(
        gradients(lambda x, s, o: rs.take(x, [1, 1, 3], 0, scale=s, offset=o)),
        gradients(lambda x, s, o: x[np.array([1, 1, 3])] * s + o),
        1e-5,
    )


def test_the_kernels_move_and_xla_scales():
    x, scale = jnp.arange(60, dtype="u1").reshape(4, 5, 3), np.array([1, 2, 4]).reshape(3, 1, 1)
    with rs.config(engine="native"):
        result = run_on("native", lambda x: rs.transpose(x, (2, 0, 1), dtype="f4", scale=scale), x)
    assert_same(result, (x.transpose(2, 0, 1) * scale).astype("f4"))


def test_new_values_compile_nothing(caplog):
    (x,) = arrays((4, 5))
    rs.take(x, [0, 1], 0, scale=2.0)
    with jax.log_compiles():
        result = rs.take(x, [3, 2], 0, scale=4.0)
    assert not caplog.records
    assert_same(result, x[np.array([3, 2])] * 4)


def test_counts_must_be_known_while_tracing():
    (x,) = arrays((3,))
    with pytest.raises(TypeError, match="pass a list or a NumPy array"):
        jax.jit(rs.repeat)(x, jnp.array([1, 0, 2]))
    assert_same(jax.jit(lambda x: rs.repeat(x, [1, 0, 2]))(x), x[np.array([0, 2, 2])])


@pytest.mark.parametrize("scale", [2**32, np.int64(2**32), [2**32], np.array(2**32, ">f4")])
def test_factors_become_floats_before_jax_narrows_them(scale):
    assert rs.copy(jnp.ones(1), scale=scale).tolist() == [2**32]
    assert jax.jit(lambda s: rs.copy(jnp.ones(2), scale=[s, 1]))(3.0).tolist() == [3, 1]
