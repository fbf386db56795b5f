"""Seeded cases that nobody tuned for."""

import random
from collections.abc import Iterator
from math import log, prod

from restride.bench.cases import Case
from restride.shapes import ElementType

DTYPES = "uint8", "int16", "bfloat16", "float32", "float32", "float64", "complex128"
CASTS = {"uint8": "float32", "int16": "float32", "float32": "bfloat16", "float64": "float32"}
VERBS = "take", "flip", "roll", "tile", "repeat", "pad", "rearrange", "scale"
OPS = (*["transpose"] * 6, "copy", "concat", "concat", "stack", "stack", "split", "unstack", *VERBS)


def random_cases(seed, count, smallest, largest, ops=OPS) -> Iterator[Case]:
    rng = random.Random(seed)
    for _ in range(count):
        nbytes = smallest * (largest / smallest) ** rng.random()
        op = rng.choice(ops)
        yield (_verb_case if op in VERBS else _case)(rng, op, nbytes)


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
    return _named(op, dtype, cast, shape, fields)


def _verb_case(rng, op, nbytes):
    dtype, rank = rng.choice(DTYPES), rng.choice([1, 2, 2, 2, 3, 3, 4, 5])
    dtype = rng.choice(["uint8", "int16"]) if op == "scale" else dtype
    cast = CASTS.get(dtype) if op == "scale" or rng.random() < 0.15 else None
    items = nbytes / max(ElementType.of(name).itemsize for name in (dtype, cast or dtype))
    rank, growth = max(rank, 2 if op in ("pad", "rearrange") else 1), rng.choice([2, 2, 3, 4, 10])
    shape = _sizes(rng, max(4, items / growth if op in ("tile", "repeat") else items), rank)
    axis, axes = rng.randrange(rank), tuple(rng.sample(range(rank), rng.randint(1, min(rank, 3))))
    order = rng.sample(range(rank), rank)
    match op:
        case "take":
            fields = {"axis": axis, "count": max(1, round(shape[axis] * rng.uniform(0.5, 1.5)))}
        case "repeat" if rng.random() < 0.4:
            fields = {"axis": axis, "count": 2 * growth}
        case "repeat":
            fields = {"arguments": (growth, axis)}
        case "flip":
            fields = {"arguments": (axes,)}
        case "roll":
            fields = {"arguments": (tuple(rng.randrange(1, shape[n]) for n in axes), axes)}
        case "tile":
            fields = {"arguments": (tuple(growth if n == axis else 1 for n in range(rank)),)}
        case "pad":
            # torch pads at most the last three axes, but never the first, by less than their sizes.
            widths = [min(size - 1, size // 4 + 1, rng.choice([1, 2, 3, 16])) for size in shape]
            pairs = tuple((width * (n > max(0, rank - 3)),) * 2 for n, width in enumerate(widths))
            fields = {"arguments": (pairs, rng.choice(["constant", "edge", "reflect", "wrap"]))}
        case "rearrange":
            order = order if order != sorted(order) else order[::-1]
            sides = [[f"a{n}" for n in side] for side in (range(rank), order)]
            left, right = (f"({' '.join(side[:2])}) {' '.join(side[2:])}" for side in sides)
            fields = {"arguments": (f"{left} -> {right}",), "sizes": (("a0", shape[0]),)}
            shape[:2] = [shape[0] * shape[1]]
        case _:
            along = (shape[order[axis]], *[1] * (rank - 1 - axis))
            op, fields = (
                "transpose",
                {"axes": tuple(order), "scaled_along": rng.choice([(), along, along])},
            )
    return _named(op, dtype, cast, shape, fields)


def _named(op, dtype, cast, shape, fields):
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
