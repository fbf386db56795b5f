"""Values that several commands read."""

import argparse
import re
from typing import Any

import numpy as np

from restride.shapes import ElementType, ShapeError


def integers(text: str) -> tuple[int, ...]:
    """Numbers as people type them: `2,0,1`, `(2, 0, 1)`, `2 0 1` or `4x4`."""
    try:
        return tuple(int(part) for part in re.split(r"[\s,x]+", text.strip("()[] \t")) if part)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected numbers such as 2,0,1, got {text!r}") from None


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
