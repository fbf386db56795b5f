"""Benchmark cases, and their inputs."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.shapes import ElementType

Array = NDArray[Any]


@dataclass(frozen=True)
class Case:
    """One operation on inputs of one shape. The fields are the keys of a case file."""

    name: str
    op: str
    """The name of one of restride's functions."""
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[int, ...] | None = None
    axis: int = 0
    count: int = 1
    """The operands of a join, the pieces of a split, the indices of a take or the most repeats."""
    cast: str | None = None
    steps: tuple[int, ...] | None = None
    """The input is a view that takes these steps through a larger array. Negative ones flip."""
    arguments: tuple[Any, ...] = ()
    """What follows the array in a call of flip, roll, tile, repeat, pad or rearrange."""
    sizes: tuple[tuple[str, int], ...] = ()
    """Those of a pattern's axes."""
    scaled_along: tuple[int, ...] | None = None
    """The shape of the scale and the offset."""

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Case":
        lists: dict[str, Any] = {key: tuple(v) for key, v in fields.items() if isinstance(v, list)}
        return cls(**fields | lists)

    @property
    def joins(self) -> bool:
        return self.op in ("concat", "stack")

    @property
    def picks(self) -> bool:
        """Whether a second input holds indices or counts."""
        return self.op in ("take", "repeat") and not self.arguments

    @property
    def merges(self) -> bool:
        """Whether a pattern's result has groups, for which a library makes a copy."""
        return self.op == "rearrange" and "(" in self.arguments[0].partition("->")[2]

    def factors(self) -> tuple[Any, Any]:
        """Products with these are exact, so that fusing one with its sum changes nothing."""
        if self.scaled_along is None:
            return None, None
        numbers = np.arange(prod(self.scaled_along), dtype=np.float32).reshape(self.scaled_along)
        return np.asarray((numbers % 7 + 1) / 8), np.asarray(numbers % 5 - 2)

    @property
    def result_dtype(self) -> np.dtype[Any]:
        return ElementType.of(self.cast or self.dtype).dtype

    def inputs(self) -> list[Array]:
        dtype = ElementType.of(self.dtype).dtype
        steps = self.steps or (1,) * len(self.shape)
        whole = [size * abs(step) for size, step in zip(self.shape, steps, strict=True)]
        view = tuple(slice(None, None, step) for step in steps)
        # A short run of values with a prime length repeats without lining up with any axis.
        values = np.random.default_rng(0).integers(0, 127, 8191).astype(dtype)
        arrays = []
        for number in range(self.count if self.joins else 1):
            array = np.empty(whole, dtype)
            array.reshape(-1)[:] = np.resize(np.roll(values, number), prod(whole))
            arrays.append(array[view] if self.steps else array)
        if self.picks:
            length = self.shape[self.axis]
            bound, size = (length, self.count) if self.op == "take" else (self.count + 1, length)
            arrays.append(np.random.default_rng(0).integers(0, bound, size))
        return arrays


TOUR = (
    Case("square matrix", "transpose", "float32", (4096, 4096), (1, 0)),
    Case("odd matrix", "transpose", "float64", (2000, 2001), (1, 0)),
    Case("to channels last", "transpose", "float32", (16, 256, 56, 56), (0, 2, 3, 1)),
    Case("photo to planes", "transpose", "uint8", (3000, 4000, 3), (2, 0, 1)),
    Case("images to floats", "transpose", "uint8", (64, 224, 224, 3), (0, 3, 1, 2), cast="float32"),
    Case("volume, F to C", "transpose", "int16", (256, 256, 256), (2, 1, 0)),
    Case("small matrix", "transpose", "float32", (512, 512), (1, 0)),
    Case("BGR to RGB", "copy", "uint8", (480, 640, 3), steps=(1, 1, -1)),
    Case("planes to RGB", "stack", "uint8", (2160, 3840), axis=-1, count=3),
    Case("columns to matrix", "stack", "float32", (50000,), axis=1, count=200),
)
