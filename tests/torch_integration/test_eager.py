import io

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import restride as rs
import restride_torch
from tests.torch_integration.expressions import ALL_PAIRS, COMPLEX_PAIR, PAIRS, sample

DTYPES = sorted(
    {d for d in vars(torch).values() if isinstance(d, torch.dtype) and ".q" not in str(d)}, key=str
)
FLOATS = torch.float16, torch.bfloat16, torch.float64


def assert_new_and_equal(ours, theirs):
    x = sample()
    result = ours(x)
    assert torch.equal(result, theirs(x))
    assert result.untyped_storage().data_ptr() != x.untyped_storage().data_ptr()


@pytest.mark.parametrize("name", PAIRS)
def test_values(name, engine):
    assert_new_and_equal(*PAIRS[name])


def test_values_cast_to_complex(left_to_torch):
    assert_new_and_equal(*COMPLEX_PAIR)


@pytest.mark.parametrize("name", ALL_PAIRS)
def test_tiny_and_meta_tensors(name):
    ours, theirs = ALL_PAIRS[name]
    x = sample()
    assert torch.equal(ours(x), theirs(x))
    meta = ours(x.to("meta"))
    assert (meta.is_meta, meta.shape, meta.stride()) == (True, ours(x).shape, ours(x).stride())


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_keeps_its_bits(dtype, native_runs):
    raw = torch.randint(2 if dtype is torch.bool else 256, (70, 90, dtype.itemsize)).byte()
    x = raw.view(dtype)[..., 0]
    assert torch.equal(rs.transpose(x).view(torch.uint8), raw.transpose(0, 1).flatten(1))
    with rs.config(engine="native"):
        assert torch.equal(rs.concat([x, x], 1).view(torch.uint8), raw.repeat(1, 2, 1).flatten(1))
    assert len(native_runs) == 2


def assert_cast_like_torch(source, target):
    x = (torch.rand(40, 50, dtype=torch.float64) * 200).to(source)
    result = rs.transpose(x, dtype=target, casting="unsafe")
    assert torch.equal(result.view(torch.uint8), x.T.contiguous().to(target).view(torch.uint8))


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("source", [torch.float64, torch.bfloat16, torch.int64, torch.uint8])
@pytest.mark.parametrize(
    "target", [torch.float16, torch.float8_e4m3fn, torch.int16, torch.bool, torch.complex32]
)
def test_casts_are_those_of_torch(source, target, either_setting):
    assert_cast_like_torch(source, target)


@pytest.mark.parametrize(
    ("source", "target"),
    [(other, torch.float32) for other in (torch.uint8, torch.int16, *FLOATS)]
    + [(torch.float32, other) for other in FLOATS],
    ids=str,
)
def test_fused_casts_are_those_of_torch(source, target, engine):
    assert_cast_like_torch(source, target)


def test_promotion_and_casting(native):
    x = torch.ones(2, 3, dtype=torch.int64)
    assert rs.concat([x, x.half()]).dtype == torch.float16
    assert rs.concat([torch.empty(0).double(), x], 1).dtype == torch.float64
    assert rs.concat([torch.empty(0)] * 2, 1).shape == (0,)
    assert rs.copy(x, dtype=np.float32).dtype == torch.float32
    with pytest.raises(TypeError, match="casting='unsafe'"):
        rs.copy(x.float(), dtype=torch.int32)
    with pytest.raises(TypeError, match="no common type"):
        rs.stack([x.float(), x.to(torch.float8_e5m2)])


def test_tiny_results_are_new_and_in_c_order(native_runs):
    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    assert rs.concat([x, x]).is_contiguous()
    assert rs.transpose(x, (0, 2, 3, 1)).data_ptr() != x.data_ptr()
    assert torch.equal(rs.stack([x] * 100, 1), torch.stack([x] * 100, 1))
    assert not native_runs


@pytest.mark.parametrize("side", [10, 100])
def test_bools_keep_their_bytes(side):
    x = torch.full((side, side), 7, dtype=torch.uint8).view(torch.bool)
    for result in rs.transpose(x), rs.concat([x, x], 1), rs.stack([x, x], 2):
        assert result.view(torch.uint8).unique().tolist() == [7]


def test_a_tensor_that_outgrew_its_storage_is_refused():
    x, whole = torch.ones(100, 100), torch.ones(100, 100)
    x.untyped_storage().resize_(39_999)
    with pytest.raises(ValueError, match="beyond its storage"):
        rs.transpose(x)
    with pytest.raises(ValueError, match="beyond its storage"):
        rs.transpose(whole, out=x)


def test_axes_in_a_tensor_are_read_afresh():
    x, axes = torch.randn(100, 100), torch.tensor([1, 0])
    for array in x, x.numpy():
        for order in (1, 0), (0, 1):
            axes.copy_(torch.tensor(order))
            assert torch.equal(torch.as_tensor(rs.transpose(array, axes)), x.permute(order))


@pytest.mark.parametrize(("rows", "axis", "runs"), [(100, 0, 0), (100, 2, 1), (4000, 0, 1)])
def test_only_small_joins_of_wide_rows_are_left_to_torch(native_runs, rows, axis, runs):
    parts = list(torch.randn(3, rows, 100))
    assert torch.equal(rs.stack(parts, axis), torch.stack(parts, axis))
    assert len(native_runs) == runs


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_orders(device):
    x = torch.empty(2, 3, 4, device=device).permute(1, 2, 0)
    assert rs.copy(x, order="K").stride() == x.stride()
    assert rs.copy(x, order="F").stride() == (1, 3, 12)
    with pytest.raises(ValueError, match="order must be"):
        rs.copy(x, order="Z")


def test_large_results_are_ordinary_tensors(native_runs):
    x = torch.randn(1100, 1200)
    result = rs.transpose(x)
    assert native_runs
    assert result.data_ptr() % 64 == 0
    torch.save(result, file := io.BytesIO())
    assert torch.equal(torch.load(io.BytesIO(file.getvalue())), x.T)
    result.resize_(2000, 2000).share_memory_()
    x.resize_(2000, 2000)


def test_lazy_bits_are_resolved(left_to_torch):
    z = torch.randn(5, 6, dtype=torch.complex64)
    for x in z.conj(), z.conj().imag, torch._efficientzerotensor(5, 6):
        assert_close(rs.transpose(x), x.T.clone())


def test_subclasses_and_modes_see_the_operation(native):
    class Tagged(torch.Tensor):
        pass

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    x, seen = sample(), []
    assert type(rs.transpose(x.as_subclass(Tagged))) is Tagged
    with Recorder():
        rs.transpose(x)
    assert seen == [torch.ops.restride.transpose.default]
    with torch.device("meta"):
        assert torch.equal(rs.copy(x), x)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("size", [4, 100])
def test_refusals(size):
    x = torch.ones(size, size)
    kinds = {
        "to_dense": x.to_sparse(),
        "dequantize": torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
        "nested": torch.nested.nested_tensor([x, x[1:]]),
    }
    for remedy, tensor in kinds.items():
        with pytest.raises(TypeError, match=remedy):
            rs.transpose(tensor)
    with pytest.raises(ValueError, match="repeated axis"):
        rs.transpose(x, (0, 0))
    with pytest.raises(TypeError, match="one library"):
        rs.concat([x, np.ones((size, size))])


def assert_packs_like_numpy(layout):
    x = torch.rand(5, 7) > 0.5
    buffer = rs.pack(x, layout)
    assert np.array_equal(buffer, rs.pack(x.numpy(), layout))
    assert torch.equal(rs.unpack(buffer, f"pred[5,7]{layout}"), x)


def test_bits_agree_with_numpy(engine):
    assert_packs_like_numpy("{0,1:T(2,2)E(1)}")


def test_sparse_buffers_agree_with_numpy(either_setting):
    assert_packs_like_numpy("sparse{40}")


def test_plans_explain_themselves():
    x = torch.empty(300, 400)
    plan = rs.plan_transpose(x)
    assert "native engine" in plan.explain(x, out=torch.empty(400, 300))
    assert "portable engine" in plan.explain(x.to("meta"))


@pytest.mark.parametrize(
    ("rank", "memory_format"),
    [(4, torch.channels_last), (5, torch.channels_last_3d), (3, torch.contiguous_format)],
)
def test_contiguous(rank, memory_format, native, native_runs):
    x = torch.randn(2, 3, 4, 5, 6)[(0,) * (5 - rank)].mT
    result = restride_torch.contiguous(x, memory_format=memory_format)
    assert_close(result, x.contiguous(memory_format=memory_format), check_stride=True)
    assert restride_torch.contiguous(result, memory_format) is result
    assert len(native_runs) == 1


def test_a_scalar_has_the_axes_that_torch_gives_it():
    x = torch.tensor(3.0)
    assert rs.swapaxes(x, 0, -1) == rs.moveaxis(x, -1, 0) == x
    with pytest.raises(IndexError):
        rs.swapaxes(x, 0, 1)


@pytest.mark.parametrize("name", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz"])
def test_fused_casts_to_float8_overflow_as_torchs_do(native_runs, name):
    dtype = getattr(torch, f"float8_{name}")
    x = torch.arange(-(2**15), 2**15).short().view(torch.bfloat16).reshape(256, 256)
    for ours, theirs in [
        (rs.transpose(x, dtype=dtype), x.T),
        (rs.stack([x.float(), x.T], dtype=dtype), torch.stack([x, x.T])),
    ]:
        expected = theirs.to(dtype).float()
        torch.testing.assert_close(ours.float(), expected, rtol=0, atol=0, equal_nan=True)
    assert len(native_runs) == 2
