"""XLA's estimate of what one element of a concat costs to copy."""

from collections.abc import Iterable
from itertools import product

STRING_OVERHEAD = 16


def sample_positions(rows: int, columns: int) -> list[int]:
    """The nine flat positions at which a matrix of strings is sampled, repeats included."""
    if not rows * columns:
        return []
    picks = product((0, rows // 2, rows - 1), (0, columns // 2, columns - 1))
    return [row * columns + column for row, column in picks]


def string_cost(sampled_lengths: Iterable[int]) -> int:
    """The cost of a variable-length string, from the samples of all operands."""
    lengths = list(sampled_lengths)
    return STRING_OVERHEAD + sum(lengths) // max(1, len(lengths))
