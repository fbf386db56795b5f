"""Measurements as a table."""

from collections.abc import Sequence
from statistics import geometric_mean

from restride.bench.measure import Measurement

NAME_WIDTH = 28


def heading(peers: Sequence[str]) -> str:
    return _line("case", ["size", *peers, "restride", "gain", "with out=", "copy"])


def row(measured: Measurement, peers: Sequence[str]) -> str:
    times = [_time(measured.peers.get(peer)) for peer in peers]
    ours = _time(measured.ours), _ratio(measured.gain), _time(measured.into_out)
    return _line(measured.name, [_size(measured.nbytes), *times, *ours, _ratio(measured.copy)])


def summary(measurements: Sequence[Measurement]) -> str:
    parts = []
    for name in "gain", "copy":
        if ratios := [ratio for each in measurements if (ratio := getattr(each, name))]:
            parts.append(f"mean {name} {geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")
    if gains := [each.gain for each in measurements if each.gain]:
        losses = sum([gain < 0.9 for gain in gains])
        parts.append(f"{losses} of {len(gains)} gain under 0.9")
    if large := [each.copy for each in measurements if each.copy and each.nbytes >= 32e6]:
        slow = sum([copy < 0.5 for copy in large])
        parts.append(f"{slow} of {len(large)} large under half of copy")
    return "; ".join(parts)


def _line(name: str, cells: Sequence[str]) -> str:
    return f"{name:<{NAME_WIDTH}}" + "".join(f" {cell:>9}" for cell in cells)


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}"


def _time(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} us"


def _size(nbytes: int) -> str:
    return f"{nbytes / 2**20:.1f} MB" if nbytes >= 2**20 else f"{nbytes / 2**10:.1f} KB"
