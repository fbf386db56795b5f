"""Calls of ever new sizes from many threads, while the process forks and signals raise.

`python -m tests.storms SECONDS` runs for as long as you like.
"""

import os
import random
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from restride.bench.contenders import our_call, peer_call, result_bytes
from tests.bench.random_cases import random_cases

THREADS, PATIENCE = 6, 120


class InterruptError(Exception):
    pass


def prepared_check(seed):
    """Few seeds, so that threads meet in the same templates."""
    (case,) = random_cases(seed % 150, 1, 20e3, 4e6)
    arrays = case.inputs()
    expected = result_bytes(peer_call("numpy", case, arrays)())
    call = our_call("numpy", case, arrays)
    return call, lambda result: all(map(np.array_equal, result_bytes(result), expected))


def check(seed):
    call, is_right = prepared_check(seed)
    assert all(is_right(call()) for _ in range(3)), seed


def keep_calling(end, number):
    rng, count = random.Random(number), 0
    while time.monotonic() < end:
        check(rng.randrange(1 << 20))
        count += 1
    return count


def check_in_a_child(seed):
    if (child := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(PATIENCE)
        try:
            check(seed)
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0, seed


def check_after_a_signal(seed, delay):
    """Returns whether the signal came during the call."""

    def interrupt(*_):
        raise InterruptError

    call, is_right = prepared_check(seed)
    signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        call()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except InterruptError:
        was_interrupted = True
    else:
        was_interrupted = False
    assert is_right(call()), seed
    return was_interrupted


def storm(seconds):
    end, rng, counts = time.monotonic() + seconds, random.Random(0), Counter()
    check(0)  # Python itself cannot be trusted to survive a signal within an import.
    with ThreadPoolExecutor(THREADS) as pool:
        callers = [pool.submit(keep_calling, end, number) for number in range(THREADS)]
        while time.monotonic() < end:
            check_in_a_child(rng.randrange(1 << 20))
            counts["forks"] += 1
            for _ in range(10):
                delay = 10 ** rng.uniform(-5.5, -2)
                counts["interrupts"] += check_after_a_signal(rng.randrange(1 << 20), delay)
        counts["calls"] = sum(3 * caller.result(PATIENCE) for caller in callers)
    return counts


if __name__ == "__main__":
    print(dict(storm(float(sys.argv[1]))))
