from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout

import restride as rs
from restride.native.tuning import JAX_KERNEL_FROM as KERNEL_FROM
from restride.native.tuning import JAX_MANY_OPERANDS as MANY_OPERANDS
from restride.plans.plan import Request
from tests.jax_integration.support import (
    CASES,
    TARGETS,
    arrays,
    assert_same,
    compiled,
    custom_calls,
    run_on,
)


def test_size_and_operand_count_choose_the_route():
    small, large = arrays((8, 8), (KERNEL_FROM // 4 // 64, 64))
    assert_same(run_on("array_api", rs.transpose, small), small.T)
    assert_same(run_on("native", rs.transpose, large), large.T)
    run_on("array_api", lambda x: rs.pack(x, "{1,0}"), large)
    run_on("native", jax.vmap(rs.transpose), large.reshape(-1, 8, 8))
    run_on("native", rs.stack, [small[0]] * MANY_OPERANDS)
    assert "XLA" in rs.plan_transpose(small).explain(small).splitlines()[-1]
    assert "native" in rs.plan_transpose(large).explain(large)


def test_thousands_of_columns_are_one_call_without_copies():
    table = np.random.default_rng(0).random((8, 3000), np.float32)
    columns = jax.device_put(list(table.T))
    executable = compiled(lambda columns: rs.stack(columns, 1), columns)
    assert len(custom_calls(executable)) == 1
    assert executable.memory_analysis().temp_size_in_bytes == 0
    np.testing.assert_array_equal(executable(columns), table)


def test_many_operands_under_transformations():
    xs = arrays(*[(2, 3)] * MANY_OPERANDS)

    def gradients(stack):
        return jax.grad(lambda xs: jnp.sin(jax.vmap(stack)(xs)).sum())

    assert_same(run_on("native", gradients(rs.stack), xs), gradients(jnp.stack)(xs), 1e-6)


def test_a_repeated_call_does_not_plan_but_new_settings_do(monkeypatch):
    (x,) = arrays((7, 11))
    plans, plan = [], Request.plan
    monkeypatch.setattr(Request, "plan", lambda *given: plans.append(given) or plan(*given))
    for engine in "native", "native", "callback", "native":
        with rs.config(engine=engine):
            rs.swapaxes(x, 0, 1)
    assert len(plans) == 2


@pytest.mark.parametrize("threads", [1, 4])
def test_large_calls_from_many_threads(engine, threads):
    (x,) = arrays((1031, 1543))
    with rs.config(threads=threads):
        executable = compiled(lambda x: [rs.transpose(x), rs.transpose(x + 1)], x)
    assert set(custom_calls(executable)) == TARGETS[engine]
    expected = [x.T, x.T + 1]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: assert_same(executable(x), expected), range(12)))


def test_a_plan_that_needs_a_temporary(engine):
    source, target = "f32[7,10]{1,0:T(3,4)}", "{0,1:T(5,2)(3,1)}"
    (buffer,) = arrays((108,))
    executable = compiled(lambda buffer: rs.relayout(buffer, source, target), buffer)
    assert (len(custom_calls(executable)) > 1) == (engine != "array_api")
    expected = rs.relayout(np.asarray(buffer), source, target)
    np.testing.assert_array_equal(executable(buffer), expected)


def test_finished_plans_and_their_inverses(engine):
    xs = arrays((2, 3), (4, 3))
    plan = rs.plan_concat(xs)
    assert_same(run_on(engine, lambda xs: list(plan.inverse(plan(xs))), xs), xs)
    with pytest.raises(ValueError, match="build a new plan"):
        plan(xs[::-1])


def test_operands_in_another_layout(engine):
    (x,) = arrays((3, 4, 5))
    reversed_in_memory = jax.device_put(x, Format(Layout((2, 1, 0)), x.sharding))
    assert_same(rs.swapaxes(reversed_in_memory, 0, 1), x.swapaxes(0, 1))


def test_a_copy_is_new_memory(engine):
    (x,) = arrays((64,))
    assert rs.copy(x).block_until_ready().unsafe_buffer_pointer() != x.unsafe_buffer_pointer()


def test_out_and_order():
    (x,) = arrays((2, 3))
    out = np.empty((3, 2), np.float32)
    assert rs.transpose(x, out=out) is out
    np.testing.assert_array_equal(out, x.T)
    with pytest.raises(TypeError, match="cannot be written"):
        rs.transpose(x, out=jnp.zeros((3, 2)))
    with pytest.raises(TypeError, match="under jit, grad or vmap"):
        jax.grad(lambda x: rs.transpose(x, out=out).sum())(x)
    with pytest.raises(ValueError, match="no memory order"):
        rs.transpose(x, order="F")


def test_bad_shapes_raise_as_for_numpy():
    with pytest.raises(ValueError, match=r"operand 1 has shape \(3, 4\)"):
        rs.concat(arrays((2, 3), (3, 4)))


@pytest.mark.parametrize("name", CASES)
def test_export_holds_only_xla_operations(name):
    ours, plain, shapes = CASES[name]
    xs = arrays(*shapes)
    with rs.config(engine="native"):
        exported = jax.export.export(jax.jit(lambda *xs: ours(*xs)), platforms=["cpu", "tpu"])(*xs)
    assert "custom_call" not in exported.mlir_module()
    assert_same(exported.call(*xs), plain(*xs))


def test_export_with_symbolic_shapes():
    def function(x):
        halves = rs.split(rs.concat([x, -x]), count=2)
        pieces = rs.split(rs.transpose(rs.stack(halves, 1)), sizes=(1, 3))
        return pieces, jax.vmap(lambda row: rs.unstack(rs.stack([row, row]), axis=1))(x)

    operand = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 4"), np.float32)
    exported = jax.export.export(jax.jit(function))(operand)
    for x in arrays((1, 4), (5, 4)):
        assert_same(exported.call(x), function(x))


@pytest.mark.parametrize("function", [rs.unstack, lambda x: rs.split(x, at=[1])])
def test_a_symbolic_axis_cannot_be_counted(function):
    operand = jax.ShapeDtypeStruct(jax.export.symbolic_shape("rows, 4"), np.float32)
    with pytest.raises(ValueError, match="axis 0 has the symbolic size rows"):
        jax.export.export(jax.jit(function))(operand)


def test_a_ref_is_refused():
    with pytest.raises(TypeError, match="pass its value"):
        rs.transpose(jax.new_ref(jnp.ones((2, 3))))


def test_other_platforms_get_xla_operations():
    with rs.config(engine="native"):
        traced = jax.jit(lambda x: rs.transpose(x)).trace(*arrays((2, 3)))
    assert "custom_call" not in traced.lower(lowering_platforms=("tpu",)).as_text()
