"""Whole epochs of a DataLoader, and small leaves: `python -m tests.bench.loader_extras`."""

import random
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import torch
from PIL import Image
from skimage import data
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, default_collate

import restride as rs
from restride.bench.measure import least_times
from restride.bench.verbs import OFFSET, SCALE
from restride_torch import Collate

SIDE, FILES, BATCH = 224, 1024, 64


class Photographs:
    def __init__(self, paths, finish):
        self.paths, self.finish = paths, finish

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, number):
        image = np.asarray(Image.open(self.paths[number]))
        top, left = (random.randint(0, size - SIDE) for size in image.shape[:2])
        crop = image[top : top + SIDE, left : left + SIDE][:, :: random.choice([1, -1])]
        return self.finish(crop.transpose(2, 0, 1)), number


def normalised(x):
    return x.float().mul_(torch.from_numpy(SCALE)).add_(torch.from_numpy(OFFSET))


def normalising_collate(samples):
    images, labels = default_collate(samples)
    return normalised(images), labels


def as_tensor(view):
    return torch.from_numpy(view.copy())


def epochs(loaders, rounds=4):
    """The first epoch of each, and the median of the later ones."""
    seconds = {name: [] for name in loaders}
    for _ in range(rounds):
        for name, (loader, finish) in loaders.items():
            start = perf_counter()
            for batch in loader:
                finish(batch)
            seconds[name].append(perf_counter() - start)
    return ", ".join(f"{name} {t[0]:.2f} then {median(t[1:]):.2f} s" for name, t in seconds.items())


def photographs(folder):
    rng, sources = (
        random.Random(0),
        [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()],
    )
    for number in range(FILES):
        size = rng.randint(256, 500), rng.randint(256, 375)
        Image.fromarray(rng.choice(sources)).resize(size).save(folder / f"{number}.jpg")
    paths = sorted(folder.iterdir())
    ours = Collate(dtype=(torch.float32, None), scale=(SCALE, None), offset=(OFFSET, None))
    ways = {
        "torch by sample": (lambda x: normalised(as_tensor(x)), None, len),
        "torch by batch": (as_tensor, normalising_collate, len),
        "torch in the main process": (as_tensor, None, lambda batch: normalised(batch[0])),
        "restride": (lambda x: x, ours, len),
    }
    for workers in 0, 2:
        loaders = {
            name: (
                DataLoader(
                    Photographs(paths, each), BATCH, num_workers=workers, collate_fn=collate
                ),
                finish,
            )
            for name, (each, collate, finish) in ways.items()
        }
        print(f"{FILES} JPEG files, {workers} workers: {epochs(loaders)}")


def sentences():
    rng = random.Random(0)
    lengths = [rng.randint(5, 128) for _ in range(20_000)]
    samples = [{"ids": [rng.randrange(30_000) for _ in range(n)], "mask": [1] * n} for n in lengths]

    def padded(batch):
        return {key: pad_sequence([torch.tensor(x[key]) for x in batch], True) for key in batch[0]}

    for workers in 0, 2:
        loaders = {
            name: (DataLoader(samples, BATCH, num_workers=workers, collate_fn=collate), len)
            for name, collate in {"torch": padded, "restride": Collate(pad=0)}.items()
        }
        print(f"{len(samples)} sentences, {workers} workers: {epochs(loaders)}")


def small_leaves():
    numbers = [{"a": n, "b": n / 2} for n in range(256)]
    tensors = [{key: torch.ones(4) for key in range(20)} for _ in range(64)]
    for name, samples, join in (
        ("numbers", numbers, np.array),
        ("tiny tensors", tensors, torch.stack),
    ):
        times = least_times(
            {
                "plain": lambda s=samples, j=join: {key: j([x[key] for x in s]) for key in s[0]},
                "ours": lambda s=samples: rs.tree.stack(s),
            }
        )
        print(f"tree.stack of {name}: gain {times['plain'] / times['ours']:.2f}")


if __name__ == "__main__":
    small_leaves()
    sentences()
    with tempfile.TemporaryDirectory() as folder:
        photographs(Path(folder))
