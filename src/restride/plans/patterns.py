"""Have einops read a pattern, by running it on a stand-in whose sizes have names but no values."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from restride.threads import import_late

LONGEST_PATTERN = 4096
_RESERVED = re.compile(r"\b(tensor|pattern|reduction)\b")
"""The names of einops' own arguments."""

Factor = int | str
"""An anonymous size, the name of a given one, or "#2" for what is left of the operand's axis 2."""
Product = tuple[Factor, ...]


class Pattern(NamedTuple):
    """For operands of one rank. Sizes are listed as products of their factors."""

    given: dict[int, Product]
    """For each axis of the operand that has any, the factors that are known beforehand."""
    exact: frozenset[int]
    """The axes that have no other factors."""
    split: tuple[Product, ...]
    order: tuple[int, ...]
    added: dict[int, Product]
    """The new axes among the permuted ones."""
    merged: tuple[Product, ...]


@lru_cache(maxsize=256)
def read_pattern(text: str, rank: int, names: tuple[str, ...]) -> Pattern:
    """`names` are the axes whose sizes will be given. A `ValueError` says only what is wrong."""
    if len(text) > LONGEST_PATTERN:
        raise ValueError(f"a pattern may have {LONGEST_PATTERN} characters, not {len(text)}")
    if text.count("->") != 1:
        raise ValueError("a pattern has one ->, between the input's axes and the result's")
    einops = import_late("einops.array_api")
    array = _StandIn(rank)
    sizes = array.shape
    try:
        # einops takes no white space but the plain space.
        text = _RESERVED.sub(r"\1_axis", " ".join(text.lstrip("\ufeff").split()))
        einops.repeat(
            array, text, **{_RESERVED.sub(r"\1_axis", name): _Size(name) for name in names}
        )
    except import_late("einops").EinopsError as error:
        raise ValueError(str(error).rpartition("\n")[2].strip()) from None
    return Pattern(
        {axis: size.given for axis, size in enumerate(sizes) if size.given is not None},
        frozenset(axis for axis, size in enumerate(sizes) if size.is_exact),
        _products(array.split or sizes),
        array.order,
        array.added,
        _products(array.shape),
    )


class _Size(int):
    """A product of factors. einops checks only integers, and we note down what it checks."""

    factors: Product
    given: Product | None = None
    is_exact = False

    def __new__(cls, *factors: Factor) -> "_Size":
        size = super().__new__(cls, 1)
        size.factors = factors
        return size

    def __mul__(self, other: int) -> "_Size":
        return _Size(*self.factors, *_factors(other))

    def __rmul__(self, other: int) -> "_Size":
        return _Size(*_factors(other), *self.factors)

    def __mod__(self, other: int) -> int:
        return 0

    def __floordiv__(self, other: int) -> "_Size":
        self.given = _factors(other)
        return self

    def __ne__(self, other: Any) -> bool:
        self.given, self.is_exact = _factors(other), True
        return False

    # No cache of einops' may take one stand-in for another.
    __eq__, __hash__ = object.__eq__, object.__hash__


def _factors(size: int) -> Product:
    if isinstance(size, _Size):
        return size.factors
    return () if size == 1 else (size,)


def _products(shape: Any) -> tuple[Product, ...]:
    return tuple(map(_factors, shape))


class _StandIn:
    """An array and its namespace in one. It notes each operation, and keeps only its shape."""

    def __init__(self, rank: int) -> None:
        self.shape: Any = tuple([_Size(f"#{axis}") for axis in range(rank)])
        self.ndim = rank
        self._operand = self.shape
        self.split: Any = None
        self.order: tuple[int, ...] = ()
        self.added: dict[int, Product] = {}

    def __array_namespace__(self) -> "_StandIn":
        return self

    def reshape(self, _: object, shape: Any) -> "_StandIn":
        if self.shape is self._operand:
            self.split = shape
        self.shape = tuple(shape)
        return self

    def permute_dims(self, _: object, axes: Any) -> "_StandIn":
        self.order = tuple(axes)
        self.shape = tuple([self.shape[axis] for axis in axes])
        return self

    def expand_dims(self, _: object, axis: int) -> "_StandIn":
        self.added[axis] = ()
        self.shape = (*self.shape[:axis], 1, *self.shape[axis:])
        return self

    def broadcast_to(self, _: object, shape: Any) -> "_StandIn":
        self.added = {axis: _factors(shape[axis]) for axis in self.added}
        self.shape = tuple(shape)
        return self
