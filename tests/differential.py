"""Random operations checked against NumPy, on fenced memory.

`python -m tests.differential COUNT [FIRST_SEED]` runs as many as you like.
"""

import random
import sys
from contextlib import ExitStack
from math import prod
from unittest.mock import patch

import numpy as np
from tqdm import trange

import restride as rs
from restride.engines.native import program, schedule
from restride.engines.native.strategies import chains, parts
from restride.engines.native.targets import target_for
from restride.engines.portable import blocks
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


def as_if_large():
    """Stream, prefetch and use threads on arrays small enough to test by the thousand."""
    stack = ExitStack()
    for module, name, value in [
        (schedule, "STREAM_FROM", 0),
        (schedule, "DIRECT_FROM", 0),
        (program, "THREAD_FROM", 1024),
        (program, "PARTITION", 4096),
        (chains, "CELL", 2048),
        (parts, "CHAIN_FROM", 0),
        (parts, "CAST_CHAIN_FROM", 0),
        (blocks, "BLOCK", 4096),
        (blocks, "THREAD_FROM", 4096),
    ]:
        stack.enter_context(patch.object(module, name, value))
    return stack


def check_random_case(rng, **config):
    dtype, cast = rng.choice(CASTS) if rng.random() < 0.25 else (rng.choice(DTYPES), None)
    shape = [rng.choice(SIZES) for _ in range(rng.choice([1, 2, 2, 3, 3, 4, 5, 8]))]
    while prod(shape) * np.dtype(cast or dtype).itemsize > MOST_BYTES:
        axis = rng.randrange(len(shape))
        shape[axis] = max(1, shape[axis] // 2)
    operation = rng.choice([_transpose] * 4 + [_concat, _concat, _stack, _split, _unstack])
    call, expected = operation(rng, shape, dtype)
    result_dtype = np.dtype(cast or dtype)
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

    thresholds = as_if_large() if rng.random() < 0.6 else ExitStack()
    with thresholds, rs.config(threads=rng.randint(1, 4), **config):
        results = call(None, keywords)
        call(outs, keywords)
    assert all(same_bytes(*pair) for pair in zip(results, expected, strict=True))
    assert all(np.array_equal(raw, image) for raw, image in images), "out, or its gaps, differ"


def _transpose(rng, shape, dtype):
    x, _ = strided_array(rng, shape, dtype, dense=rng.random() < 0.5)
    if rng.random() < 0.1:
        x = np.broadcast_to(x.take([0], rng.randrange(x.ndim)), shape)
    axes = rng.sample(range(x.ndim), x.ndim)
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


def _concat(rng, shape, dtype):
    axis = rng.randrange(len(shape))
    arrays = _operands(rng, shape, dtype, [axis] * rng.randint(0, 1))
    axis = None if rng.random() < 0.1 else axis
    return (
        lambda out, keywords: [rs.concat(arrays, axis, out=out and out[0], **keywords)],
        [np.concatenate(arrays, axis, dtype=dtype)],
    )


def _stack(rng, shape, dtype):
    pad = 0 if rng.random() < 0.3 else None
    arrays = _operands(rng, shape, dtype, [] if pad is None else range(len(shape)))
    axis = rng.randint(0, len(shape))
    batch = np.zeros((len(arrays), *np.max([x.shape for x in arrays], axis=0)), dtype)
    for slot, x in zip(batch, arrays, strict=True):
        slot[tuple(map(slice, x.shape))] = x
    return (
        lambda out, keywords: [rs.stack(arrays, axis, pad=pad, out=out and out[0], **keywords)],
        [np.moveaxis(batch, 0, axis)],
    )


def _split(rng, shape, dtype):
    x, _ = strided_array(rng, shape, dtype, dense=rng.random() < 0.6)
    axis, count = rng.randrange(x.ndim), rng.choice([1, 2, 3, 4, 7])
    return (
        lambda out, keywords: rs.split(x, axis=axis, count=count, uneven=True, out=out, **keywords),
        np.array_split(x, count, axis),
    )


def _unstack(rng, shape, dtype):
    axis = rng.randrange(len(shape))
    shape[axis] = min(shape[axis], 33)
    x, _ = strided_array(rng, shape, dtype, dense=rng.random() < 0.6)
    return (
        lambda out, keywords: rs.unstack(x, axis=axis, out=out, **keywords),
        [np.moveaxis(x, axis, 0)[i, ...] for i in range(shape[axis])],
    )


def main(count, first_seed=0):
    configs = [{"engine": "native", "isa": isa} for isa in ["host", *runnable_isas()]]
    configs.append({"engine": "array_api"})
    for seed in trange(first_seed, first_seed + count, disable=None):
        try:
            check_random_case(random.Random(seed), **configs[seed % len(configs)])
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    print(f"{count} passed, 0 failed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
