"""An attention block that splits and merges its heads with either library's functions."""

import jax
import jax.numpy as jnp

import restride as rs

PLAIN = jnp.transpose, jnp.unstack
RESTRIDE = rs.transpose, rs.unstack


def attention(functions, weights, x, heads=4):
    transpose, unstack = functions
    batch, length, width = x.shape
    projected = (x @ weights["in"]).reshape(batch, length, 3, heads, width // heads)
    queries, keys, values = unstack(transpose(projected, (2, 0, 3, 1, 4)))
    scores = queries @ transpose(keys, (0, 1, 3, 2)) / (width // heads) ** 0.5
    mixed = jax.nn.softmax(scores) @ values
    return transpose(mixed, (0, 2, 1, 3)).reshape(x.shape) @ weights["out"]


def training_step(functions, weights, x):
    """The loss, and the weights after one step of gradient descent."""

    def loss(weights):
        return jnp.mean((attention(functions, weights, x) - jnp.roll(x, 1, axis=1)) ** 2)

    value, gradients = jax.value_and_grad(loss)(weights)
    return value, jax.tree.map(lambda weight, gradient: weight - gradient, weights, gradients)


def weights_and_input(batch, length, width):
    first, second, third = jax.random.split(jax.random.key(0), 3)
    weights = {
        "in": jax.random.normal(first, (width, 3 * width)) / width**0.5,
        "out": jax.random.normal(second, (width, width)) / width**0.5,
    }
    return weights, jax.random.normal(third, (batch, length, width))
