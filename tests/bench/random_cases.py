"""Seeded cases that nobody tuned for."""

import random
from collections.abc import Iterator
from math import log, prod

from restride.bench.cases import Case
from restride.shapes import ElementType

DTYPES = "uint8", "int16", "bfloat16", "float32", "float32", "float64", "complex128"
CASTS = {"uint8": "float32", "int16": "float32", "float32": "bfloat16", "float64": "float32"}
OPS = (*["transpose"] * 6, "copy", "concat", "concat", "stack", "stack", "split", "unstack")


def random_cases(seed, count, smallest, largest, ops=OPS) -> Iterator[Case]:
    rng = random.Random(seed)
    for _ in range(count):
        nbytes = smallest * (largest / smallest) ** rng.random()
        yield _case(rng, rng.choice(ops), nbytes)


def _case(rng, op, nbytes):
    dtype = rng.choice(DTYPES)
    cast = CASTS.get(dtype) if rng.random() < 0.15 else None
    items = nbytes / max(ElementType.of(name).itemsize for name in (dtype, cast or dtype))
    rank = rng.choice([2, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8, 10, 12])
    count = 1 if op in ("transpose", "copy") else rng.choice([2, 2, 3, 4, 5, 8, 13, 32, 100])
    shape = _sizes(rng, max(4, items / count), rank)
    fields = {"count": count, "axis": rng.randrange(rank + (op in ("stack", "unstack")))}
    if op == "transpose":
        axes = list(range(rank))
        while axes == sorted(axes):
            rng.shuffle(axes)
        fields = {"axes": tuple(axes)}
    elif op == "copy":
        fields = {}
    elif op == "split":
        shape[fields["axis"]] *= count
    elif op == "unstack":
        shape.insert(fields["axis"], count)
    if op == "copy" or rng.random() < 0.15:
        steps = [1] * len(shape)
        for axis in rng.sample(range(len(shape)), rng.choice([1, 1, 2])):
            steps[axis] = rng.choice([-1, -1, 2])
        fields["steps"] = tuple(steps)
    details = " ".join(f"{key}={value}" for key, value in fields.items())
    name = f"{op} {dtype}{f'>{cast}' if cast else ''} {tuple(shape)} {details}".replace(", ", ",")
    return Case(name, op, dtype, tuple(shape), cast=cast, **fields)


def _sizes(rng, items, rank):
    """Sizes with about this product: some short, and either all powers of two or mostly odd."""
    shares = [rng.expovariate(1) for _ in range(rank)]
    spare = max(0, log(items) - rank * log(2))
    sizes = [2 * 2.718 ** (spare * share / sum(shares)) for share in shares]
    powers = rng.random() < 0.3
    sizes = [1 << round(log(size, 2)) if powers else round(size) for size in sizes]
    longest = sizes.index(max(sizes))
    if not powers:
        sizes[longest] = max(1, round(sizes[longest] * items / prod(sizes)))
    return sizes
