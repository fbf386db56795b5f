"""Operations beside their plain `jax.numpy` expressions, and ways to compare the two."""

import re
import textwrap

import jax
import jax.numpy as jnp
import numpy as np

import restride as rs
from tests.processes import run_python

TARGETS = {
    "native": {"restride_move_v1"},
    "callback": {"xla_buffer_python_cpu_callback"},
    "array_api": set(),
}


def tiled(x):
    """The image of a matrix in the layout {1,0:T(2,2)}."""
    x = jnp.pad(x, [(0, size % 2) for size in x.shape])
    return x.reshape(x.shape[0] // 2, 2, -1, 2).transpose(0, 2, 1, 3).ravel()


# Each is restride's function, the plain one, and the shapes of the operands.
CASES = {
    "transpose": (
        lambda x: rs.transpose(x, (2, 0, 1)),
        lambda x: x.transpose(2, 0, 1),
        [(3, 4, 5)],
    ),
    "concat": (
        lambda *xs: rs.concat(xs, 1),
        lambda *xs: jnp.concatenate(xs, 1),
        [(3, 2), (3, 2), (3, 0), (3, 5)],
    ),
    "stack": (lambda *xs: rs.stack(xs, -1), lambda *xs: jnp.stack(xs, -1), [(2, 3)] * 3),
    "padded stack": (
        lambda x, y: rs.stack([x, y], pad=-2.5),
        lambda x, y: jnp.stack([jnp.pad(x, (0, 2), constant_values=-2.5), y]),
        [(2,), (4,)],
    ),
    "block": (
        lambda a, b, c: rs.block([[a, b], [c]]),
        lambda a, b, c: jnp.block([[a, b], [c]]),
        [(2, 1), (2, 2), (3,)],
    ),
    "split": (
        lambda x: rs.split(x, axis=1, sizes=(2, 2, 1)),
        lambda x: tuple(jnp.split(x, [2, 4], 1)),
        [(3, 5)],
    ),
    "unstack": (lambda x: rs.unstack(x, axis=1), lambda x: jnp.unstack(x, axis=1), [(2, 3, 2)]),
    "pack": (lambda x: rs.pack(x, "{1,0:T(2,2)}"), tiled, [(3, 5)]),
    "unpack": (
        lambda x: rs.unpack(x, "f32[3,5]{1,0:T(2,2)}"),
        lambda x: x.reshape(2, 3, 2, 2).transpose(0, 2, 1, 3).reshape(4, 6)[:3, :5],
        [(24,)],
    ),
    "rearrange": (
        lambda x: rs.rearrange(x, "(a p) b -> (b p) a 2", p=2),
        lambda x: jnp.stack([x.reshape(3, 2, 4).T.reshape(8, 3)] * 2, -1),
        [(6, 4)],
    ),
    "flip": (lambda x: rs.flip(x), jnp.flip, [(3, 5)]),
    "roll": (
        lambda x: rs.roll(x, (1, -2), (0, 1)),
        lambda x: jnp.roll(x, (1, -2), (0, 1)),
        [(3, 5)],
    ),
    "tile": (lambda x: rs.tile(x, (2, 1, 2)), lambda x: jnp.tile(x, (2, 1, 2)), [(3, 5)]),
    "repeat": (lambda x: rs.repeat(x, 2, 1), lambda x: jnp.repeat(x, 2, 1), [(3, 5)]),
    "pad": (
        lambda x: rs.pad(x, (2, 1), "constant", 7),
        lambda x: jnp.pad(x, (2, 1), constant_values=7),
        [(3, 5)],
    ),
    "wrap": (lambda x: rs.pad(x, (1, 2), "wrap"), lambda x: jnp.pad(x, (1, 2), "wrap"), [(3, 5)]),
}


def arrays(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [jnp.asarray(random.uniform(0, 4, shape).astype(dtype)) for shape in shapes]


def assert_same(ours, plain, tolerance=0):
    assert jax.tree.structure(ours) == jax.tree.structure(plain)
    for got, expected in zip(jax.tree.leaves(ours), jax.tree.leaves(plain), strict=True):
        assert jax.typeof(got) == jax.typeof(expected)
        if tolerance:
            np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
        else:
            assert np.asarray(got).tobytes() == np.asarray(expected).tobytes()


def compiled(function, *operands):
    """A new function each time, since `jit` would reuse a trace made under other settings."""
    return jax.jit(lambda *operands: function(*operands)).lower(*operands).compile()


def custom_calls(executable):
    return re.findall(r'custom_call_target="(\w+)"', executable.as_text())


def run_on(engine, function, *operands):
    """The results of an executable that is seen to hold the engine's calls and no others."""
    executable = compiled(function, *operands)
    assert set(custom_calls(executable)) == TARGETS[engine]
    return executable(*operands)


def run_script(script, **environment):
    imports = "import jax, jax.numpy as jnp, numpy as np, restride as rs, restride_jax\n"
    return run_python(imports + textwrap.dedent(script), **environment)
