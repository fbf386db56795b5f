"""Whole jobs, in which every call gets an input that it has not seen."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from random import Random
from typing import Any, NamedTuple

import numpy as np

import restride as rs
from restride.bench.cases import Array


class Job(NamedTuple):
    name: str
    draw: Callable[[Random], list[Array]]
    ours: Callable[[list[Any]], Any]
    peers: Mapping[str, Callable[[Any, list[Any]], Any]]
    """For each library, a function of its module and of the input as its own arrays."""
    keeps: bool = False
    """Whether it makes many results and keeps them all, so that its memory is always fresh."""


@cache
def _noise() -> Array:
    return np.random.default_rng(0).integers(0, 256, 1 << 22, np.uint8)


def array(rng: Random, dims: tuple[int, ...], dtype: str) -> Array:
    """New memory, just written, as a decoder would leave it."""
    return _noise()[rng.randrange(999) :][: np.prod(dims)].astype(dtype).reshape(dims)


def photograph(rng: Random) -> list[Array]:
    return [array(rng, (rng.randint(300, 700), rng.randint(400, 900), 3), "u1")]


def crops(side: int, fewest: int, most: int, rng: Random) -> list[Array]:
    views = []
    for _ in range(rng.randint(fewest, most)):
        rows, columns = (rng.randint(side, 2 * side) for _ in range(2))
        top, left = rng.randint(0, rows - side), rng.randint(0, columns - side)
        crop = array(rng, (rows, columns, 3), "u1")[top : top + side, left : left + side]
        views.append(crop[:, :: rng.choice([1, -1])].transpose(2, 0, 1))
    return views


def assigned(xp: Any, arrays: list[Any]) -> Any:
    batch = xp.empty((len(arrays), *arrays[0].shape), dtype=xp.float32)
    for number, x in enumerate(arrays):
        batch[number] = x
    return batch


def _padded(xp: Any, arrays: list[Any]) -> Any:
    dims = (*arrays[0].shape[:-1], max([x.shape[-1] for x in arrays]))
    batch = xp.zeros((len(arrays), *dims), dtype=arrays[0].dtype)
    for number, x in enumerate(arrays):
        batch[number, ..., : x.shape[-1]] = x
    return batch


def _transposes(axes: tuple[int, ...], opencv: str) -> dict[str, Any]:
    return {
        "numpy": lambda _, x: x[0].transpose(axes).copy(),
        "torch": lambda _, x: x[0].permute(axes).contiguous(),
        "cv2": lambda cv2, x: getattr(cv2, opencv)(x[0]),
    }


def _in_both(way: Callable[[Any, list[Any]], Any]) -> dict[str, Any]:
    return {"numpy": way, "torch": way}


VARYING = (
    Job(
        "photograph to planes",
        photograph,
        lambda x: rs.transpose(x[0], (2, 0, 1)),
        _transposes((2, 0, 1), "split"),
    ),
    Job(
        "spectrogram, time first",
        lambda rng: [array(rng, (rng.choice([80, 128]), rng.randint(200, 3000)), "f4")],
        lambda x: rs.transpose(x[0]),
        _transposes((1, 0), "transpose"),
    ),
    Job(
        "append to a cache",
        lambda rng: [array(rng, (1, 12, n, 64), "f4") for n in (rng.randint(50, 600), 1)],
        lambda x: rs.concat(x, 2),
        _in_both(lambda xp, x: xp.concatenate(x, 2)),
    ),
    *(
        Job(
            f"crops of {side} to float32",
            partial(crops, side, 30, most),
            lambda x: rs.stack(x, dtype=np.float32),
            _in_both(assigned),
        )
        for side, most in ((28, 300), (64, 300), (224, 80))
    ),
    Job(
        "padded spectrograms",
        lambda rng: [array(rng, (80, rng.randint(100, 800)), "f4") for _ in range(32)],
        lambda x: rs.stack(x, pad=0),
        _in_both(_padded),
    ),
    Job(
        "padded tokens",
        lambda rng: [array(rng, (rng.randint(5, 300),), "i8") for _ in range(rng.randint(30, 130))],
        lambda x: rs.stack(x, pad=0),
        _in_both(_padded),
    ),
)


@cache
def _checkpoint() -> Array:
    return np.resize(_noise() & 63, 160 << 20)


def _weights(dtype: str, least: float, most: float, rng: Random) -> list[Array]:
    """Matrices of `least` to `most` megabytes, which together far exceed the cache."""
    items = _checkpoint().view(dtype)
    weights: list[Array] = []
    while True:
        size = int(rng.uniform(least, most) * 1e6) // items.itemsize
        rows = rng.choice([384, 512, 768, 1000, 1024, 1280])
        size -= size % (64 * rows)
        if size > len(items):
            return weights
        weights.append(items[:size].reshape(rows, -1))
        items = items[size:]


KEPT = tuple(
    Job(
        f"{dtype} weights of {least} to {most} MB",
        partial(_weights, dtype, least, most),
        lambda x: list(map(rs.transpose, x)),
        {
            "numpy": lambda _, x: [w.T.copy() for w in x],
            "torch": lambda _, x: [w.T.contiguous() for w in x],
            "cv2": lambda cv2, x: list(map(cv2.transpose, x)),
        },
        keeps=True,
    )
    for dtype in ("float32", "int16")
    for least, most in ((0.5, 1), (1, 4), (4, 10))
)
