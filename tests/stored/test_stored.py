"""What a released version stored opens whole."""

import json
import pickle
import platform
import sys
from pathlib import Path

import numpy as np
import pytest

import restride as rs
from tests.memory import numbered, same_bytes
from tests.stored import samples
from tests.stored.samples import values_of

V1 = Path(__file__).with_name("v1")
TEXT = json.loads((V1 / "text.json").read_text())
X = numbered((2, 64, 96))
EVERY_OPERATOR = np.stack([np.roll(X[0].T, -32, 0)] * 2, -1)


def unpickled(name):
    return pickle.loads((V1 / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("shape", TEXT["buffers"])
def test_buffers(shape):
    packed = rs.pack(values_of(shape), shape)
    stored = np.frombuffer(bytes.fromhex(TEXT["buffers"][shape]), packed.dtype)
    assert same_bytes(packed, stored)
    assert same_bytes(rs.unpack(stored, shape), values_of(shape))


def test_shape_text():
    shapes = [rs.parse_shape(text) for text in TEXT["shapes"]]
    assert shapes == unpickled("values")[: len(shapes)]
    assert list(map(str, shapes)) == TEXT["shapes"]


def test_pickled_values():
    stored, made = unpickled("values"), samples.values()
    assert stored == made
    assert list(map(repr, stored)) == list(map(repr, made))


def test_pickled_plans_equal_new_ones():
    stored, made = unpickled("plans"), samples.plans()
    assert stored == made
    assert set(stored.values()) == set(made.values())
    assert list(map(str, stored.values())) == list(map(str, made.values()))


def test_pickled_plans_run(engine):
    plans, x, parts = unpickled("plans"), values_of("u8[2,3,4]"), [*map(values_of, samples.PARTS)]
    moved = plans["transpose"](x)
    assert same_bytes(moved, x.transpose(2, 0, 1).astype("f4"))
    assert moved.flags.f_contiguous
    assert same_bytes(plans["inverse of transpose"](moved), x)
    for name, axis in ("concat", 1), ("flat concat", None):
        joined = plans[name](parts)
        assert same_bytes(joined, np.concatenate(parts, axis))
        assert all(map(same_bytes, plans[f"inverse of {name}"](joined), parts))
    for shape, image in TEXT["buffers"].items():
        flat = values_of(shape).ravel()
        buffer = plans[shape](flat)
        assert buffer.tobytes().hex() == image
        assert same_bytes(plans[f"inverse of {shape}"](buffer), flat)


def test_pickled_tree_specs():
    for (flat, spec), tree in zip(unpickled("trees"), samples.trees(), strict=True):
        assert repr(rs.tree.unravel(flat, spec)) == repr(tree)
        again, new_spec = rs.tree.ravel(tree)
        assert (again.tobytes(), new_spec) == (flat.tobytes(), spec)


def test_exported_torch_program(native_runs):
    torch = pytest.importorskip("torch")
    import restride_torch  # noqa: F401

    program = torch.export.load(V1 / "program.pt2")
    for name in "transpose", "split", "concat", "stack", "pack", "unpack":
        assert f"restride.{name}" in str(program.graph)
    assert np.array_equal(program.module()(torch.from_numpy(X)), EVERY_OPERATOR)
    assert native_runs


def test_serialized_jax_executable():
    jax = pytest.importorskip("jax")
    from jax.experimental.serialize_executable import deserialize_and_load

    import restride_jax

    path = V1 / f"jax-{jax.__version__}.executable"
    if not path.exists() or (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("JAX loads only the executables of its own version and platform")
    assert restride_jax.register()
    trees = jax.tree.structure(((X,), {})), jax.tree.structure(X)
    executable = deserialize_and_load(path.read_bytes(), *trees)
    assert executable.as_text().count('custom_call_target="restride_move_v1"') == 6
    assert np.array_equal(executable(X), EVERY_OPERATOR)
