"""The package's error, its limits, and the checks that its constructors share."""

import operator
from collections.abc import Iterable
from typing import SupportsIndex

INT64_MAX = 2**63 - 1
MAX_NESTING = 64
MAX_RANK = 64


class ShapeError(ValueError):
    """A shape, layout or partition is malformed, or cannot answer what was asked of it."""


def abridge(value: object, limit: int = 100) -> str:
    """`value` as one short line of printable ASCII, safe to echo in a message."""
    text = str(value)
    shown = "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text[:limit])
    return shown + "..." if len(text) > limit else shown


def integer(value: SupportsIndex, name: str) -> int:
    """`value` as a Python integer that fits 64 bits."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: expected an integer, got {abridge(repr(value))}") from None
    if abs(number) > INT64_MAX:
        raise ShapeError(f"{name}: expected less than 2^63, got a {number.bit_length()}-bit number")
    return number


def integers(values: Iterable[SupportsIndex] | SupportsIndex, name: str) -> tuple[int, ...]:
    """`values` frozen into a tuple. As in NumPy, a lone integer counts as a sequence of one."""
    if hasattr(values, "__iter__"):
        return tuple([integer(value, name) for value in values])
    return (integer(values, name),)


def commas(values: Iterable[object]) -> str:
    """A list as the notation writes it."""
    return ",".join(map(str, values))
