"""The value that padding takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.plans.operands import DType
from restride.plans.values import assign, misfits


class Fill:
    """A scalar that compares by its type and bits: as cache keys, -0.0 and 0.0 must differ."""

    __slots__ = "_identity", "value"

    def __init__(self, value: Any) -> None:
        array = np.array(value)
        if array.ndim:
            raise ValueError(f"pad must be one value, got shape {array.shape}")
        # A record scalar is a view, which would follow changes to its array.
        self.value: Any = value if np.isscalar(value) and not array.dtype.names else array[()]
        if isinstance(value, np.ndarray) and np.ma.is_masked(value):
            self.value = np.ma.masked
        # The bytes of an object are its address, which is ours for as long as we hold it.
        array = np.array(self.value)
        self._identity = type(self.value), str(array.dtype), array.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fill) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"Fill({self.value!r})"

    def __getstate__(self) -> list[Any]:
        return [self.value]

    def __setstate__(self, state: list[Any]) -> None:
        Fill.__init__(self, state[0])

    @property
    def is_masked(self) -> bool:
        return isinstance(self.value, np.ndarray) and self.value is np.ma.masked

    def item(self, dtype: DType, name: str = "pad") -> NDArray[Any]:
        """The value as an array of rank 0. Floats may round it; other types must hold it."""
        item = np.zeros((), dtype)
        if self == ZERO:
            return item
        if self.is_masked:
            raise ValueError(f"{name}=np.ma.masked needs masked arrays; wrap them in np.ma.asarray")
        try:
            with np.errstate(all="ignore"):
                cast = item.copy()
                cast[()] = self.value
                assign(item, cast)
            if not misfits(np.asarray(self.value), item):
                return item
        except (TypeError, ValueError, OverflowError):
            pass
        raise ValueError(
            f"{dtype} cannot hold {name}={self.value!r}; change {name}= or pass dtype="
        )

    def check(self, dtype: DType, name: str = "pad") -> None:
        """`ZERO` stands for zero bits, but a user's 0 is a number, which one float type lacks."""
        lacks_zero = self == ZERO and dtype.name == "float8_e8m0fnu"
        (Fill(0.0) if lacks_zero else self).item(dtype, name)


ZERO = Fill(0)
