"""Damaged shape text and patterns must give a result or a `ValueError`, soon and in little memory.

`python -m tests.fuzzing COUNT [FIRST_SEED]` runs as many as you like.
"""

import random
import resource
import signal
import sys
from collections import Counter

import numpy as np

import restride as rs

MOST_BYTES, MOST_SECONDS = 2 << 30, 1
SHAPES = (
    "f32[3,5]{1,0:T(2,2)}",
    "bf16[8,128,4]{2,1,0:T(8,128)(2,1)S(1)}",
    "(f32[2], (s8[], u16[4,4]{0,1:E(12)}), token[])",
    "u4[7,9]{0,1:T(*,4)L(16)E(4)}",
    "f32[<=10,?]",
    "pred[10]sparse{4}",
)
PATTERNS = (
    "b c (h p) (w q) -> b (h w) (p q c)",
    "b ... (w q) -> (... q) w b 1",
    "b c h w -> b (c 2) () h w p",
    "(b p) c h w -> (q b) c p (h w)",
)
SCRAPS = (
    *"()[]{},:*<=?-> _.#/\n\t\0\ufeff\u00b2\u0663",
    *("->", "...", "/*", "*/", "T(", "E(", "0", "1", "-1", "65", "p", "q", "9" * 19, "9" * 5000),
)
X = np.zeros((4, 3, 8, 8), np.uint8)


def damaged(rng, samples):
    text = rng.choice(samples)
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(text))
        stop = start + rng.choice([0, 0, 1, 1, 2, 8])
        copies = text[start:stop] * rng.choice([2, 70, 3000])
        new = rng.choice(["", copies, rng.choice(samples), *rng.sample(SCRAPS, 3)])
        text = text[:start] + new + text[stop:]
    return text


def try_shape(rng):
    shape = rs.parse_shape(damaged(rng, SHAPES))
    assert rs.parse_shape(str(shape)) == shape


def try_pattern(rng):
    pattern = damaged(rng, PATTERNS)
    sizes = {name: rng.choice([0, 1, 2, 2, 4, 1 << 70]) for name in "pq" if name in pattern}
    rs.rearrange(X, pattern, **sizes)


def fuzz(seeds):
    """It limits the process's memory for good."""

    def give_up(*_):
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, give_up)
    rs.rearrange(X, PATTERNS[0], p=2, q=2)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    counts = Counter()
    for seed in seeds:
        for attempt in try_shape, try_pattern:
            signal.setitimer(signal.ITIMER_VIRTUAL, MOST_SECONDS)
            try:
                attempt(random.Random(seed))
                counts[attempt.__name__, "accepted"] += 1
            except (ValueError, MemoryError) as error:
                assert len(str(error)) < 2000, seed  # noqa: PT017
                counts[attempt.__name__, type(error).__name__] += 1
            except Exception as error:
                raise AssertionError(f"{attempt.__name__} with seed {seed}") from error
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return counts


if __name__ == "__main__":
    count, first = [*map(int, sys.argv[1:]), 0][:2]
    print(dict(fuzz(range(first, first + count))))
