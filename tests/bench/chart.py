"""Draw the jobs that the benchmark saved: `python -m tests.bench.chart SAVED.json OUT.svg`."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt

COLUMNS = ("varying", "kept"), ("verbs", "batches")
MARKED = {"numpy": ("NumPy", "o", "#57606a"), "torch": ("PyTorch", "x", "#bf8700")}
BLUE = "#1f6feb"


def draw_column(axes, jobs):
    rows = range(len(jobs))
    gains = [min(job["peers"].values()) / job["ours"] for job in jobs]
    label = "The fastest of NumPy, PyTorch, JAX and OpenCV"
    axes.barh(rows, [gain - 1 for gain in gains], 0.6, left=1, color=BLUE, label=label)
    for peer, (name, marker, colour) in MARKED.items():
        gains = [job["peers"][peer] / job["ours"] for job in jobs]
        axes.scatter(gains, rows, s=14, c=colour, marker=marker, label=name, zorder=2)
    axes.axvline(1, color="black", linewidth=0.7)
    axes.set_xscale("log", base=2)
    axes.set_xlim(left=0.5)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(rows, [job["name"] for job in jobs])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)


def draw(groups, path):
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "restride", "font.size": 9}
    figure, columns = plt.subplots(1, 2, figsize=(9.5, 3.9), layout="constrained", sharex=True)
    for axes, names in zip(columns, COLUMNS, strict=True):
        draw_column(axes, [job for name in names for job in reversed(groups[name])])
    handles, labels = columns[0].get_legend_handles_labels()
    title = "Whole jobs: restride's speed, as a multiple of that of"
    figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False, title=title)
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


if __name__ == "__main__":
    saved, path = sys.argv[1:]
    draw(json.loads(Path(saved).read_text()), path)
