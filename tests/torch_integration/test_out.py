import numpy as np
import pytest
import torch

import restride as rs


def test_strided_shared_out(native_runs):
    x, whole = torch.randn(30, 40), torch.zeros(40, 60).share_memory_()
    out = whole[:, ::2]
    assert rs.transpose(x, out=out) is out
    assert torch.equal(out, x.T)
    assert not whole[:, 1::2].any()
    assert len(native_runs) == 1


@pytest.mark.parametrize("convert", [torch.clone, torch.Tensor.numpy])
def test_autograd_notices_the_write(convert):
    out, weight = torch.ones(3, 3), torch.ones(3, 3, requires_grad=True)
    loss = (out * weight).sum()
    rs.copy(convert(torch.zeros(3, 3)), out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_out_of_another_library(native_runs):
    x, array, tensor = torch.randn(30, 40), np.empty((40, 30), "f4"), torch.empty(30, 40)
    rs.transpose(x, out=array[::-1])
    rs.transpose(array[::-1], out=tensor)
    assert torch.equal(tensor, x)
    assert len(native_runs) == 2
    tensor.resize_(100, 100)


def test_out_that_is_the_input():
    x = torch.randn(300, 300)
    expected = x.T.clone()
    assert torch.equal(rs.transpose(x, out=x), expected)


def test_two_maps_of_one_file(tmp_path):
    path = str(tmp_path / "data")
    x, out = (torch.from_file(path, shared=True, size=400**2).view(400, 400) for _ in range(2))
    expected = x.normal_().T.clone()
    assert torch.equal(rs.transpose(x, out=out), expected)


def test_many_outs_and_lazy_outs():
    x, out = torch.randn(4, 3, dtype=torch.complex64), torch.empty(3, 4, dtype=torch.complex64)
    rs.unstack(x, out=out.unbind(1))
    assert torch.equal(out, x.T)
    assert torch.equal(rs.transpose(x, out=out.conj()), x.T)


def test_refusals():
    x, learned = torch.ones(3, 3), torch.ones(3, 3, requires_grad=True)
    with torch.inference_mode():
        frozen = torch.ones(3, 3)
    for source, out, cause in [
        (learned, x, "lose gradients"),
        (x, learned, "lose gradients"),
        (np.ones((3, 3), "f4"), learned, "lose gradients"),
        (x, frozen, "inference tensor"),
        (x, torch.ones(3).expand(3, 3), "overlaps itself"),
        (x, torch.ones(3, 4), "has shape"),
        (x, x.double(), "has dtype"),
        (np.ones((3, 3), "f4"), x.to("meta"), "not plain CPU memory"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            rs.copy(source, out=out)
    with torch.no_grad():
        rs.copy(x, out=learned)


def test_overlapping_outs_are_refused_where_torch_runs_the_steps():
    x, row = torch.ones(2, 3, dtype=torch.cfloat).conj(), torch.zeros(1, 3, dtype=torch.cfloat)
    with pytest.raises(ValueError, match="overlap each other"):
        rs.split(x, count=2, out=[row, row])
    with pytest.raises(ValueError, match="overlaps itself"):
        rs.copy(x, out=torch.zeros(4, dtype=torch.cfloat).unfold(0, 3, 1))
    assert not row.any()


def test_a_refused_call_leaves_the_version():
    x = torch.ones(4, 4)[:, ::2]
    for call in (
        lambda: rs.transpose_inplace(x),
        lambda: rs.copy(np.ones((3, 3), "f4"), out=x),
        lambda: rs.unstack(np.ones((2, 4, 2), "f4"), out=[x, x]),
        lambda: rs.copy(torch.ones(3, 3), out=x),
    ):
        with pytest.raises(ValueError, match=r"not dense|has shape|overlap"):
            call()
    assert x._version == 0
