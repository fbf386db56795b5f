"""The portable engine's steps, on four libraries."""

import array_api_strict
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from array_api_compat import array_namespace

import restride as rs
from restride.plans.fill import Fill
from restride.plans.joins import Block, Concat, Stack
from restride.plans.operands import Group
from restride.plans.relayouts import Relayout
from restride.plans.splits import SplitBy, Unstack
from restride.plans.transposes import Copy, Transpose
from restride.portable.steps import Namespace
from tests.memory import numbered

A, B = numbered((2, 3)), -numbered((1, 3))
CASES = [
    (Copy(), [A], [A]),
    (Transpose(), [A], [A.T]),
    (Concat(0), [A, B], [np.concatenate([A, B])]),
    (Concat(None), [A, B], [np.concatenate([A, B], None)]),
    (Stack(2), [A, A], [np.stack([A, A], 2)]),
    (Stack(0, Fill(7)), [A, B], [np.stack([A, np.pad(B, [(0, 1), (0, 0)], constant_values=7)])]),
    (Block(((2, 2), (2,))), [A, A, B, B], [np.block([[A, A], [B, B]])]),
    (SplitBy(1, sizes=(2, 1)), [A], [A[:, :2], A[:, 2:]]),
    (Unstack(1), [A], list(A.T)),
    (Relayout(None, rs.parse_layout("{1,0:T(2,2)}")), [A], [np.float32([0, 1, 3, 4, 2, 0, 5, 0])]),
]


@pytest.mark.parametrize("library", [np, array_api_strict, torch, jnp], ids=lambda xp: xp.__name__)
@pytest.mark.parametrize(("request_", "inputs", "outputs"), CASES)
def test_plans_and_their_inverses(library, request_, inputs, outputs):
    arrays = [library.asarray(x.copy()) for x in inputs]
    xp = array_namespace(*arrays)
    plan = request_.plan(tuple(Group(x.shape, x.dtype) for x in inputs))
    results = Namespace(xp).run_to_new_arrays(plan, arrays)
    assert {type(result) for result in results} == {type(arrays[0])}
    assert [np.from_dlpack(y).tolist() for y in results] == [y.tolist() for y in outputs]
    assert not np.shares_memory(np.from_dlpack(results[0]), np.from_dlpack(arrays[0]))
    restored = Namespace(xp).run_to_new_arrays(plan.inverse, results)
    assert [np.from_dlpack(x).tolist() for x in restored] == [x.tolist() for x in inputs]


def test_public_functions_keep_an_array_api_librarys_arrays():
    xp = array_api_strict
    device = xp.Device("device1")
    x = xp.asarray(numbered((2, 3), "u1"), device=device)
    result = rs.stack([x, x[:1, :]], pad=9, dtype=xp.float32)
    assert (result.dtype, result.device) == (xp.float32, device)
    assert float(result[1, 1, 2]) == 9
    with pytest.raises(ValueError, match="no memory order"):
        rs.copy(x, order="F")
    with pytest.raises(TypeError, match=r"operand 1 is .*no common type"):
        rs.concat([x, xp.astype(x, xp.float32)])


def test_out_of_the_same_or_another_library():
    x = array_api_strict.asarray(A)
    for source, out in (
        (x, array_api_strict.asarray(A.T * 0)),
        (x, A.T * 0),
        (A, array_api_strict.asarray(A.T * 0)),
    ):
        assert rs.transpose(source, out=out) is out
        assert np.array_equal(np.from_dlpack(out), A.T)


def test_bits_and_sparse_layouts_on_the_strict_namespace():
    x = array_api_strict.asarray(A)
    for layout in "{0,1:E(64)}", "sparse{6}":
        buffer = rs.pack(x, layout)
        assert np.array_equal(np.from_dlpack(buffer), rs.pack(A, layout))
        assert np.array_equal(np.from_dlpack(rs.unpack(buffer, f"f32[2,3]{layout}")), A)
