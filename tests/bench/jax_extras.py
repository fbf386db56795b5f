"""JAX's figures beyond the cases: compile time with many operands, and where fusion wins.

Run as `python -m tests.bench.jax_extras`. A gain is the plain expression's time over ours.
"""

import argparse
from functools import partial
from time import perf_counter

import jax
import jax.numpy as jnp
import numpy as np

import restride as rs
from restride.bench.measure import least_times
from tests.jax_integration.attention import PLAIN, RESTRIDE, training_step, weights_and_input

ROWS = 1000
USES = {
    "transpose alone": lambda transposed, x: transposed,
    "into an elementwise op": lambda transposed, x: transposed * 2 + x,
    "into a reduction": lambda transposed, x: transposed.sum(axis=1),
    "into a matmul": lambda transposed, x: transposed @ x[:, :64],
}


def first_call_time(concat, columns, rounds):
    """Tracing, compiling and one run. restride's own kernels are warm after the first round."""
    times = []
    for _ in range(rounds):
        jax.clear_caches()
        start = perf_counter()
        result = jax.jit(lambda columns: concat(columns, axis=1))(columns).block_until_ready()
        times.append(perf_counter() - start)
        np.testing.assert_array_equal(result, np.concatenate(columns, axis=1))
    return min(times)


def report_many_columns(counts, rounds):
    print(f"Compile and run a concat of f32[{ROWS},1] columns")
    print(f"{'columns':>8}{'ours, ms':>12}{'us/column':>12}{'plain, ms':>12}{'gain':>8}")
    random = np.random.default_rng(0)
    for count in counts:
        columns = jax.device_put(list(random.random((count, ROWS, 1), np.float32)))
        ours = first_call_time(rs.concat, columns, rounds)
        plain = first_call_time(jnp.concatenate, columns, 1)  # One round can take a minute.
        print(
            f"{count:>8}{ours * 1e3:>12.1f}{ours / count * 1e6:>12.1f}"
            f"{plain * 1e3:>12.1f}{plain / ours:>8.1f}"
        )


def gain(ours, plain, operands, rounds):
    def finish(function):
        return jax.block_until_ready(function(*operands))

    calls = {"ours": partial(finish, jax.jit(ours)), "plain": partial(finish, jax.jit(plain))}
    check = partial(np.testing.assert_allclose, rtol=1e-3, atol=1e-4)
    jax.tree.map(check, calls["ours"](), calls["plain"]())
    times = least_times(calls, rounds)
    return times["plain"] / times["ours"]


def use_gain(use, side, rounds):
    x = jax.random.uniform(jax.random.key(0), (side, side))
    return gain(lambda x: use(rs.transpose(x), x), lambda x: use(x.T, x), [x], rounds)


def attention_gain(side, rounds):
    """The block's input has as many elements as the square of that side."""
    length = width = min(side, 128)
    operands = weights_and_input(side * side // (length * width), length, width)
    return gain(partial(training_step, RESTRIDE), partial(training_step, PLAIN), operands, rounds)


def report_fusion(sides, engine, rounds):
    print(f'Gain under jit with engine="{engine}", by the side of a float32 square')
    print(" " * 24 + "".join(f"{side:>8}" for side in sides))
    rows = {name: partial(use_gain, use) for name, use in USES.items()}
    with rs.config(engine=engine):
        for name, measure in (rows | {"attention training step": attention_gain}).items():
            print(f"{name:<24}" + "".join(f"{measure(side, rounds):>8.2f}" for side in sides))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, nargs="*", default=[750, 1500, 3000])
    parser.add_argument("--sides", type=int, nargs="*", default=[64, 128, 256, 512, 1024, 2048])
    parser.add_argument("--engine", choices=["auto", "native", "callback"], default="auto")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.columns:
        report_many_columns(arguments.columns, arguments.rounds)
    if arguments.sides:
        report_fusion(arguments.sides, arguments.engine, arguments.rounds)


if __name__ == "__main__":
    main()
