"""Every small permutation, against two references that share nothing."""

from itertools import permutations

import numpy as np
import pytest

import restride as rs
from tests.memory import fenced_bytes, same_bytes

SIZES = {1: (70,), 2: (33, 70), 3: (18, 3, 35), 4: (5, 17, 2, 9), 5: (3, 8, 2, 5, 4)}


def walk(data, sizes, strides, item, offset=0):
    """XLA's reference: write in order, stepping through the input by each depth's stride."""
    if not sizes:
        return data[offset : offset + item]
    inner = (
        walk(data, sizes[1:], strides[1:], item, offset + i * strides[0]) for i in range(sizes[0])
    )
    return b"".join(inner)


def check_all_permutations(rank, item):
    shape = SIZES[rank]
    x = fenced_bytes(np.prod(shape) * item, at_end=rank % 2).view(f"V{item}").reshape(shape)
    for axes in permutations(range(rank)):
        result = rs.transpose(x, axes)
        assert same_bytes(result, x.transpose(axes))
        sizes, strides = ([values[axis] for axis in axes] for values in (shape, x.strides))
        assert result.tobytes() == walk(x.tobytes(), sizes, strides, item)


@pytest.mark.parametrize("item", [1, 2, 3, 4, 8, 16])
@pytest.mark.parametrize("rank", SIZES)
def test_native(isa, rank, item):
    check_all_permutations(rank, item)


@pytest.mark.parametrize("rank", SIZES)
def test_portable(native_runs, rank):
    with rs.config(engine="array_api"):
        check_all_permutations(rank, 4)
    assert not native_runs


def test_known_answers(engine, xla_vectors):
    for case in xla_vectors["transpose"]:
        result = rs.transpose(np.reshape(case["input"], case["shape"]), case["perm"])
        assert list(result.shape) == case["output_shape"]
        assert result.ravel().tolist() == case["output"]
    for case in xla_vectors["transpose_errors"]:
        with pytest.raises(ValueError, match=r"do not match|out of bounds"):
            rs.transpose(np.zeros(case["shape"]), case["perm"])
