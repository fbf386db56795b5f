import mmap

import numpy as np
import pytest

import restride as rs
from restride.memory.views import view_of
from restride.moves.blocking import Box, spans
from restride.moves.moves import Strided
from restride.plans.operands import Group
from restride.plans.transposes import Copy
from restride.stores.blocks import blocking_for
from restride.stores.regrouping import regrouping_of
from restride.stores.store import InMemory
from tests.differential import tuned

VALUES = np.random.default_rng(0).integers(0, 60000, (61, 47, 53), np.uint16)


@pytest.fixture
def copied_blocks(monkeypatch):
    """The sizes of the blocks that are copied, with the largest made small."""
    sizes = []
    monkeypatch.setattr(InMemory, "write", lambda _self, _box, block: sizes.append(block.size))
    with tuned(MAP_BLOCK=20_000):
        yield sizes


@pytest.fixture
def mapped(tmp_path):
    np.save(tmp_path / "in.npy", VALUES)
    return np.load(tmp_path / "in.npy", mmap_mode="r")


@pytest.mark.parametrize("axes", [(2, 1, 0), (1, 2, 0), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("view", [np.s_[...], np.s_[::-1, 3:, ::2]], ids=["whole", "strided"])
def test_maps_on_either_side_go_in_blocks(mapped, tmp_path, axes, view, copied_blocks, native_runs):
    expected = VALUES[view].transpose(axes)
    for source in mapped, np.asarray(mapped):
        result = rs.transpose(source[view], axes)
        assert type(result) is np.ndarray
        assert np.array_equal(result, expected)
    for name, source in ("first", mapped), ("second", VALUES):
        out = np.memmap(tmp_path / name, "f4", "w+", offset=5004, shape=expected.shape, order="F")
        assert rs.transpose(source[view], axes, out=out, dtype="f4") is out
        assert np.array_equal(out, expected)
    assert sum(copied_blocks) == 4 * expected.size
    assert max(copied_blocks) <= 10_000
    assert len(native_runs) == len(copied_blocks)


def test_the_gaps_in_records_are_kept(tmp_path, copied_blocks):
    record = np.dtype("u1,f8", align=True)
    raw = np.full(16 * 5000, 0x11, "u1")
    raw.tofile(tmp_path / "records")
    assert rs.copy(np.memmap(tmp_path / "records", record, "r")).tobytes() == raw.tobytes()
    assert copied_blocks


def test_plain_memory_goes_in_one_piece(copied_blocks):
    assert np.array_equal(rs.transpose(VALUES), VALUES.T)
    assert not copied_blocks


@pytest.mark.usefixtures("copied_blocks")
def test_two_maps_of_one_file(mapped):
    out = np.memmap(mapped.filename, "u2", "r+", mapped.offset, VALUES.T.shape)
    rs.transpose(mapped, out=out)
    assert np.array_equal(out, VALUES.T)


@pytest.mark.skipif(not hasattr(mmap, "MADV_WILLNEED"), reason="needs madvise")
def test_only_the_pages_of_a_block_are_requested():
    requests = []

    class Watched(mmap.mmap):
        def madvise(self, _, start, length):
            requests.append((start, length))

    page = mmap.PAGESIZE
    rows = np.ndarray((4, 8 * page), "u1", Watched(-1, 32 * page))
    InMemory(rows[:0:-2]).block(Box((0, page + 5), (2, page - 5)))
    assert requests == [(9 * page, page), (25 * page, page)]


@pytest.mark.parametrize(
    "dims", [(40_000, 30_011), (1000, 1000, 1000), (3, 10**9), (10**9, 3), (2,) * 30], ids=str
)
def test_spans_are_long_on_both_sides(dims):
    items = Group(dims, np.dtype("f4"))
    sides = Strided.dense(items), Strided.dense(items, range(len(dims))[::-1])
    source, destination = (InMemory(view_of(1 << 40, 0, dims, x.strides, x.dtype)) for x in sides)
    source.is_on_disk = destination.is_on_disk = True
    extents, *_ = blocking_for(regrouping_of(Copy().plan((items,))), [source], destination, 0, 1)
    assert 1 << 24 < np.prod(extents) <= 1 << 25
    assert min(spans(side, extents)[1] for side in sides) >= 8192


def test_patterns_and_factors_go_in_blocks_too(mapped, tmp_path, copied_blocks):
    out, scale = (
        np.memmap(tmp_path / "out", "f4", "w+", shape=(53, 47 * 61)),
        np.arange(53)[:, None],
    )
    rs.rearrange(mapped, "a b c -> c (b a)", out=out, dtype="f4", scale=scale)
    assert np.array_equal(out, VALUES.T.reshape(53, -1) * scale)
    assert len(copied_blocks) > 10
