"""Each refusal's advice, followed to the letter, gives the result."""

import array_api_strict
import dask.array as da
import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import torch

import restride as rs
import restride_dask
from tests.memory import numbered

X = numbered((2, 3))
T, J, D = torch.from_numpy(X), jnp.asarray(X), da.from_array(X)
MASKED = np.ma.array(X, fill_value=-1e30)
TWICE = np.concatenate([X, X])


def into(out, x, **keywords):
    return rs.copy(x, out=out, **keywords)


def in_dtype_of(out, x):
    return rs.copy(x, out=out, dtype=out.dtype)


def under(context, call):
    with context:
        return call()


def with_fill_value(x, value):
    return np.ma.array(x, fill_value=value)


def case(advice, refused, advised, expected=X):
    return pytest.param(advice, refused, advised, expected, id=advice)


def learned():
    return T.clone().requires_grad_()


def frozen():
    return under(torch.inference_mode(), lambda: torch.empty(2, 3))


def unknown():
    return D[D[:, 0] >= 0]


def quantised():
    return torch.quantize_per_tensor(T, 1, 0, torch.qint8)


def nested():
    return torch.nested.nested_tensor([T[0], T[1]])


def keys():
    return jax.random.wrap_key_data(J[:, :2].astype("u4"))


OUTS = {
    "NumPy": lambda: np.empty((2, 3), "f8"),
    "torch": lambda: torch.empty(2, 3, dtype=torch.float64),
    "strict": lambda: array_api_strict.empty((2, 3), dtype=array_api_strict.float64),
}
INPUTS = {"NumPy": X, "torch": T, "JAX": J, "strict": array_api_strict.asarray(X)}
CASES = [
    case(
        r"transpose\(x, \(1, 0\)\)",
        lambda: rs.transpose(X, 1, 0),
        lambda: rs.transpose(X, (1, 0)),
        X.T,
    ),
    case("call swapaxes", lambda: rs.transpose(X, dim0=0), lambda: rs.swapaxes(X, 0, 1), X.T),
    case("use swapaxes or moveaxis", lambda: rs.transpose(X, 1), lambda: rs.moveaxis(X, 1, 0), X.T),
    case("as a tuple or list", lambda: rs.transpose(X, {0, 1}), lambda: rs.transpose(X, [0, 1])),
    case("pass axis=", lambda: rs.concat([X], dim=1), lambda: rs.concat([X], axis=1)),
    case("use stack", lambda: rs.concat([0, 1]), lambda: rs.stack([0, 1]), [0, 1]),
    case(
        "pass pad=", lambda: rs.stack([X[0], X[1, :2]]), lambda: rs.stack([X[0], X[1, :2]], pad=5)
    ),
    case(
        "change pad= or pass dtype=",
        lambda: rs.stack([[0, 1], [2]], pad=0.5),
        lambda: rs.stack([[0, 1], [2]], pad=0.5, dtype=float),
        [[0, 1], [2, 0.5]],
    ),
    case(
        "np.ma.asarray",
        lambda: rs.stack([X[0], X[1, :2]], pad=np.ma.masked),
        lambda: rs.stack(map(np.ma.asarray, [X[0], X[1, :2]]), pad=np.ma.masked).filled(5),
    ),
    case(
        "see restride.tree", lambda: rs.stack([{"a": X}]), lambda: rs.tree.stack([{"a": X}])["a"][0]
    ),
    case("only lists", lambda: rs.block([(X,)]), lambda: rs.block([[X]])),
    case("name it as count=", lambda: rs.split(X, 1), lambda: rs.split(X, count=1)[0]),
    case(
        "pass uneven=True",
        lambda: rs.split(X, count=3),
        lambda: rs.concat(rs.split(X, count=3, uneven=True)),
    ),
    case(
        "pass casting='unsafe'",
        lambda: rs.copy(X, dtype="u1"),
        lambda: rs.copy(X, dtype="u1", casting="unsafe"),
    ),
    case(
        "no common type.*pass dtype=",
        lambda: rs.concat([X, X.astype("i8").astype("M8[s]")]),
        lambda: rs.concat([X, X.astype("i8").astype("M8[s]")], dtype="f4", casting="unsafe"),
        TWICE,
    ),
    case(
        "torch has no common type.*pass dtype=",
        lambda: rs.concat([T, T.to(torch.float8_e4m3fn)]),
        lambda: rs.concat([T, T.to(torch.float8_e4m3fn)], dtype=torch.float32),
        TWICE,
    ),
    case(
        "type of one element", lambda: rs.copy(X, dtype=("f4", 2)), lambda: rs.copy(X, dtype="f4")
    ),
    case(
        "as in 'U10'",
        lambda: rs.copy(np.array(["a"], object), dtype=str, casting="unsafe"),
        lambda: rs.copy(np.array(["a"], object), dtype="U10", casting="unsafe"),
        ["a"],
    ),
    case(
        "choose one of torch's",
        lambda: rs.copy(T, dtype="U3"),
        lambda: rs.copy(T, dtype=torch.half),
    ),
    case(
        r"pass np.asarray\(x\)",
        lambda: rs.copy(X.view(np.recarray)),
        lambda: rs.copy(np.asarray(X.view(np.recarray))),
    ),
    case(
        r"np.asarray\(x, dtype=object\)",
        lambda: rs.copy([None]),
        lambda: rs.copy(np.asarray([None], dtype=object)),
        [None],
    ),
    case(
        r"pass x.filled\(\)",
        lambda: into(X * 0, MASKED),
        lambda: into(X * 0, MASKED.filled()),
    ),
    case(
        "fill_value.*set another first",
        lambda: rs.copy(MASKED, dtype="f2"),
        lambda: rs.copy(with_fill_value(MASKED, -1), dtype="f2"),
    ),
    case(
        "to take NumPy's default",
        lambda: rs.copy(MASKED, dtype="f2"),
        lambda: rs.copy(MASKED, dtype="f2", casting="unsafe"),
    ),
    case("one library", lambda: rs.concat([X, T]), lambda: rs.concat([X, T.numpy()]), TWICE),
    case("drop order=", lambda: rs.copy(J, order="F"), lambda: rs.copy(J)),
    case("cannot be written; drop out=", lambda: into(J, X), lambda: rs.copy(X)),
    case(
        r"such as 'f32\[2, 3\]'",
        lambda: rs.plan_transpose((2, 3)),
        lambda: rs.plan_transpose("f32[2, 3]")(X),
        X.T,
    ),
    case(
        "build a new plan", lambda: rs.plan_transpose(X.T)(X), lambda: rs.plan_transpose(X)(X), X.T
    ),
    case(
        "flatten and view",
        lambda: rs.unpack(X, "f32[2,3]"),
        lambda: rs.unpack(X.ravel(), "f32[2,3]"),
    ),
    case(
        r"whole shape, such as 'f32\[3,5\]\{1,0\}'",
        lambda: rs.unpack(X.ravel(), "{1,0}"),
        lambda: rs.unpack(X.ravel(), "f32[2,3]{1,0}"),
    ),
    case(
        r"use sparse\{5\}",
        lambda: rs.pack(X, "sparse{2}"),
        lambda: rs.unpack(rs.pack(X, "sparse{5}"), "f32[2,3]sparse{5}"),
    ),
    case(
        "cast to a narrower type",
        lambda: rs.pack(X[0, 1:], "{0:E(4)}"),
        lambda: rs.pack(X[0, 1:].astype(ml_dtypes.uint4), "{0:E(4)}"),
        [0x21],
    ),
    case(
        r"x.astype\(x.dtype.newbyteorder\(\)\)",
        lambda: rs.shape_of(X.astype(">f4")),
        lambda: rs.shape_of((x := X.astype(">f4")).astype(x.dtype.newbyteorder())).dims,
        [2, 3],
    ),
    case(
        r"rs.copy\(x\)",
        lambda: rs.shape_of(X[::-1]),
        lambda: rs.shape_of(rs.copy(X[::-1])).dims,
        [2, 3],
    ),
    case(
        "writes F32 as f32",
        lambda: rs.parse_shape("F32[2]"),
        lambda: rs.parse_shape("f32[2]").dims,
        [2],
    ),
    case(
        "call transpose",
        lambda: rs.transpose_inplace(X[:, ::-1]),
        lambda: rs.transpose(X[:, ::-1]),
        X.T[::-1],
    ),
    case(
        r"under torch.no_grad\(\)",
        lambda: into(T * 0, learned()),
        lambda: under(torch.no_grad(), lambda: into(T * 0, learned())),
    ),
    case(
        r"under torch.inference_mode\(\)",
        lambda: into(frozen(), T),
        lambda: under(torch.inference_mode(), lambda: into(frozen(), T)),
    ),
    case(
        "use tensors for both",
        lambda: into(T.cfloat().conj(), X.astype("c8")),
        lambda: into(T.cfloat().conj(), T.cfloat()).resolve_conj(),
    ),
    case(
        r"x.to_dense\(\)", lambda: rs.copy(T.to_sparse()), lambda: rs.copy(T.to_sparse().to_dense())
    ),
    case(
        r"x.dequantize\(\)", lambda: rs.copy(quantised()), lambda: rs.copy(quantised().dequantize())
    ),
    case(r"x.unbind\(\)", lambda: rs.copy(nested()), lambda: rs.stack(nested().unbind())),
    case(r"ref\[...\]", lambda: rs.copy(jax.new_ref(J)), lambda: rs.copy(jax.new_ref(J)[...])),
    case(
        "key_data",
        lambda: rs.copy(keys(), dtype="f4"),
        lambda: rs.copy(jax.random.key_data(keys()), dtype="f4"),
        X[:, :2],
    ),
    case(
        "use the result", lambda: jax.jit(lambda x: into(X * 0, x))(J), lambda: jax.jit(rs.copy)(J)
    ),
    case(
        "only with jax_enable_x64",
        lambda: rs.plan_transpose(X, dtype="f8")(J),
        lambda: under(jax.enable_x64(), lambda: rs.plan_transpose(X, dtype="f8")(J)),
        X.T,
    ),
    case(
        "use da.store", lambda: into(X * 0, D), lambda: (da.store(rs.copy(D), out := X * 0), out)[1]
    ),
    case(
        r"x.compute_chunk_sizes\(\)",
        lambda: rs.concat([unknown()]),
        lambda: rs.concat([unknown().compute_chunk_sizes()]),
    ),
    case(
        "see da.from_array",
        lambda: restride_dask.rechunk(X, 1),
        lambda: restride_dask.rechunk(da.from_array(X), 1),
    ),
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("advice", "refused", "advised", "expected"), CASES)
def test_advice(advice, refused, advised, expected):
    with pytest.raises((TypeError, ValueError), match=advice):
        refused()
    assert np.array_equal(np.asarray(advised()), expected)


@pytest.mark.parametrize("source", INPUTS)
@pytest.mark.parametrize("target", OUTS)
def test_the_dtype_of_out_is_understood_whatever_its_library(source, target):
    with jax.enable_x64():
        with pytest.raises(TypeError, match=r"pass dtype=out\.dtype"):
            into(OUTS[target](), INPUTS[source])
        assert np.array_equal(np.from_dlpack(in_dtype_of(OUTS[target](), INPUTS[source])), X)
