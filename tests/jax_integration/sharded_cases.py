"""Tests that need four devices, which `test_processes` gives them in a process of their own."""

import re
from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import restride as rs
from tests.jax_integration.support import arrays, assert_same, compiled, custom_calls, run_on, tiled

PAIRS = {
    "transpose": (rs.transpose, jnp.transpose),
    "concat": (lambda x: rs.concat([x, -x], 1), lambda x: jnp.concatenate([x, -x], 1)),
    "stack": (lambda x: rs.stack([x, -x], 1), lambda x: jnp.stack([x, -x], 1)),
    "split": (lambda x: rs.split(x, axis=1, count=2), lambda x: tuple(jnp.split(x, 2, 1))),
    "pack": (lambda x: rs.pack(x[:, 1:], "{1,0:T(2,2)}"), lambda x: tiled(x[:, 1:])),
}
COLLECTIVE = r" (all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)[\w-]*\("


def mesh_of(kind, **sizes):
    return jax.make_mesh(tuple(sizes.values()), tuple(sizes), (kind,) * len(sizes))


def placed(mesh, spec):
    return jax.device_put(*arrays((16, 8)), NamedSharding(mesh, spec))


def collectives(executable):
    return Counter(re.findall(COLLECTIVE, executable.as_text()))


def with_gradient(f):
    def both(x):
        results, pull_back = jax.vjp(f, x)
        return results, pull_back(results)

    return both


def check_against_plain(ours, plain, x):
    with rs.config(engine="native"):
        executable = compiled(with_gradient(ours), x)
    reference = compiled(with_gradient(plain), x)
    assert not custom_calls(executable)
    assert collectives(executable) <= collectives(reference)
    assert_same(executable(x), reference(x))


@pytest.mark.parametrize("spec", [P("i"), P(None, "i")], ids=["rows", "columns"])
@pytest.mark.parametrize("name", PAIRS)
def test_automatic_sharding_gains_no_collective(name, spec):
    check_against_plain(*PAIRS[name], placed(mesh_of(AxisType.Auto, i=4), spec))


# JAX refuses the reshapes of a tiling on an explicit axis, in the plain expression too.
@pytest.mark.parametrize("name", [name for name in PAIRS if name != "pack"])
def test_explicit_sharding_gains_no_collective(name):
    mesh = mesh_of(AxisType.Explicit, i=4)
    with jax.set_mesh(mesh):
        check_against_plain(*PAIRS[name], placed(mesh, P("i")))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_eager_calls_and_batches_keep_their_sharding(kind):
    x = placed(mesh_of(kind, i=4), P("i"))
    with rs.config(engine="native"):
        assert rs.transpose(x).sharding.is_equivalent_to(x.T.sharding, 2)
        pairs = jax.vmap(lambda row: rs.stack([row, row]))(x)
    assert pairs.sharding.shard_shape(pairs.shape) == (4, 2, 8)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("name", PAIRS)
@pytest.mark.parametrize("engine", ["native", "callback"], indirect=True)
def test_kernels_run_on_each_shard(engine, name, kind):
    mesh = mesh_of(kind, i=4)
    x = placed(mesh, P("i"))
    ours, plain = (
        with_gradient(jax.shard_map(f, mesh=mesh, in_specs=P("i"), out_specs=P("i")))
        for f in PAIRS[name]
    )
    assert not collectives(compiled(ours, x))
    assert_same(run_on(engine, ours, x), jax.jit(plain)(x))


def test_a_shared_operand_gets_the_sum_of_its_gradients(engine):
    mesh = mesh_of(AxisType.Auto, i=4)
    x, shared = placed(mesh, P("i")), placed(mesh, P())

    def gradients(concat):
        specs = {"in_specs": (P("i"), P()), "out_specs": P("i")}
        joined = jax.shard_map(lambda x, shared: concat([shared, x]), mesh=mesh, **specs)
        return jax.grad(lambda *xs: jnp.sin(joined(*xs)).sum(), (0, 1))

    ours = run_on(engine, gradients(rs.concat), x, shared)
    assert_same(ours, jax.jit(gradients(jnp.concatenate))(x, shared), 1e-5)


def test_a_partly_manual_mesh_is_left_to_xla():
    mesh = mesh_of(AxisType.Auto, i=2, j=2)
    specs = {"in_specs": P("i"), "out_specs": P(None, "i"), "axis_names": {"i"}}
    ours, plain = (jax.shard_map(f, mesh=mesh, **specs) for f in PAIRS["transpose"])
    check_against_plain(ours, plain, placed(mesh, P("i", "j")))


def test_results_stay_on_their_device(engine):
    device = jax.devices()[3]
    x = jax.device_put(*arrays((4, 6)), device)
    assert run_on(engine, rs.transpose, x).devices() == {device}
    assert rs.pack(x, "sparse{24}").devices() == {device}


def test_large_shards_under_pmap(engine):
    (x,) = arrays((4, 700, 900))
    np.testing.assert_array_equal(jax.pmap(lambda x: rs.transpose(x))(x), x.swapaxes(1, 2))
