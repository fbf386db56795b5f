"""The blocked loop on stores that record what is asked of them."""

import random
import threading
from collections import Counter
from itertools import product
from math import prod

import einops
import numpy as np
import pytest

import restride as rs
from restride.dispatch.numpy_arrays import ADAPTER as NUMPY
from restride.plans.joins import Concat, Stack
from restride.plans.operands import Group
from restride.plans.rearrangements import Rearrange, RearrangeList
from restride.plans.scaling import Scaling
from restride.plans.transposes import Transpose
from restride.stores.loop import BlockedCopy
from restride.stores.regrouping import regrouping_of
from restride.stores.store import Store
from tests.differential import random_pattern
from tests.memory import numbered, same_bytes, scaled


class Recorded(Store):
    def __init__(self, array, chunks):
        super().__init__(array.shape, array.dtype)
        self.array, self.chunks, self.units = array, chunks, chunks
        self.visits, self.threads = [], set()

    def _visit(self, box):
        sides = zip(*box, self.chunks or box.extents, strict=True)
        self.visits += product(*[range(at // c, (at + n - 1) // c + 1) for at, n, c in sides])
        self.threads.add(threading.get_ident())

    def read(self, box):
        self._visit(box)
        return box.of(self.array).copy()

    def write(self, box, block):
        self._visit(box)
        box.of(self.array)[...] = block


def blocked(request, sources, destination):
    plan = request.plan(tuple(Group(x.dims, x.dtype) for x in sources), destination.dtype)
    return BlockedCopy(regrouping_of(plan), sources, destination)


def random_call(rng):
    shape = [rng.choice([1, 2, 3, 4, 7, 12]) for _ in range(rng.randint(1, 4))]
    axis, kind = rng.randrange(len(shape)), rng.choice("tcspppl")
    if kind in "pl":
        pattern, sizes, dims = random_pattern(rng, rng, shape)
        x, request = numbered(dims, "i2"), RearrangeList if kind == "l" else Rearrange
        request = request(pattern, tuple(sizes), tuple(sizes.values()))
        return (
            request,
            [*map(np.asarray, x)] if kind == "l" else [x],
            einops.repeat(x, pattern, **sizes),
        )
    x = numbered(shape, "i2")
    if kind == "t":
        axes = rng.sample(range(x.ndim), x.ndim)
        return Transpose(tuple(axes)), [x], x.transpose(axes)
    if kind == "c":
        cuts = sorted(rng.randint(0, shape[axis]) for _ in range(2))
        return Concat(axis), np.split(x, cuts, axis), x
    return Stack(axis), [x, -x, x + 9], np.stack([x, -x, x + 9], axis)


@pytest.mark.parametrize("first_seed", range(0, 400, 100))
def test_random_moves_write_each_chunk_once(first_seed):
    for seed in range(first_seed, first_seed + 100):
        rng = random.Random(seed)
        request, arrays, expected = random_call(rng)

        def chunks(x, rng=rng):
            return rng.choice([None, tuple(rng.randint(1, min(n, 5) + 1) for n in x.shape)])

        sources = [Recorded(x, chunks(x)) for x in arrays]
        out = Recorded(np.zeros(expected.shape, "f4"), chunks(expected))
        axis = rng.randrange(expected.ndim)
        scale = rng.choice(
            [None, numbered((expected.shape[axis], *[1] * (expected.ndim - 1 - axis)))]
        )
        largest = max(prod(store.chunks or ()) for store in (*sources, out))
        with rs.config(
            memory=rng.choice([1000, 3000, 1e6]) + 12 * largest, threads=rng.randint(1, 3)
        ):
            blocked(request, sources, out).run(
                NUMPY.copy_block, None if scale is None else Scaling(scale, 1)
            )
        wanted = expected.astype("f4") if scale is None else scaled(expected, "f4", scale, 1)
        assert same_bytes(out.array, wanted), seed
        assert out.chunks is None or set(Counter(out.visits).values()) == {1}, seed


@pytest.mark.parametrize(
    ("old", "new", "memory", "most"),
    [
        ((10, 20), (20, 10), 50_000, 1),
        ((10, 10), (40, 40), 50_000, 1),
        ((12, 12), (10, 10), 200_000, 1.25),
        ((1, 600), (1, 400), 300_000, 5),
        ((1, 600), (1, 400), 2_000_000, 1),
    ],
)
def test_rereading_is_low_and_explain_states_it(old, new, memory, most):
    x = numbered((400, 600))
    source, out = Recorded(x, old), Recorded(np.zeros((600, 400), "f4"), new)
    with rs.config(memory=memory):
        copy = blocked(Transpose(), [source], out)
        stated = float(copy.explain()[-1].split()[3])
        assert not source.visits
        copy.run(NUMPY.copy_block)
    assert same_bytes(out.array, x.T)
    assert stated == pytest.approx(len(source.visits) / len(set(source.visits)), rel=0.02)
    assert stated <= most


def test_reading_and_writing_overlap():
    reading, writing, first = threading.Event(), threading.Event(), threading.Lock()

    class Meeting(Recorded):
        def read(self, box):
            if writing.is_set():
                reading.set()
            return super().read(box)

        def write(self, box, block):
            if first.acquire(blocking=False):
                writing.set()
                assert reading.wait(30)

    x = numbered((400, 600))
    with rs.config(memory=50_000):
        blocked(Transpose(), [Meeting(x, (10, 10))], Meeting(x.T, (10, 10))).run(NUMPY.copy_block)
    assert reading.is_set()


def test_a_flat_output_is_not_written_a_few_bytes_at_a_time():
    frames = Recorded(np.broadcast_to(np.int16(0), (100, 1000, 1000)), (1, 1000, 1000))
    with rs.config(memory="32MB"):
        copy = blocked(Transpose(), [frames], Recorded(frames.array.T, None))
    assert next(copy._blocks()).extents[-1] == 100
