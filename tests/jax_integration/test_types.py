import jax
import jax.numpy as jnp
import numpy as np
import pytest

import restride as rs
from tests.jax_integration.support import arrays, assert_same, compiled, custom_calls, run_on

WHOLE_BYTES = [np.uint8, jnp.float8_e4m3fn, jnp.bfloat16, np.float32, np.float64, np.complex128]


@pytest.mark.parametrize("dtype", WHOLE_BYTES)
@pytest.mark.parametrize("engine", ["native", "callback"], indirect=True)
def test_every_bit_is_kept(engine, dtype):
    noise = np.random.default_rng(0).bytes(37 * 70 * np.dtype(dtype).itemsize)
    x = np.frombuffer(noise, dtype).reshape(37, 70)
    with jax.enable_x64():
        result = run_on(engine, rs.transpose, jnp.asarray(x))
    assert np.asarray(result).tobytes() == x.T.tobytes()


@pytest.mark.parametrize("x64", [False, True])
def test_promotion_and_weak_types_are_jaxs(engine, x64):
    with jax.enable_x64(x64):
        weak_int, weak_float = jnp.full(2, 3), jnp.full(2, 1.5)
        byte, half, integer = (jnp.ones(2, dtype) for dtype in (np.uint8, jnp.bfloat16, np.int32))
        for xs in [
            (weak_int, weak_float),
            (weak_int, byte),
            (weak_float, half),
            (weak_float, integer),
            (integer, half),
            (np.ones(2), half, np.ones(2, bool)),
        ]:
            assert_same(rs.concat(xs), jnp.concatenate(xs))
        assert_same(rs.transpose(weak_float), weak_float.T)
        assert_same(rs.copy(weak_float, dtype=np.float32), weak_float.astype(np.float32))
        assert_same(rs.block([half, 2.0]), jnp.block([half, 2.0]))


def test_strict_promotion_is_obeyed():
    xs = jnp.ones(2, np.int32), jnp.ones(2, np.float32)
    rs.concat(xs)
    with jax.numpy_dtype_promotion("strict"), pytest.raises(ValueError, match="promotion"):
        rs.concat(xs)


def test_64_bits_need_x64():
    (x,) = arrays((2, 3))
    with pytest.warns(UserWarning, match="float64"):
        assert rs.transpose(x, dtype=np.float64).dtype == np.float32
    with pytest.raises(TypeError, match="jax_enable_x64"):
        rs.plan_transpose(x, dtype=np.float64)(x)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.int8, np.uint32, np.bool_])
def test_casts_give_xlas_values(engine, dtype):
    x = jnp.array([[np.nan, np.inf, -1e-40, 1e-40], [-300.5, 65520, 1e10, 1.00390625]])
    ours = run_on(engine, lambda x: rs.transpose(x, dtype=dtype, casting="unsafe"), x)
    assert_same(ours, x.astype(dtype).T)


def test_an_exact_cast_is_part_of_the_kernel():
    x = jnp.arange(256, dtype=np.uint8).reshape(16, 16)
    with rs.config(engine="native"):
        executable = compiled(lambda x: rs.transpose(x, dtype=np.float32), x)
    assert " convert(" not in executable.as_text()
    assert_same(executable(x), x.T.astype(np.float32))


def test_casting_rules_apply():
    with pytest.raises(TypeError, match="casting='unsafe'"):
        rs.copy(jnp.ones(2), dtype=np.int32)
    with pytest.raises(TypeError, match="rule 'no'"):
        rs.concat([jnp.ones(2), jnp.ones(2, np.int8)], casting="no")


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint4, jnp.float4_e2m1fn])
def test_packed_types_are_left_to_xla(dtype):
    (x,) = arrays((3, 5), dtype=dtype)
    with rs.config(engine="native"):
        assert_same(run_on("array_api", rs.transpose, x), x.T)
        buffer = rs.pack(x, "{0,1:E(4)}")
        np.testing.assert_array_equal(buffer, rs.pack(np.asarray(x), "{0,1:E(4)}"))
        name = rs.ElementType.of(x.dtype).name
        assert_same(rs.unpack(buffer, f"{name}[3,5]{{0,1:E(4)}}"), x)


def test_bits_are_packed_in_passes(engine):
    x = arrays((4, 9, 7))[0] > 2
    buffers = run_on(engine, jax.vmap(lambda x: rs.pack(x, "{0,1:E(1)}")), x)
    expected = [np.packbits(row.T, bitorder="little") for row in np.asarray(x)]
    np.testing.assert_array_equal(buffers, expected)
    unpack = jax.vmap(lambda buffer: rs.unpack(buffer, "pred[9,7]{0,1:E(1)}"))
    assert_same(run_on(engine, unpack, buffers), x)


def test_sparse_layouts():
    x = jnp.array([[0, 2.5], [-0.0, 0]])
    expected = rs.pack(np.asarray(x), "sparse{3}")
    for pack in rs.pack, jax.jit(rs.pack, static_argnums=1):
        np.testing.assert_array_equal(pack(x, "sparse{3}"), expected)
    assert_same(rs.unpack(jnp.asarray(expected), "f32[2,2]sparse{3}"), x)
    with pytest.raises(ValueError, match="2 non-zero elements"):
        rs.pack(x, "sparse{1}")


def test_prng_keys():
    keys = jax.random.split(jax.random.key(0), (2, 3))
    with rs.config(engine="native"):
        assert not custom_calls(compiled(rs.transpose, keys))
        assert (rs.transpose(keys) == keys.T).all()
        assert (rs.copy(keys) == keys).all()
        assert (rs.stack(rs.unstack(keys, axis=1)) == keys.T).all()
    with pytest.raises(TypeError, match="cannot be cast or mixed"):
        rs.concat([keys, jnp.ones((2, 3))])
    with pytest.raises(TypeError, match="cannot be padded"):
        rs.pack(keys, "{1,0:T(2,2)}")


@pytest.mark.parametrize("name", ["bf16", "f16", "f8e4m3fn", "f8e5m2"])
def test_small_moves_keep_every_nan(name):
    dtype = rs.ElementType.of(name).dtype
    bits = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}")
    x = bits[np.isnan(bits.view(dtype))][:64].view(dtype).reshape(2, -1)
    for move in (
        lambda x, row: rs.concat([x, x], 1),
        lambda x, row: rs.stack([x, row], pad=1),
        lambda x, row: rs.block([[x], [row]]),
        lambda x, row: rs.pack(x, "{0,1:T(4,4)}"),
        lambda x, row: rs.unstack(x)[1],
    ):
        for run in move, jax.jit(move):
            result = run(jnp.asarray(x), jnp.asarray(x[:1]))
            assert np.asarray(result).tobytes() == move(x, x[:1]).tobytes()
