"""Values that several commands read."""

import argparse
import re
from ast import literal_eval
from typing import Any

import numpy as np

from restride.shapes import ElementType, ShapeError


def integers(text: str) -> tuple[int, ...]:
    """Numbers as people type them: `2,0,1`, `(2, 0, 1)`, `2 0 1` or `4x4`."""
    try:
        return tuple(int(part) for part in re.split(r"[\s,x]+", text.strip("()[] \t")) if part)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers such as 2,0,1, got {text!r}") from None


def add_pattern(parser: argparse.ArgumentParser, alternatives: Any) -> None:
    alternatives.add_argument("--pattern", help="such as 'h (w p) c -> c p h w'")
    parser.add_argument("--sizes", type=_sizes, default={}, help="of its axes, such as p=4,q=4")


def _sizes(text: str) -> dict[str, int]:
    pair = r"(\w+)\s*[=:]\s*(\d+)"
    if re.sub(pair, "", text).strip(",; \t\r\n"):
        raise argparse.ArgumentTypeError(f"expected sizes such as p=4,q=4, got {text!r}")
    return {name: int(size) for name, size in re.findall(pair, text)}


def numbers(text: str) -> Any:
    """One number, or several. Brackets nest them, as in `[[0.5], [2]]`."""
    try:
        return np.array(literal_eval(text.strip()), float)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        raise argparse.ArgumentTypeError(f"expected numbers such as 0.5,2, got {text!r}") from None


def dtype(text: str) -> np.dtype[Any]:
    """XLA's name for a type or NumPy's. Where they clash, as on `u8`, XLA's meaning holds."""
    try:
        return ElementType.of(text.strip()).dtype
    except ShapeError:
        pass
    try:
        return np.dtype(text.strip())
    except (TypeError, ValueError, SyntaxError):
        raise argparse.ArgumentTypeError(f"expected a type such as float32, got {text!r}") from None
