"""Random operations checked against NumPy, on fenced memory.

`python -m tests.differential COUNT [FIRST_SEED [CALLS]]` runs as many as you like.
"""

import random
import sys
from contextlib import contextmanager, nullcontext
from math import prod
from unittest.mock import patch

import numpy as np
from tqdm import trange

import restride as rs
from restride.dispatch import prepared
from restride.inplace import hops
from restride.native import tuning
from restride.native.codegen.targets import target_for
from tests.memory import same_bytes, strided_array

SIZES = 1, 2, 2, 3, 3, 4, 5, 8, 16, 17, 31, 32, 64, 65, 100, 128, 300, 1024, 5000
DTYPES = "u1", "u1", "i2", "f4", "f4", ">f8", "c16", "M8[s]", "V3", "S6", "V12", "U10", "V100"
CASTS = ("u1", "f4"), ("i2", "f4"), (">u4", "<u4"), ("i4", "f8"), ("i8", "i2"), ("u2", "c8")
MOST_BYTES = 400_000


def runnable_isas():
    isas = ["host"]
    for isa in "avx2", "sse2":
        try:
            target_for(isa)
        except ValueError:
            continue
        isas.append(isa)
    return isas


LARGE = {
    "STREAM_FROM": 0,
    "DIRECT_FROM": 0,
    "THREAD_FROM": 1024,
    "WAKE_FROM": 0,
    "PARTITION": 4096,
    "CHAIN_CELL": 2048,
    "CHAIN_FROM": 0,
    "CAST_CHAIN_FROM": 0,
    "LONG_PIECE": 256,
    "FOLD_FROM": 0,
    "FOLD_FROM_EACH": 0,
    "PORTABLE_BLOCK": 4096,
    "PORTABLE_THREAD_FROM": 4096,
}


@contextmanager
def tuned(**numbers):
    """Templates hold the numbers that they were made with, so none may cross this border."""
    caches = prepared.prepared, hops._runner_for
    try:
        with patch.multiple(tuning, **numbers):
            for cache in caches:
                cache.cache_clear()
            yield
    finally:
        for cache in caches:
            cache.cache_clear()


def as_if_large():
    """Stream, prefetch and use threads on arrays small enough to test by the thousand."""
    return tuned(**LARGE)


def check_random_case(rng, calls=1, **config):
    """With more calls, the request and the dtypes stay while sizes, strides and alignments wander.

    So templates meet operands near the edges of their kinds, and on both sides of them.
    """
    dtype, cast = rng.choice(CASTS) if rng.random() < 0.25 else (rng.choice(DTYPES), None)
    shape = [rng.choice(SIZES) for _ in range(rng.choice([1, 2, 2, 3, 3, 4, 5, 8]))]
    operation = rng.choice(
        [_transpose] * 4 + [_concat, _concat, _stack, _stack, _split, _unstack, _block]
    )
    request_seed, layout_seed = rng.random(), rng.random()
    with (
        as_if_large() if rng.random() < 0.6 else nullcontext(),
        rs.config(threads=rng.randint(1, 4), **config),
    ):
        for _ in range(calls):
            while prod(shape) * np.dtype(cast or dtype).itemsize > MOST_BYTES:
                axis = rng.randrange(len(shape))
                shape[axis] = max(1, shape[axis] // 2)
            layout_seed = rng.random() if rng.random() < 0.3 else layout_seed
            request, layout = random.Random(request_seed), random.Random(layout_seed)
            _check_call(layout, *operation(request, layout, list(shape), dtype), cast or dtype)
            axis = rng.randrange(len(shape))
            near = shape[axis] + rng.choice([-16, -2, -1, 0, 0, 1, 1, 2, 3, 16, 64])
            shape[axis] = max(1, near) if rng.random() < 0.8 else rng.choice(SIZES)


def _check_call(rng, call, expected, dtype):
    result_dtype = np.dtype(dtype)
    expected = [part.astype(result_dtype) for part in expected]
    keywords = {"dtype": result_dtype, "casting": "unsafe"}

    layout_seed, dense = rng.random(), rng.random() < 0.6
    outs, images = [], []
    for part in expected:
        out, raw = strided_array(random.Random(layout_seed), part.shape, part.dtype, dense=dense)
        before = raw.copy()
        out[...] = part
        images.append((raw, raw.copy()))
        raw[:] = before
        outs.append(out)

    results = call(None, keywords)
    call(outs, keywords)
    assert all(same_bytes(*pair) for pair in zip(results, expected, strict=True))
    assert all(np.array_equal(raw, image) for raw, image in images), "out, or its gaps, differ"


def _transpose(request, rng, shape, dtype):
    x, _ = strided_array(rng, shape, dtype, dense=rng.random() < 0.5)
    if rng.random() < 0.1:
        x = np.broadcast_to(x.take([0], rng.randrange(x.ndim)), shape)
    axes = request.sample(range(x.ndim), x.ndim)
    return (
        lambda out, keywords: [rs.transpose(x, axes, out=out and out[0], **keywords)],
        [x.transpose(axes)],
    )


def _operands(rng, shape, dtype, ragged_axes):
    count = rng.choice([2, 2, 3, 4, 7, 20])
    longest = shape.index(max(shape))
    shape[longest] = max(1, shape[longest] // count)
    seed, alike, dense = rng.random(), rng.random() < 0.7, rng.random() < 0.6
    arrays = []
    for _ in range(count):
        sizes = [rng.randint(0, n + 1) if i in ragged_axes else n for i, n in enumerate(shape)]
        array, raw = strided_array(random.Random(seed) if alike else rng, sizes, dtype, dense=dense)
        raw += len(arrays)
        arrays.append(array)
    return arrays


def _concat(request, rng, shape, dtype):
    axis = request.randrange(len(shape))
    arrays = _operands(rng, shape, dtype, [axis] * rng.randint(0, 1))
    axis = None if request.random() < 0.1 else axis
    return (
        lambda out, keywords: [rs.concat(arrays, axis, out=out and out[0], **keywords)],
        [np.concatenate(arrays, axis, dtype=dtype)],
    )


def _stack(request, rng, shape, dtype):
    pad = 0 if request.random() < 0.5 else None
    ragged_axes = [] if pad is None else rng.choice([[0], [len(shape) - 1], range(len(shape))])
    arrays = _operands(rng, shape, dtype, ragged_axes)
    axis = request.choice([0, request.randint(0, len(shape))])
    batch = np.zeros((len(arrays), *np.max([x.shape for x in arrays], axis=0)), dtype)
    for slot, x in zip(batch, arrays, strict=True):
        slot[tuple(map(slice, x.shape))] = x
    return (
        lambda out, keywords: [rs.stack(arrays, axis, pad=pad, out=out and out[0], **keywords)],
        [np.moveaxis(batch, 0, axis)],
    )


def _split(request, rng, shape, dtype):
    x, _ = strided_array(rng, shape, dtype, dense=rng.random() < 0.6)
    axis, count = request.randrange(x.ndim), request.choice([1, 2, 3, 4, 7, 12])
    at = sorted(rng.randint(0, shape[axis]) for _ in range(count))
    how, cuts = request.choice([({"count": count, "uneven": True}, count), ({"at": at}, at)])
    return (
        lambda out, keywords: rs.split(x, axis=axis, out=out, **how, **keywords),
        np.array_split(x, cuts, axis),
    )


def _block(request, rng, shape, dtype):
    lengths = [request.choice([1, 2, 5]) for _ in range(request.choice([1, 2, 4]))]
    *outer, height, width = [1, *shape]
    nested = []
    for length in lengths:
        rows, cuts = (
            rng.randint(0, height),
            sorted(rng.randint(0, width) for _ in range(length - 1)),
        )
        widths = np.diff([0, *cuts, width]).tolist()
        nested.append([strided_array(rng, [*outer, rows, n], dtype)[0] for n in widths])
    rows = [np.concatenate(row, -1, dtype=dtype) for row in nested]
    return (
        lambda out, keywords: [rs.block(nested, out=out and out[0], **keywords)],
        [np.concatenate(rows, -2, dtype=dtype)],
    )


def _unstack(request, rng, shape, dtype):
    axis = request.randrange(len(shape))
    shape[axis] = min(shape[axis], 33)
    x, _ = strided_array(rng, shape, dtype, dense=rng.random() < 0.6)
    return (
        lambda out, keywords: rs.unstack(x, axis=axis, out=out, **keywords),
        [np.moveaxis(x, axis, 0)[i, ...] for i in range(shape[axis])],
    )


def main(count, first_seed=0, calls=1):
    configs = [{"engine": "native", "isa": isa} for isa in ["host", *runnable_isas()]]
    configs.append({"engine": "array_api"})
    for seed in trange(first_seed, first_seed + count, disable=None):
        try:
            check_random_case(random.Random(seed), calls, **configs[seed % len(configs)])
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    print(f"{count} passed, 0 failed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
