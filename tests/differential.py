"""Random operations checked against NumPy, on fenced memory.

`python -m tests.differential COUNT [FIRST_SEED [CALLS]]` runs as many as you like.
"""

import random
import sys
from contextlib import contextmanager, nullcontext
from math import prod
from unittest.mock import patch

import einops
import numpy as np
from tqdm import trange

import restride as rs
from restride.dispatch import prepared
from restride.inplace import hops
from restride.native import tuning
from restride.native.codegen.targets import target_for
from tests.memory import same_bytes, scaled, strided_array

SIZES = 1, 2, 2, 3, 3, 4, 5, 8, 16, 17, 31, 32, 64, 65, 100, 128, 300, 1024, 5000
DTYPES = "u1", "u1", "i2", "f4", "f4", ">f8", "c16", "M8[s]", "V3", "S6", "V12", "U10", "V100"
CASTS = ("u1", "f4"), ("i2", "f4"), (">u4", "<u4"), ("i4", "f8"), ("i8", "i2"), ("u2", "c8")
SCALED_CASTS = [
    *(("u1", "f4"), ("u1", "f4"), ("u1", "f2"), ("i1", "f8"), (">i2", "f4"), ("i4", "f4")),
    *(("u1", "u1"), ("i2", "i1"), ("i2", ">i2"), ("u2", "u4"), ("i4", "i8"), ("u1", "c8")),
]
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
    "BUFFERED_FROM": 0,
    "CAST_CHAIN_FROM": 0,
    "LONG_PIECE": 256,
    "LONG_SLICE": 256,
    "PICK_AHEAD_FROM": 1024,
    "PICK_ITEMS_AHEAD_FROM": 1024,
    "FACTOR_PERIOD": 256,
    "FOLD_FROM": 0,
    "FOLD_FROM_EACH": 0,
    "LONG_SPLIT": 0,
    "COMPILE_FROM": 100_000,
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
    operation = rng.choice(OPERATIONS)
    scaling_seed = rng.random() if rng.random() < 0.25 else None
    if scaling_seed is not None:
        dtype, cast = rng.choice(SCALED_CASTS)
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
            call, expected = operation(request, layout, list(shape), dtype)
            keywords = {"dtype": np.dtype(cast or dtype), "casting": "unsafe"}
            if scaling_seed is not None:
                keywords |= _factors(random.Random(scaling_seed), expected)
            _check_call(layout, call, expected, keywords)
            axis = rng.randrange(len(shape))
            near = shape[axis] + rng.choice([-16, -2, -1, 0, 0, 1, 1, 2, 3, 16, 64])
            shape[axis] = max(1, near) if rng.random() < 0.8 else rng.choice(SIZES)


def _factors(rng, results):
    """Numbers, or arrays that mostly vary along one axis."""
    shape = results[0].shape if len({part.shape for part in results}) == 1 else ()
    axes = rng.sample(range(len(shape)), min(len(shape), rng.choice([0, 1, 1, 1, 1, 2])))
    dims = [size if axis in axes else 1 for axis, size in enumerate(shape)][min(axes, default=99) :]
    values = np.random.default_rng(rng.getrandbits(32))
    names = rng.choice([["scale"], ["offset"], ["scale", "offset"], ["scale", "offset"]])
    return {name: values.normal(0, 3, dims if rng.random() < 0.8 else None) for name in names}


def _converted(part, dtype, casting, scale=None, offset=None):
    """Padding is masked, and is zero."""
    values = np.ma.getdata(part)
    if scale is None and offset is None:
        return values.astype(dtype)
    return np.where(np.ma.getmask(part), 0, scaled(values, dtype, scale, offset)).astype(dtype)


def _check_call(rng, call, expected, keywords):
    expected = [_converted(part, **keywords) for part in expected]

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
    dims = np.max([x.shape for x in arrays], axis=0).tolist()
    how = {}
    if pad is not None:
        how["pad_side"] = request.choice(["right", "left"])
        if request.random() < 0.3:
            dims[0] = how["pad_to"] = 1 << dims[0].bit_length()
    batch, is_padding = np.zeros((len(arrays), *dims), dtype), np.ones((len(arrays), *dims), bool)
    for number, x in enumerate(arrays):
        starts = np.subtract(dims, x.shape) * (how.get("pad_side") == "left")
        place = number, *map(slice, starts, starts + x.shape)
        batch[place], is_padding[place] = x, False
    return (
        lambda out, keywords: [
            rs.stack(arrays, axis, pad=pad, out=out and out[0], **how, **keywords)
        ],
        [_masked(np.moveaxis(batch, 0, axis), np.moveaxis(is_padding, 0, axis))],
    )


def _masked(values, is_padding):
    return np.ma.array(values, mask=is_padding) if values.dtype.kind in "iu" else values


def _one(function, x, *arguments, expected, **named):
    return (
        lambda out, keywords: [function(x, *arguments, out=out and out[0], **named, **keywords)],
        [expected],
    )


def _operand(rng, shape, dtype, growth=1):
    """One that leaves room for a result `growth` times as large."""
    while prod(shape) * growth * np.dtype(dtype).itemsize > 4 * MOST_BYTES and max(shape) > 1:
        shape[shape.index(max(shape))] //= 2
    return strided_array(rng, shape, dtype, dense=rng.random() < 0.6)[0]


def _some_axes(request, rank):
    return tuple(request.sample(range(rank), request.randint(1, min(rank, 3))))


def _take(request, rng, shape, dtype):
    axis = None if request.random() < 0.15 else request.randrange(len(shape))
    dims = [rng.choice([1, 2, 3, 9, 70, 400]) for _ in range(request.choice([0, 1, 1, 1, 2]))]
    x = _operand(rng, shape, dtype)
    length = x.size if axis is None else x.shape[axis]
    while prod(dims) > 1 and prod(dims) * x.nbytes // length > 2 * MOST_BYTES:
        dims[dims.index(max(dims))] //= 2
    indices, _ = strided_array(rng, dims, request.choice(["i8", "i8", "i4", ">u4"]))
    lowest = -length if indices.dtype.kind == "i" else 0
    indices[...] = np.random.default_rng(length).integers(lowest, length, dims)
    taken = np.take(x, indices[None], axis)
    return _one(rs.take, x, indices, axis, expected=taken.squeeze(axis or 0))


def _flip(request, rng, shape, dtype):
    x, axes = _operand(rng, shape, dtype), request.choice([None, _some_axes(request, len(shape))])
    return _one(rs.flip, x, axes, expected=np.flip(x, axes))


def _roll(request, rng, shape, dtype):
    x, axes = _operand(rng, shape, dtype), _some_axes(request, len(shape))
    shifts = [rng.choice([1, -1, rng.randint(-3000, 3000)]) for _ in axes]
    how = (shifts[0], None) if request.random() < 0.2 else (shifts, axes)
    return _one(rs.roll, x, *how, expected=np.roll(x, *how))


def _tile(request, rng, shape, dtype):
    counts = [rng.choice([0, *[1, 1, 2, 3, 5] * 4]) for _ in range(request.randint(1, 3))]
    x = _operand(rng, shape, dtype, prod(counts))
    return _one(rs.tile, x, counts, expected=np.tile(x, counts))


def _repeat(request, rng, shape, dtype):
    axis = None if request.random() < 0.15 else request.randrange(len(shape))
    counts = rng.choice([1, 2, 2, 3, 4, 17, 70])
    x = _operand(rng, shape, dtype, counts)
    if request.random() < 0.3:
        length = x.size if axis is None else x.shape[axis]
        counts = np.random.default_rng(length).integers(0, counts + 1, length)
    return _one(rs.repeat, x, counts, axis, expected=np.repeat(x, counts, axis))


def _pad(request, rng, shape, dtype):
    mode = request.choice(["constant", "edge", "reflect", "symmetric", "wrap"])
    axes, widths = _some_axes(request, len(shape)), [(0, 0)] * len(shape)
    for axis in axes:
        widths[axis] = tuple(rng.choice([0, 1, 1, 2, 3, 3, 8, 21]) for _ in range(2))
    x = _operand(rng, shape, dtype, prod([1 + sum(widths[axis]) // 2 for axis in axes]))
    # Padding the items' numbers serves every dtype. The first of these is for the constant.
    numbers = np.pad(np.arange(1, x.size + 1).reshape(x.shape), widths, mode)
    items = np.concatenate([np.zeros(1, dtype), x.ravel()], dtype=dtype)
    return _one(rs.pad, x, widths, mode, expected=_masked(items[numbers], numbers == 0))


def random_pattern(request, rng, shape):
    """A pattern over axes of these sizes, the sizes to give with it, and its operand's shape."""
    sizes = {f"a{axis}": size for axis, size in enumerate(shape)}
    new = {f"n{number}": rng.choice([1, 2, 3]) for number in range(request.choice([0, 0, 1, 2]))}

    def grouped(names):
        groups = [[names[0]]]
        for name in names[1:]:
            groups[-1].append(name) if request.random() < 0.4 else groups.append([name])
        return groups

    left = grouped(list(sizes))
    right = grouped(request.sample([*sizes, *new], len(sizes) + len(new)))
    pattern = " -> ".join(" ".join(f"({' '.join(g)})" for g in side) for side in (left, right))
    given = {name: sizes[name] for group in left for name in group[1:]} | new
    return pattern, given, [prod([sizes[name] for name in group]) for group in left]


def _rearrange(request, rng, shape, dtype):
    if is_list := request.random() < 0.3:
        shape[0] = min(shape[0], 12)
    (pattern, given, dims), dense = random_pattern(request, rng, shape), rng.random() < 0.6
    if is_list and dims[0] <= 40:
        x = [strided_array(rng, dims[1:], dtype, dense=dense)[0] for _ in range(dims[0])]
        for number, each in enumerate(x):
            each[...] = np.roll(each, number)
        whole = np.stack(x, dtype=dtype)
    else:
        whole = x = strided_array(rng, dims, dtype, dense=dense)[0]
    return _one(rs.rearrange, x, pattern, **given, expected=einops.repeat(whole, pattern, **given))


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


OPERATIONS = [
    *[_transpose] * 4,
    *(_concat, _concat, _stack, _stack, _split, _unstack, _block),
    *(_take, _take, _flip, _roll, _tile, _repeat, _pad, _pad, _rearrange, _rearrange),
]


def main(count, first_seed=0, calls=1):
    configs = [{"engine": "native", "isa": isa} for isa in ["host", *runnable_isas()]]
    configs += {"engine": "array_api"}, {"engine": "auto"}
    for seed in trange(first_seed, first_seed + count, disable=None):
        try:
            check_random_case(random.Random(seed), calls, **configs[seed % len(configs)])
        except Exception as error:
            error.add_note(f"with seed {seed}")
            raise
    print(f"{count} passed, 0 failed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
