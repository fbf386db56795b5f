"""jaxlib as a live oracle."""

import ctypes
import itertools
import os
import subprocess
import sys
from math import prod

import numpy as np
import pytest
from hypothesis import given

from restride.shapes import ElementType, Layout, Shape, partition, shape_of
from tests.shapes.strategies import value_shapes

jax = pytest.importorskip("jax")
xla_client = pytest.importorskip("jaxlib.xla_client")
jax_layout = pytest.importorskip("jax.experimental.layout")

PARTITIONED = [(6, 6, 6, 1 << 20), (5, 3, 2, 1 << 23), (1, 2, 100, 1 << 20), (9, 11, 1 << 21)]
# XLA asks for 64 pieces only if its cost model, which versions change, finds enough work for them.
PRINT_PARTITIONS = f"""
import functools, re, jax
heavy = jax.jit(lambda x: functools.reduce(lambda y, c: y * x + c, range(2, 160), x))
for dims in {PARTITIONED}:
    text = heavy.lower(jax.ShapeDtypeStruct(dims, "float32")).compile().as_text()
    print(*re.findall("[0-9]+", re.search(r'outer_dimension_partitions":\\[(.*?)]', text)[1]))
"""


def raw_bytes(array, count):
    return ctypes.string_at(array.block_until_ready().unsafe_buffer_pointer(), count)


@given(value_shapes(current_xla=True))
def test_our_text_is_canonical(shape):
    assert str(xla_client.Shape(str(shape))) == str(shape)


@pytest.mark.parametrize("name", ["pred", "s4", "u16", "bf16", "c64", "f8e4m3fn", "f4e2m1fn"])
def test_dtypes_agree(name):
    assert ElementType[name].dtype == xla_client.Shape(f"{name}[]").numpy_dtype()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_offsets_find_the_elements_in_raw_memory(order):
    values = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    sharding = jax.sharding.SingleDeviceSharding(jax.devices("cpu")[0])
    array = jax.device_put(values, jax_layout.Format(jax_layout.Layout(order), sharding))
    shape = shape_of(array)
    assert shape == Shape("s32", (2, 3, 4), Layout.from_major_to_minor(order))
    memory = np.frombuffer(raw_bytes(array, shape.nbytes), np.int32)
    assert [memory[shape.offset(i)] for i in np.ndindex(2, 3, 4)] == list(range(24))


def test_four_bit_arrays_are_packed():
    array = jax.device_put(np.array([1, 2, 3, 4], ElementType.s4.dtype), jax.devices("cpu")[0])
    assert str(shape_of(array)) == "s4[4]{0:E(4)}"
    assert raw_bytes(array, shape_of(array).nbytes) == b"\x21\x43"


def test_tracers_have_the_default_layout():
    seen = []
    jax.jit(lambda x: seen.append(str(shape_of(x.T))))(np.ones((2, 3), np.float32))
    assert seen == ["f32[3,2]{1,0}"]


def test_partition_counts_match_the_compiler():
    environment = os.environ | {"PJRT_NPROC": "64", "JAX_PLATFORMS": "cpu"}
    command = [sys.executable, "-c", PRINT_PARTITIONS]
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    observed = [tuple(map(int, line.split())) for line in lines]
    assert observed[:2] == [partition(dims, 64).counts for dims in PARTITIONED[:2]]
    # Where pieces would be uneven, newer versions ask for fewer, and then follow the same rule.
    for dims, counts in zip(PARTITIONED, observed, strict=True):
        assert prod(counts) >= 30
        assert partition(dims, prod(counts)).counts == counts
