"""Jobs of a training loop: collating a batch of samples, and sampling a replay buffer."""

from functools import cache, partial
from importlib import import_module
from random import Random
from typing import Any

import numpy as np

import restride as rs
from restride.bench.cases import Array
from restride.bench.jobs import Job, crops
from restride.bench.verbs import OFFSET, SCALE, normalised, table


@cache
def _collate() -> Any:
    options = {"dtype": np.float32, "scale": SCALE, "offset": OFFSET}
    return import_module("restride_torch").Collate(**{k: (v, None) for k, v in options.items()})


def _labelled(images: list[Any]) -> list[tuple[Any, int]]:
    return [(image, label) for label, image in enumerate(images)]


def _collated_by_torch(torch: Any, images: list[Any]) -> Any:
    batch, _ = torch.utils.data.default_collate(_labelled(images))
    return batch.float().mul_(torch.from_numpy(SCALE)).add_(torch.from_numpy(OFFSET))


def _transitions(seen: tuple[int, ...], dtype: str, count: int, rng: Random) -> list[Array]:
    """Two observations, an action and a reward for each step, and last the indices of a sample."""
    halves = np.split(table().view(dtype), 2)
    steps = len(halves[0]) // int(np.prod(seen))
    fields = [half[: steps * np.prod(seen)].reshape(steps, *seen) for half in halves]
    fields += table()[: steps * 6].reshape(steps, 6), table()[-steps:]
    return [*fields, np.random.default_rng(rng.getrandbits(32)).integers(0, steps, count)]


BATCHES = (
    *(
        Job(
            f"collate crops of {side}",
            partial(crops, side, *counts),
            lambda x: _collate()(_labelled(x))[0],
            {"numpy": normalised, "torch": _collated_by_torch},
        )
        for side, counts in ((32, (64, 256)), (96, (32, 128)), (224, (32, 64)))
    ),
    *(
        Job(
            f"sample {count} {name}",
            partial(_transitions, seen, dtype, count),
            lambda x: rs.tree.take(x[:-1], x[-1]),
            {
                "numpy": lambda _, x: [field.take(x[-1], 0) for field in x[:-1]],
                "torch": lambda _, x: [field.index_select(0, x[-1]) for field in x[:-1]],
            },
        )
        for name, seen, dtype, count in (
            ("stacks of frames", (4, 84, 84), "u1", 256),
            ("long vectors", (376,), "f4", 1024),
            ("short vectors", (17,), "f4", 4096),
        )
    ),
)
