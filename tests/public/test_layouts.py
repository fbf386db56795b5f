import random

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import restride as rs
from tests.differential import as_if_large
from tests.memory import numbered, same_bytes, strided_array


@st.composite
def layouts(draw, dims):
    entries = st.lists(st.sampled_from([1, 2, 2, 3, 4, 8, "*"]), max_size=2)
    tile = st.tuples(entries, st.sampled_from([1, 2, 3, 4, 8])).map(lambda t: [*t[0], t[1]])
    return rs.Layout(
        draw(st.permutations(range(len(dims)))),
        padded_dims=[size + draw(st.integers(0, 2)) for size in dims]
        if draw(st.booleans())
        else (),
        padding_value=draw(st.sampled_from(list(rs.PaddingValue))),
        tiles=draw(st.lists(tile, max_size=2)),
        tail_alignment=draw(st.sampled_from([1, 1, 7])),
    )


def image_by_offsets(x, shape):
    """The buffer that `Shape.offset` describes, built an element at a time."""
    padded = rs.Shape(shape.element_type, shape.padded_dims, shape.layout.replace(padded_dims=()))
    fill = shape.layout.padding_value.scalar(shape.element_type)
    image = np.zeros(shape.nbytes // x.itemsize, x.dtype)
    for index in np.ndindex(padded.dims):
        image[padded.offset(index)] = fill
    for index in np.ndindex(x.shape):
        image[shape.offset(index)] = x[index]
    return image


@settings(max_examples=200)
@given(data=st.data(), dims=st.lists(st.integers(0, 9), max_size=3), seed=st.integers(0, 999))
def test_pack_agrees_with_offsets_and_the_rest_undo_it(engine, data, dims, seed):
    dtype = data.draw(st.sampled_from(["u1", "i2", "i4", "i8"]))
    x, _ = strided_array(random.Random(seed), dims, dtype)
    first, second = (rs.Shape(x.dtype, dims, data.draw(layouts(dims))) for _ in range(2))
    buffer = rs.pack(x, first.layout)
    assert same_bytes(buffer, image_by_offsets(x, first))
    assert same_bytes(rs.unpack(buffer, str(first)), x)
    out, _ = strided_array(random.Random(seed), [second.nbytes // x.itemsize], dtype)
    assert same_bytes(rs.relayout(buffer, first, second, out=out), image_by_offsets(x, second))
    assert same_bytes(rs.plan_relayout(first, second).inverse(out), buffer)


@pytest.mark.parametrize("dims", [(256, 512), (250, 700)])
@pytest.mark.parametrize("layout", ["{1,0:T(8,128)}", "{1,0:T(8,128)(2,1)}", "{0,1:T(16,16)}"])
def test_real_tilings_when_streamed(isa, dims, layout):
    x = numbered(dims, "i2")
    expected = rs.pack(array_api(x), layout)
    with as_if_large():
        buffer = rs.pack(x, layout)
        assert same_bytes(rs.unpack(buffer, rs.Shape("s16", dims, layout)), x)
    assert same_bytes(buffer, np.from_dlpack(expected))


def array_api(x):
    return pytest.importorskip("array_api_strict").asarray(x)


def test_known_images(engine, xla_vectors):
    for case in xla_vectors["memory_images"]:
        layout = rs.Layout(case["minor_to_major"], padded_dims=case.get("padded_dimensions", ()))
        assert rs.pack(case["values"], layout).tolist() == case["memory"]


@pytest.mark.parametrize(
    ("name", "bits"),
    [
        ("s4", 4),
        ("u2", 2),
        ("pred", 1),
        ("f4e2m1fn", 4),
        ("f6e2m3fn", 6),
        ("s2", 4),
        ("pred", 3),
        ("s16", 20),
    ],
)
@pytest.mark.parametrize("dims", [(3, 5), (130, 67), (0, 2)])
@pytest.mark.parametrize("engine_name", ["native", "array_api"])
def test_packed_bits_go_low_first(engine_name, name, bits, dims):
    shape = rs.parse_shape(f"{name}{list(dims)}{{0,1:E({bits})}}")
    width = 1 if name == "pred" else shape.element_type.bits
    codes = np.random.default_rng(0).integers(0, 2**width, dims)
    x = codes.astype(f"u{shape.element_type.itemsize}").view(shape.element_type.dtype)
    number = sum(int(code) << bits * place for place, code in enumerate(codes.T.flat))
    with rs.config(engine=engine_name):
        buffer = rs.pack(x, shape)
        assert (buffer.dtype, buffer.tobytes()) == ("u1", number.to_bytes(shape.nbytes, "little"))
        assert same_bytes(rs.unpack(buffer, shape), x)
        row_major = f"{{1,0:E({bits})}}"
        assert same_bytes(rs.relayout(buffer, shape, row_major), rs.pack(x, row_major))


def test_four_bit_transposes_are_native(isa):
    x = numbered((300, 500), "u1").astype(ml_dtypes.uint4)
    flipped = rs.relayout(rs.pack(x, "{1,0:E(4)}"), "u4[300,500]{1,0:E(4)}", "{0,1:E(4)}")
    codes = x.T.astype("u1").ravel()
    assert np.array_equal(flipped, codes[::2] | codes[1::2] << 4)


@settings(max_examples=150)
@given(data=st.data(), dims=st.lists(st.sampled_from([0, 1, 3, 8, 8, 16, 40, 72]), max_size=3))
def test_packed_relayouts_agree_with_those_of_whole_bytes(native_runs, data, dims):
    name, bits = data.draw(st.sampled_from([("u4", 4), ("u2", 2), ("pred", 1)]))
    rng = random.Random(data.draw(st.integers(0, 999)))
    x, _ = strided_array(rng, dims, rs.ElementType.of(name).dtype)
    x.view("u1")[...] &= 2**bits - 1
    first, second = (data.draw(layouts(dims)) for _ in range(2))

    def expected(layout):
        codes = rs.pack(x, layout).view("u1")[:, None]
        return np.packbits(codes >> np.arange(bits) & 1, bitorder="little")

    shape = rs.Shape(name, dims, first.replace(element_bits=bits))
    out, _ = strided_array(rng, dims, x.dtype)
    with as_if_large(), rs.config(engine="native"):
        buffer = rs.pack(x, shape)
        rs.unpack(buffer, shape, out=out)
        moved = rs.relayout(buffer, shape, second.replace(element_bits=bits))
        loose = rs.relayout(buffer, shape, second)
    assert native_runs or not x.size
    assert same_bytes(buffer, expected(first))
    assert same_bytes(out, x)
    assert same_bytes(moved, expected(second))
    assert same_bytes(loose, rs.pack(x, second))


@pytest.mark.parametrize(
    ("shape", "target"),
    [
        ("u4[1000,1500]{1,0:E(4)}", "{0,1:E(4)}"),
        ("u4[1000,1500]{1,0:E(4)}", "{1,0:T(8,128)E(4)}"),
        ("u4[1000,1500]{1,0}", "{1,0:T(8,128)(8,1)E(4)}"),
        ("u2[1000,1500]{0,1:T(16,16)E(2)}", "{1,0}"),
        ("pred[1000,1504]{1,0:E(1)}", "{0,1:E(1)}"),
    ],
)
def test_packed_elements_move_in_one_pass(isa, native_runs, shape, target):
    shape = rs.parse_shape(shape)
    codes = np.random.default_rng(0).integers(0, 2, shape.dims, "u1")
    x = codes.view(shape.element_type.dtype)
    with rs.config(engine="array_api"):
        buffer, expected = rs.pack(x, shape), rs.pack(x, target)
    assert same_bytes(rs.relayout(buffer, shape, target), expected)
    assert len(native_runs) == 1


def test_an_empty_array_packs_to_its_padding():
    buffer = rs.pack(np.zeros((0, 8), bool), "{1,0:pad(2,8)E(1)}")
    assert buffer.tolist() == [0, 0]
    assert rs.unpack(buffer, "pred[0,8]{1,0:pad(2,8)E(1)}").shape == (0, 8)


def sparse_buffer(coordinates, values):
    return np.frombuffer(
        np.array(coordinates, "<i8").tobytes() + np.float32(values).tobytes(), "u1"
    )


def test_sparse_format():
    x = np.float32([[0, 5, 0], [-0.0, 0, 7]])
    buffer = rs.pack(x, "sparse{4}")
    assert same_bytes(buffer, sparse_buffer([(0, 1), (1, 0), (1, 2), (-1, -1)], [5, -0.0, 7, 0]))
    assert same_bytes(rs.unpack(buffer, "f32[2,3]sparse{4}"), x)
    assert same_bytes(rs.relayout(buffer, "f32[2,3]sparse{4}", "{0,1}"), x.T.ravel())
    with pytest.raises(ValueError, match="3 non-zero elements, but the layout holds 2"):
        rs.pack(x, "sparse{2}")


@pytest.mark.parametrize(
    "coordinates",
    [[(0, 3), (1, 0)], [(1, 0), (0, 1)], [(1, 1), (1, 1)], [(-1, -1), (0, 0)], [(0, 0), (-1, 0)]],
)
def test_bad_coordinates_are_refused_before_writing(coordinates):
    out = np.ones((2, 3), "f4")
    with pytest.raises(ValueError, match="sparse entry"):
        rs.unpack(sparse_buffer(coordinates, [1, 2]), "f32[2,3]sparse{2}", out=out)
    assert out.all()


def test_tuples_pack_to_tuples(engine):
    shape = "(f32[2,3]{0,1}, (s8[2]{0:T(4)}, ()))"
    x = numbered((2, 3)), (np.int8([1, 2]), ())
    first, (second, empty) = buffers = rs.pack(x, shape)
    assert (first.tolist(), second.tolist(), empty) == ([0, 3, 1, 4, 2, 5], [1, 2, 0, 0], ())
    out = np.zeros((2, 3), "f4"), (np.zeros(2, "i1"), ())
    assert rs.unpack(buffers, shape, out=out) is out
    assert same_bytes(out[0], x[0])
    assert rs.relayout(buffers, shape, ("{1,0}", ("{0}", ())))[1][0].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rs.pack(numbered((2, 3)), "{0}"), "rank"),
        (lambda: rs.pack(numbered((2, 3)), "f32[3,2]"), "does not fit"),
        (lambda: rs.pack(numbered((2, 3)), "{1,0:E(8)}"), "too narrow"),
        (
            lambda: rs.unpack(numbered((15,)), "f32[3,5]{1,0:T(2,2)}"),
            r"is f32\[24\], got f32\[15\]",
        ),
        (lambda: rs.unpack(numbered((6,), "i4"), "f32[2,3]"), r"got s32\[6\]"),
        (lambda: rs.unpack(numbered((6,)), "{1,0}"), "whole shape"),
        (lambda: rs.relayout(numbered((6,)), "f32[2,3]", "f32[3,2]"), "does not fit"),
        (lambda: rs.unpack(numbered((6,)), "(f32[6], f32[6])"), "tuple of 2"),
        (lambda: rs.pack(numbered((2,)), f"{{0:T({2**62})}}"), r"2\^63"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
