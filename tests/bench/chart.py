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
    axes.barh(rows, gains, 0.6, color=BLUE, label="The fastest of NumPy, PyTorch, JAX and OpenCV")
    for peer, (name, marker, colour) in MARKED.items():
        gains = [job["peers"][peer] / job["ours"] for job in jobs]
        axes.scatter(gains, rows, 14, colour, marker, label=name, zorder=2)
    axes.axvline(1, color="black", linewidth=0.7)
    axes.set_yticks(rows, [job["name"] for job in jobs])
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)


def draw(groups, path):
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "restride", "font.size": 9}
    figure, columns = plt.subplots(1, 2, figsize=(9.5, 3.9), layout="constrained", sharex=True)
    for axes, names in zip(columns, COLUMNS, strict=True):
        draw_column(axes, [job for name in names for job in reversed(groups[name])])
    handles, labels = columns[0].get_legend_handles_labels()
    title = "How many times as fast restride is as"
    figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False, title=title)
    figure.savefig(path, metadata={"Date": None} if path.endswith(".svg") else None)


if __name__ == "__main__":
    saved, path = sys.argv[1:]
    draw(json.loads(Path(saved).read_text()), path)
