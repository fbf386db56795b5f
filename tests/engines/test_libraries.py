"""One body of calls, on the arrays of every library, against NumPy and einops."""

import array_api_strict
import dask.array as da
import einops
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import restride as rs
from tests.memory import numbered, same_bytes, scaled

LIBRARIES = {
    "numpy": np.array,
    "masked": np.ma.array,
    "torch": torch.tensor,
    "jax": jnp.asarray,
    "dask": lambda x: da.from_array(x, chunks=3),
    "strict": array_api_strict.asarray,
}
X = numbered((4, 6, 5), "i2")
INDICES = np.array([[3, -1], [0, 0]], "i4")
CALLS = {
    "take": lambda xp, x, **k: xp.take(x, INDICES, 1, **k),
    "take flat": lambda xp, x, **k: xp.take(x, [77, -2], **k),
    "take one": lambda xp, x, **k: xp.take(x, 2, -1, **k),
    "take none": lambda xp, x, **k: xp.take(x, [], 0, **k),
    "flip": lambda xp, x, **k: xp.flip(x, **k),
    "roll": lambda xp, x, **k: xp.roll(x, (1, -8, 2), (0, 1, 0), **k),
    "roll flat": lambda xp, x, **k: xp.roll(x, 7, **k),
    "tile": lambda xp, x, **k: xp.tile(x, (2, 1, 2, 3), **k),
    "repeat": lambda xp, x, **k: xp.repeat(x, 3, 1, **k),
    "repeat each": lambda xp, x, **k: xp.repeat(x, [2, 0, 1, 3], 0, **k),
    **{
        mode: lambda xp, x, mode=mode, **k: xp.pad(x, ((0, 1), (14, 2), (3, 11)), mode, **k)
        for mode in ("constant", "edge", "reflect", "symmetric", "wrap")
    },
}
PATTERN = "a (b p) c -> c (p a) 2 b"


@pytest.fixture(params=LIBRARIES)
def wrap(request):
    return LIBRARIES[request.param]


def values(result, model):
    assert type(result) is type(model)
    return np.asarray(result)


@pytest.mark.parametrize("name", CALLS)
def test_each_function(wrap, name):
    x, expected = wrap(X), CALLS[name](np, X)
    assert same_bytes(values(CALLS[name](rs, x), x), expected)
    assert same_bytes(values(CALLS[name](rs, x, dtype="float32"), x), expected.astype("f4"))


def test_patterns(wrap):
    x = wrap(X)
    assert same_bytes(values(rs.rearrange(x, PATTERN, p=2), x), einops.repeat(X, PATTERN, p=2))
    joined = rs.rearrange([x, wrap(-X)], "n a b c -> b (n a) c")
    assert same_bytes(values(joined, x), np.concatenate([X, -X]).swapaxes(0, 1))


def test_indices_and_counts_of_the_same_library(wrap):
    x, counts = wrap(X), np.array([2, 0, 1, 3], "i4")
    assert same_bytes(values(rs.take(x, wrap(INDICES), 0), x), X[INDICES])
    assert same_bytes(values(rs.repeat(x, wrap(counts), 0), x), X.repeat(counts, 0))


@pytest.mark.parametrize("index", [6, -7])
def test_an_index_out_of_range(wrap, index):
    for indices in [0, index], wrap(np.array([0, index], "i4")):
        with pytest.raises(IndexError, match=f"index {index} is out of bounds"):
            np.asarray(rs.take(wrap(X), indices, 1))


@pytest.mark.parametrize("dtype", ["float32", "uint8", "int32"])
@pytest.mark.parametrize("dims", [(), (4,), (5, 1, 1), (6, 4)])
def test_scale_and_offset(wrap, dims, dtype):
    x, scale = wrap(X), numbered(dims) / 4 + 0.5
    result = rs.transpose(x, dtype=dtype, scale=wrap(scale), offset=-20)
    assert same_bytes(values(result, x), scaled(X.T, dtype, scale, -20))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32"])
def test_integers_round_to_even_and_saturate(wrap, dtype):
    x, limits = (
        wrap(np.array([0.5, 1.5, 2.5, np.nan, np.inf, -np.inf, 1e30], "f4")),
        np.iinfo(dtype),
    )
    result = values(rs.copy(x, dtype=dtype, scale=1), x)
    assert result.tolist() == [0, 2, 2, 0, limits.max, limits.min, limits.max]


def test_padding_is_not_scaled(wrap):
    rows = [wrap(X[0, 0, :2]), wrap(X[0, 0, :3])]
    result = rs.stack(rows, pad=-1, pad_side="left", dtype="float32", scale=2, offset=0.5)
    assert values(result, rows[0]).tolist() == [[-1, 0.5, 2.5], [0.5, 2.5, 4.5]]


def test_each_piece_is_scaled(wrap):
    pieces = rs.unstack(wrap(X), dtype="float32", scale=[1, 2, 3, 4, 5])
    assert same_bytes(np.array(pieces), scaled(X, "f4", [1, 2, 3, 4, 5]))


@pytest.mark.parametrize("library", ["numpy", "torch", "jax", "strict"])
def test_out_of_another_library(library):
    out = np.zeros((2, 6, 10), "f4")[..., ::2]
    x = LIBRARIES[library](X)
    assert rs.take(x, [3, 0], 0, out=out, dtype="float32", scale=[1, 2, 3, 4, 5]) is out
    assert same_bytes(out, scaled(X[[3, 0]], "f4", [1, 2, 3, 4, 5]))


@pytest.mark.parametrize("library", ["numpy", "torch", "jax", "dask", "strict"])
def test_packed_samples(library):
    wrap = LIBRARIES[library]
    packed = rs.pack(wrap(X - 60), "{2,1,0:E(12)}")
    assert same_bytes(np.asarray(rs.unpack(packed, "s16[4,6,5]{2,1,0:E(12)}")), X - 60)
    with pytest.raises(ValueError, match=r"2380 does not fit E\(12\)"):
        np.asarray(rs.pack(wrap(X * 20), "{2,1,0:E(12)}"))


def test_native_byte_order(wrap):
    x = wrap(X)
    assert same_bytes(values(rs.concat([x, x], dtype="="), x), np.concatenate([X, X]))
    assert same_bytes(rs.transpose(X.astype(">i2"), dtype="="), X.T)
    assert same_bytes(rs.plan_transpose(X.astype(">i2"), dtype="=")(X.astype(">i2")), X.T)
