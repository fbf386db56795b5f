"""The value that padding takes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.plans.casting import is_float
from restride.plans.operands import DType


@dataclass(frozen=True, slots=True)
class Fill:
    """A scalar that compares by its spelling: as cache keys, -0.0 and 0.0 must differ."""

    value: Any = field(compare=False)
    spelling: str = field(init=False)

    def __post_init__(self) -> None:
        if np.ndim(self.value):
            raise ValueError(f"pad must be one value, got shape {np.shape(self.value)}")
        value = self.value if np.isscalar(self.value) else np.asarray(self.value)[()]
        object.__setattr__(self, "value", value)
        object.__setattr__(self, "spelling", repr(value))

    def item(self, dtype: DType) -> NDArray[Any]:
        """The value as an array of rank 0. Floats may round it; other types must hold it."""
        item = np.zeros((), dtype)
        if self.spelling == ZERO.spelling:
            return item
        try:
            with np.errstate(all="ignore"):
                item[()] = self.value
            if dtype.kind not in "biuSU" or is_float(dtype) or item[()] == self.value:
                return item
        except (TypeError, ValueError, OverflowError):
            pass
        raise ValueError(f"{dtype} cannot hold pad={self.spelling}; change pad= or pass dtype=")


ZERO = Fill(0)
