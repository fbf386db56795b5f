"""Amounts of memory, as people write them."""

import re

_SIZE = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


def byte_count(size: float | str) -> int:
    """`256MB` and `256M` count in thousands, and `256MiB` in 1024s."""
    if not isinstance(size, str):
        return int(size)
    if not (match := _SIZE.fullmatch(size.strip())):
        raise ValueError(f"expected a size such as 256MB or 1.5GiB, got {size!r}")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(number) * (1024 if binary else 1000) ** power)
