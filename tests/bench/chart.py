"""Draw saved measurements: `python -m tests.bench.chart SAVED.json GROUP OUT.svg`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

PEERS = {"numpy": "NumPy", "torch": "PyTorch", "jax": "JAX, jitted"}
COLOURS = "#1f6feb", "#8c959f", "#d4a72c", "#bf8fcf"


def draw(measurements, path):
    measurements = sorted(measurements, key=lambda each: each["nbytes"] / each["ours"])
    series = {"restride": [each["ours"] for each in measurements]}
    series |= {name: [each["peers"][key] for each in measurements] for key, name in PEERS.items()}
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "restride", "font.size": 9}
    figure, axes = plt.subplots(figsize=(9, 3.3), layout="constrained")
    for place, ((name, seconds), colour) in enumerate(zip(series.items(), COLOURS, strict=True)):
        speeds = [each["nbytes"] / t / 1e9 for each, t in zip(measurements, seconds, strict=True)]
        axes.bar(
            [i + (place - 1.5) / 5 for i in range(len(speeds))],
            speeds,
            0.2,
            label=name,
            color=colour,
        )
    names = [each["name"] for each in measurements]
    axes.set_xticks(range(len(names)), names, rotation=30, ha="right")
    axes.set_ylabel("GB/s, allocation included")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(ncols=4, frameon=False, loc="upper left")
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


if __name__ == "__main__":
    saved, group, path = sys.argv[1:]
    draw(json.loads(Path(saved).read_text())[group], path)
