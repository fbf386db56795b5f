"""These fail when JAX changes something that it never promised to keep."""

from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import mlir

from restride_jax import internals


def test_only_one_module_imports_private_names():
    files = Path(internals.__file__).parent.rglob("*.py")
    assert [file.name for file in files if "jax._src" in file.read_text()] == ["internals.py"]


def test_what_a_lowering_rule_can_see():
    seen = []

    def lower(context, x):
        seen.append(internals.suits_kernels(context))
        return [x]

    probe = Primitive("probe")
    probe.def_abstract_eval(lambda x: x)
    probe.def_impl(partial(internals.apply_primitive, probe))
    mlir.register_lowering(probe, lower)
    assert probe.bind(jnp.ones(())) == 1
    jax.export.export(jax.jit(probe.bind))(jnp.ones(()))
    assert seen == [True, False]
    assert internals.AVAILABLE


def test_weak_types_can_be_set():
    weak = internals.with_weak_type(jnp.ones(2), True)
    assert weak.weak_type
    assert not internals.with_weak_type(weak, False).weak_type
