"""A checkpoint, and the resident size over a long run: `python -m tests.bench.memory_extras`."""

import json
import random
import warnings
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import torch
from huggingface_hub import hf_hub_download

import restride as rs
from restride.bench.measure import release_all_memory


def checkpoint():
    file = np.memmap(hf_hub_download("distilbert/distilgpt2", "model.safetensors"), mode="r")
    start = 8 + int(file[:8].view("<u8")[0])
    weights = [
        file[start:][slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        for name, entry in json.loads(file[8:start].tobytes()).items()
        if name.endswith(("c_attn.weight", "c_proj.weight", "c_fc.weight"))
    ]
    with warnings.catch_warnings(action="ignore"):  # torch warns that the file is read-only.
        tensors = [*map(torch.from_numpy, weights)]
    ways = {
        "torch": lambda: [x.T.contiguous() for x in tensors],
        "restride": partial(_transposed, weights),
        "restride on tensors": partial(_transposed, tensors),
    }
    assert all(map(np.array_equal, ways["torch"](), ways["restride"]()))
    seconds = {name: [] for name in ways}
    for name, way in [*ways.items()] * 15:
        release_all_memory()
        began = perf_counter()
        results = way()
        seconds[name].append(perf_counter() - began)
        del results
    times = {name: median(each) for name, each in seconds.items()}
    for name, time in times.items():
        print(f"distilgpt2, {name}: {time * 1e3:.1f} ms, gain {times['torch'] / time:.2f}")


def _transposed(weights):
    return [*map(rs.transpose, weights)]


def resident_size(calls=40_000):
    """Results of 64 KB to 64 MB, most of which live for a few calls and some for thousands."""
    rng, source, alive = random.Random(0), np.ones(64 << 20, "u1"), []
    rs.copy(source)
    release_all_memory()
    start, most = _resident(), 0
    for call in range(1, calls + 1):
        size = int(2 ** (16 + 10 * rng.random() ** 2))
        alive.append((call + rng.paretovariate(0.6), rs.copy(source[:size])))
        alive = [pair for pair in alive if pair[0] > call]
        if call % 20 == 0:
            live = sum(x.nbytes for _, x in alive) / 1e6
            most = max(most, _resident() - start - live)
        if call % (calls // 8) == 0:
            print(
                f"{call:,} calls: {live:.0f} MB alive; beyond that at most {most:.0f} MB resident"
            )
            most = 0
    rs.release_memory()
    print(f"after release_memory: {_resident() - start - live:.0f} MB beyond what is alive")


def _resident():
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) * 1024 / 1e6


if __name__ == "__main__":
    checkpoint()
    resident_size()
