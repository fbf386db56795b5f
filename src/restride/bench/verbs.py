"""Jobs that take several operations elsewhere: normalising, patterns, gathers, rolls and pads."""

from collections.abc import Callable
from functools import cache, partial
from random import Random
from typing import Any

import einops
import numpy as np

import restride as rs
from restride.bench.cases import Array
from restride.bench.jobs import Job, array, assigned, crops, photograph

MEAN = np.array([0.485, 0.456, 0.406], np.float32).reshape(3, 1, 1)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32).reshape(3, 1, 1)
SCALE, OFFSET = 1 / (255 * DEVIATION), -MEAN / DEVIATION
TABLE_BYTES = 400 << 20


def _jitted(function: Callable[..., Any]) -> Callable[[Any, list[Any]], Any]:
    compiled = cache(lambda jax: jax.jit(partial(function, jax.numpy)))
    return lambda jax, arrays: compiled(jax)(*arrays)


def normalised(xp: Any, arrays: list[Any]) -> Any:
    batch = assigned(xp, arrays)
    batch *= xp.asarray(SCALE)
    batch += xp.asarray(OFFSET)
    return batch


def _blob(cv2: Any, arrays: list[Any]) -> Any:
    parameters = cv2.dnn.Image2BlobParams()
    parameters.scalefactor, parameters.mean = SCALE.ravel().tolist(), (255 * MEAN).ravel().tolist()
    return cv2.dnn.blobFromImagesWithParams([x.transpose(1, 2, 0) for x in arrays], parameters)


def _by_pattern(name: str, dims: tuple[int, ...], dtype: str, pattern: str, **sizes: Any) -> Job:
    def with_einops(_: Any, x: Any) -> Any:
        return einops.rearrange(x, pattern, **sizes)

    return Job(
        name,
        lambda rng: [np.resize(array(rng, dims[1:], dtype), dims)],
        lambda x: rs.rearrange(x[0], pattern, **sizes),
        {
            "numpy": lambda xp, x: with_einops(xp, x[0]),
            "torch": lambda xp, x: with_einops(xp, x[0]),
            "jax": _jitted(with_einops),
        },
    )


@cache
def table() -> Array:
    return np.arange(TABLE_BYTES // 4, dtype=np.float32)


def _rows(row_bytes: int, fewest: int, rng: Random) -> list[Array]:
    rows = table()[: TABLE_BYTES // row_bytes * row_bytes // 4].reshape(-1, row_bytes // 4)
    count = rng.randint(fewest, 2 * fewest)
    return [rows, np.random.default_rng(rng.getrandbits(32)).integers(0, len(rows), count)]


def _volume(rng: Random) -> list[Array]:
    """With its shifts."""
    dims = rng.randint(64, 160), rng.randint(100, 160), rng.randint(100, 160)
    return [array(rng, dims, "f4"), np.array([rng.randrange(size) for size in dims])]


def _reflected_by_torch(torch: Any, x: list[Any]) -> Any:
    planes = x[0].permute(2, 0, 1)[None]
    return torch.nn.functional.pad(planes, (16,) * 4, "reflect")[0].permute(1, 2, 0)


VERBS = (
    *(
        Job(
            f"crops of {side}, normalised",
            partial(crops, side, *counts),
            lambda x: rs.stack(x, dtype=np.float32, scale=SCALE, offset=OFFSET),
            {"numpy": normalised, "torch": normalised, "cv2": _blob},
        )
        for side, counts in ((28, (30, 300)), (64, (30, 300)), (224, (64, 64)))
    ),
    _by_pattern(
        "patches", (32, 3, 224, 224), "f4", "b c (h p) (w q) -> b (h w) (p q c)", p=16, q=16
    ),
    _by_pattern(
        "pixel shuffle", (8, 48, 128, 128), "f4", "b (c p q) h w -> b c (h p) (w q)", p=4, q=4
    ),
    *(
        Job(
            f"random rows of {row_bytes} B",
            partial(_rows, row_bytes, fewest),
            lambda x: rs.take(x[0], x[1], 0),
            {
                "numpy": lambda _, x: x[0].take(x[1], 0),
                "torch": lambda _, x: x[0].index_select(0, x[1]),
            },
        )
        for row_bytes, fewest in ((40, 20_000), (400, 4000), (3072, 1000))
    ),
    Job(
        "roll a volume",
        _volume,
        lambda x: rs.roll(x[0], x[1].tolist(), (0, 1, 2)),
        {
            name: lambda xp, x: xp.roll(x[0], x[1].tolist(), (0, 1, 2))
            for name in ("numpy", "torch")
        },
    ),
    Job(
        "reflect a photograph",
        photograph,
        lambda x: rs.pad(x[0], ((16, 16), (16, 16), (0, 0)), "reflect"),
        {
            "numpy": lambda _, x: np.pad(x[0], ((16, 16), (16, 16), (0, 0)), "reflect"),
            "torch": _reflected_by_torch,
            "cv2": lambda cv2, x: cv2.copyMakeBorder(x[0], *[16] * 4, cv2.BORDER_REFLECT_101),
        },
    ),
    Job(
        "reflect feature maps",
        lambda rng: [array(rng, (4, 16, rng.randint(100, 250), rng.randint(100, 250)), "f4")],
        lambda x: rs.pad(x[0], ((0, 0), (0, 0), (3, 3), (3, 3)), "reflect"),
        {
            "numpy": lambda _, x: np.pad(x[0], ((0, 0), (0, 0), (3, 3), (3, 3)), "reflect"),
            "torch": lambda torch, x: torch.nn.functional.pad(x[0], (3,) * 4, "reflect"),
        },
    ),
)
