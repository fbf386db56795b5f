"""Which kernel serves which move, and that each is right at the sizes where it streams."""

import ctypes
import re
from itertools import product

import llvmlite.binding as llvm
import numpy as np
import pytest

import restride as rs
from restride.native.codegen import compiler
from restride.native.codegen.conversions import COPY, Conversion, Scalar
from restride.native.codegen.targets import AARCH64, target_for
from restride.native.kernels import chain, channels, items, pieces, rows, shuffle, tile
from restride.native.kernels.drain import drain
from restride.native.runtime import blocks, entry, execution, pool, replay, spans, walk
from tests.differential import LARGE, runnable_isas, tuned
from tests.memory import fenced_bytes, same_bytes

needs_shuffles = pytest.mark.skipif(not target_for("host").lookups, reason="no byte shuffle")


def random_array(shape, dtype):
    size = np.prod(shape) * np.dtype(dtype).itemsize
    return fenced_bytes(size, at_end=True).view(dtype).reshape(shape)


@needs_shuffles
@pytest.mark.parametrize("offset", [0, 16, 1])
@pytest.mark.parametrize(
    ("shape", "dtype", "view", "kernel"),
    [
        ((2048, 2048), "f4", lambda x: x.T, "tile"),
        ((1501, 1499), "f8", lambda x: x.T, "tile"),
        ((4096, 4100), "u1", lambda x: x.T, "tile"),
        ((4000, 32, 32), "f4", lambda x: x.transpose(0, 2, 1), "tile"),
        ((2,) * 21, "f8", lambda x: x.T, "tile"),
        ((2100, 2200, 3), "u1", lambda x: x.transpose(1, 0, 2), "tile"),
        ((3000, 5000), "u2", lambda x: x[:, ::2].T, "tile"),
        ((1000000, 13), "u1", lambda x: x.T, "tile"),
        ((2100, 2200, 3), "u1", lambda x: x.transpose(2, 0, 1), "shuffle"),
        ((3, 2100, 2200), "u1", lambda x: x.transpose(1, 2, 0), "shuffle"),
        ((2100, 2200, 3), "u1", lambda x: x[..., ::-1], "shuffle"),
        ((2100, 2200), "f4", lambda x: x[:, ::-1], "shuffle"),
        ((300, 300, 40), "f4", lambda x: x.transpose(1, 0, 2), "items"),
        ((100, 100, 400), "f4", lambda x: x.transpose(1, 0, 2), "rows"),
        ((7000, 1), "f4", lambda x: np.broadcast_to(x, (7000, 1000)), "splat"),
    ],
)
def test_large_moves(monkeypatch, native_runs, shape, dtype, view, kernel, offset):
    # Only Linux can tell that two fenced arrays are not maps of the same memory.
    monkeypatch.setattr("restride.dispatch.outs.may_alias", lambda *_: False)
    x = view(random_array(shape, dtype))
    out = fenced_bytes(x.nbytes, at_end=False, offset=offset).view(dtype).reshape(x.shape)
    with tuned(STREAM_FROM=12 << 20):
        rs.copy(x, out=out)
    assert same_bytes(out, x)
    assert [(run.kernels, run.streaming) for run in native_runs] == [([kernel], True)]


@needs_shuffles
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_short_loops_that_both_sides_want_take_two_steps(native_runs, dtype):
    x = random_array((1501, 5, 5, 9, 5, 2, 3), "u1").transpose(2, 4, 3, 6, 1, 0, 5)
    with tuned(CHAIN_FROM=8 << 20):
        assert same_bytes(rs.copy(x, dtype=dtype), x.astype(dtype))
    assert set(native_runs[0].kernels) == {"chain"}


@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_blocks_that_would_share_lines_are_rearranged_in_the_cache(native_runs, dtype):
    x = random_array((6, 3, 5, 7, 27, 4, 6, 3, 3), "u2").transpose(1, 6, 2, 4, 7, 5, 0, 8, 3)
    with tuned(BUFFERED_FROM=4 << 20):
        assert same_bytes(rs.copy(x, dtype=dtype), x.astype(dtype))
    assert set(native_runs[0].kernels) == {"chain"}


@needs_shuffles
@pytest.mark.parametrize(("widths", "kernel"), [((3, 1), "shuffle"), ((300, 7, 7, 90), "pieces")])
def test_unlike_pieces_share_one_kernel(native_runs, widths, kernel):
    arrays = [random_array((5000, width), "u1") + i for i, width in enumerate(widths)]
    assert same_bytes(rs.concat(arrays, axis=1), np.concatenate(arrays, axis=1))
    assert native_runs[0].kernels == [kernel]


@needs_shuffles
@pytest.mark.parametrize("setting", [{}, LARGE])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_channels_are_taken_in_vectors_and_within_bounds(native_runs, monkeypatch, setting, dtype):
    monkeypatch.setattr("restride.dispatch.outs.may_alias", lambda *_: False)
    for height, width, indices in product((64, 131, 9001), (2, 3, 4), ([1, 0], [-1, 0, 0, 1])):
        x = random_array((height, width), dtype)
        out = random_array((height, len(indices)), dtype)
        with tuned(**setting, TINY_ITEMS=0), rs.config(engine="native"):
            assert same_bytes(rs.take(x, indices, 1, out=out), x[:, indices])
        assert native_runs[-1].kernels == ["channels"]


@needs_shuffles
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("planes", [2, 3, 4])
def test_interleaving_loads_each_plane_once(isa, dtype, planes):
    for x in random_array((planes, 1001), dtype), random_array((planes, 1001), dtype)[::-1, ::-1]:
        assert same_bytes(rs.transpose(x), x.T)
        explained = rs.plan_transpose(x).explain(x)
        # In vectors of 16 bytes, four planes can be a whole tile.
        is_tiled = planes == 4 and "kernel: tile" in explained
        assert "shares=True" in explained or is_tiled or isa == "sse2"


def test_kernels_differ_by_the_names_of_their_choices():
    def sign(k, *, up=0, down=0):
        k.leave(up - down)

    addresses = compiler.compiled(sign, up=1), compiler.compiled(sign, down=1)
    assert [ctypes.CFUNCTYPE(ctypes.c_int64)(address)() for address in addresses] == [1, -1]


def test_channels_of_views_with_casts(isa):
    x = random_array((3, 700, 5, 2), "u1")
    for view, indices in product((x, x[::-1, :, 1:4], x[:, ::2], x[..., 1]), ([2, 0], [[1], [0]])):
        expected = view.take(indices, 2)
        assert same_bytes(rs.take(view, indices, 2), expected)
        assert same_bytes(rs.take(view, indices, 2, dtype="f4", scale=2), expected * np.float32(2))


def test_new_shapes_need_no_new_code(native_runs):
    rs.transpose(np.zeros((100, 100), "f4"))
    compiled = len(compiler._addresses)
    for height in range(70, 100):
        rs.transpose(np.zeros((height, 170 - height), "f4"))
    assert len(native_runs) == 31
    assert len(compiler._addresses) == compiled


def test_more_than_2_to_the_32_items(native_runs):
    rows, columns = 2**16 + 3, 2**16 + 1
    diagonals = (np.arange(rows + 3 * columns) % 251).astype(np.uint8)
    x = np.lib.stride_tricks.as_strided(diagonals, (rows, columns), (1, 3))
    result = rs.copy(x)
    for row in 0, 2**15, 2**16 - 1, rows - 1:
        assert np.array_equal(result[row], x[row])
    assert np.array_equal(result[:, -1], x[:, -1])
    assert native_runs[0].nbytes > 2**32


TO_HALF = Conversion(Scalar("float", 4), Scalar("float", 2))


@pytest.mark.parametrize(
    ("generator", "choices", "instruction"),
    [
        (tile.tile, {"item": 1, "spacing": 1, "along": 64, "across": 64}, "zip1"),
        (tile.tile, {"item": 4, "spacing": 4, "along": 16, "across": 16}, "stnp"),
        (tile.tile, {"item": 2, "spacing": 2, "along": 32, "across": 8}, "zip1"),
        (tile.tile, {"item": 3, "spacing": 3, "along": 16, "across": 16}, "tbl"),
        (shuffle.shuffle, {"lookup": AARCH64.lookups[0], "terms": 3, "together": 3}, "tbl"),
        (channels.channels, {"lookup": AARCH64.lookups[0]}, "tbl"),
        (items.items, {"grain": 8, "exact": False, "tabled": True}, "ldr"),
        (items.converted_items, {"conversion": TO_HALF, "tabled": False}, "fcvt"),
        (rows.splat, {"item": 2}, "ld1r"),
        (rows.rows, {}, "blr"),
        (chain.chain, {}, "blr"),
        (pieces.pieces, {}, "prfm"),
        (drain, {"conversion": COPY, "streaming": True}, "stnp"),
        (drain, {"conversion": TO_HALF, "streaming": False}, "fcvtn"),
        (walk.walk, {}, "prfm"),
        (blocks.tabulate, {}, "udiv"),
        (execution.work, {}, "blr"),
        (pool.launch, {}, "blr"),
        (pool.serve, {}, "ldar"),
        (entry.execute, {}, "blr"),
        (replay.replay, {}, "sdiv"),
    ],
)
def test_the_same_generators_compile_for_aarch64(generator, choices, instruction):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = compiler.optimised_module(generator, AARCH64, choices)
    module.verify()
    assert instruction in compiler.target_machine(AARCH64).emit_assembly(module)


@pytest.mark.skipif(not target_for("host").is_x86, reason="for x86")
@pytest.mark.parametrize("isa_name", runnable_isas())
def test_features_that_the_host_hides_are_not_used(monkeypatch, isa_name):
    features = llvm.get_host_cpu_features()
    features.update(bmi=False, bmi2=False, fma=False)
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: features)
    target = target_for.__wrapped__(isa_name)
    module = compiler.optimised_module(spans.queue_rows, target, {})
    assert not re.search("andn|shlx|shrx", compiler.target_machine(target).emit_assembly(module))
