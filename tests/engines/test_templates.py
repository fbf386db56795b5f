"""A decision is made once for a kind of move, and replayed only on what it fits."""

import operator
import random
import tracemalloc
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import restride as rs
from restride.bench.jobs import VARYING
from restride.dispatch import prepared
from restride.moves.moves import OPERAND
from restride.moves.symbols import Symbol, Trace, if_less, larger, size_class, smaller
from restride.native import engine, program
from restride.native.layouts import Reader, table_of
from tests.differential import check_random_case, tuned
from tests.memory import numbered, same_bytes
from tests.processes import run_python

STEPS = [
    operator.add,
    operator.sub,
    smaller,
    larger,
    lambda a, b: a % 1000 * (b % 7 - 3),
    lambda a, b: a // b if b else a,
    lambda a, b: a % b if b else a // 8,
    lambda a, b: abs(a) if a < b else -b,
    lambda a, b: 5 if a == b else 100 // larger(1, a),
    lambda a, b: a + 1 if a >= 3 and b != 0 else size_class(abs(b)),
    lambda a, b: if_less(a, b, a % 7, b * 3),
    lambda a, b: (a % 9 * OPERAND + b + OPERAND // 2) // OPERAND,
    lambda a, b: [a, b, 7][a % 3],
    lambda a, b: sorted([a, b, 2])[1],
]


@settings(max_examples=300)
@given(seed=st.integers(0, 2**32))
def test_a_replay_gives_what_python_would(seed):
    def compute(numbers):
        rng, numbers = random.Random(seed), list(numbers)
        for _ in range(8):
            numbers.append(rng.choice(STEPS)(rng.choice(numbers), rng.choice(numbers)))
        return tuple(numbers)

    rng, templates = random.Random(seed), engine.Templates()
    for _ in range(40):
        inputs = [rng.choice([rng.randint(-3, 5), rng.randint(-300, 300), 2**40]) for _ in range(3)]
        tables = [table_of(inputs)] * 3
        if not engine.bind(templates.entry, *tables):
            trace = Trace()
            templates.add(
                trace, program.header(0), compute(Reader(tables[0], trace).words(3)), None
            )
        assert engine.bind(templates.entry, *tables)[3] == compute(inputs)


@pytest.fixture
def traces(monkeypatch):
    prepared.prepared.cache_clear()
    made, trace = [], prepared.PreparedCall._trace
    monkeypatch.setattr(prepared.PreparedCall, "_trace", lambda *given: made.append(trace(*given)))
    return made.__len__


@pytest.mark.parametrize("job", VARYING, ids=lambda job: job.name)
def test_new_sizes_seldom_need_a_new_decision(job, traces, native_runs):
    for seed in range(40):
        if seed == 20:
            early = traces()
        arrays = job.draw(random.Random(seed))
        with rs.config(engine="native"):
            assert same_bytes(job.ours(arrays), job.peers["numpy"](np, arrays))
    assert len(native_runs) == 40
    assert early
    assert traces() - early <= 5


def test_a_requests_own_sizes_are_bound_too(traces, native_runs):
    x = numbered((5000, 20))
    for cut in range(2000, 2050):
        assert all(map(same_bytes, rs.split(x, at=[cut]), np.split(x, [cut])))
    assert (traces(), len(native_runs)) == (1, 50)


def test_gradients_of_new_sizes_need_no_new_decision(traces, native_runs):
    torch = pytest.importorskip("torch")
    for rows in range(200, 230):
        x = torch.randn(rows, 70, requires_grad=True)
        rs.transpose(x).backward(x.detach().T.contiguous())
        assert torch.equal(x.grad, x)
    assert traces() <= 6
    assert len(native_runs) == 60


def test_a_trace_too_long_for_the_registers_is_pinned(monkeypatch, traces, native_runs):
    monkeypatch.setattr("restride.native.templates.REGISTERS", 20)
    for rows in 100, 101, 100:
        x = numbered((rows, 90))
        assert same_bytes(rs.transpose(x), x.T)
    assert (traces(), len(native_runs)) == (2, 3)


def test_templates_may_be_dropped_in_the_middle_of_a_call(native_runs):
    views = [numbered((40 + n, 50))[:40, :: (-1) ** n] for n in range(9)] + [np.ones((3, 7), "u1")]
    expected = np.stack(
        [np.pad(x, [(0, 40 - len(x)), (0, 50 - x.shape[1])], constant_values=3) for x in views]
    )
    with tuned(TEMPLATE_BYTES=0):
        assert same_bytes(rs.stack(views, pad=3), expected)
    assert len(native_runs) == 1


def test_hundreds_of_unlike_operands_are_one_program_with_no_temporary(native_runs):
    views = VARYING[4].draw(random.Random(0))
    for _ in range(2):  # The second call may compile the pool of threads.
        rs.stack(views, dtype="f4")
    tracemalloc.start()
    batch = rs.stack(views, dtype="f4")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(batch, views)
    assert [len(run.kernels) > 200 for run in native_runs] == [True] * 3
    assert peak < 1.1 * batch.nbytes


def test_a_block_of_many_mixed_columns_is_a_program_for_each_row(native_runs):
    dtypes = ["f4", "i2", "f8", "?"] * 10
    nested = [[numbered((200 + n, 1), dtype) for dtype in dtypes] for n in range(7)]
    assert same_bytes(rs.block(nested), np.block(nested))
    assert len(native_runs) == 7


def test_a_split_into_many_unlike_pieces_copies_each(native_runs):
    x, sizes = numbered((210, 3000)), range(1, 21)
    assert all(map(same_bytes, rs.split(x, sizes=sizes), np.split(x, np.cumsum(sizes)[:-1])))
    assert len(native_runs) == 20


def test_a_plan_for_unlike_operands_checks_and_explains_them(native_runs):
    arrays = [numbered((300, n))[:, ::-1] for n in range(70, 90)]
    plan = rs.plan_concat(arrays, 1)
    assert same_bytes(plan(arrays), np.concatenate(arrays, 1))
    assert len(native_runs) == 1
    assert "each further group" in plan.explain(arrays)
    with pytest.raises(ValueError, match="build a new plan"):
        plan(arrays[::-1])


def test_a_kind_gets_a_template_and_new_code_only_once_it_recurs():
    run_python("""
        import numpy as np, restride as rs
        from restride.dispatch import prepared
        from restride.native.codegen import compiler
        def made(): return prepared._template_bytes, len(compiler._addresses)
        x = np.arange(2_000_000, dtype="u2").reshape(1000, 2000)
        rs.copy(x)
        before = made()
        assert (rs.transpose(x) == x.T).all() and made() == before
        assert (rs.transpose(x[1:]) == x[1:].T).all()
        assert made()[0] > before[0] and made()[1] > before[1]
    """)


def test_two_traces_of_a_call_agree(monkeypatch):
    """An address in a decision, such as a constant's, would make the two traces differ."""
    trace_once, agreements = prepared.PreparedCall._trace, []

    def trace_thrice(call, templates, decide):
        traces = Trace(), Trace()
        for trace, decision in [(trace, decide(trace)) for trace in traces]:
            for word in decision.program.words:
                if type(word) is Symbol:
                    trace.register(word)
        agreements.append(traces[0].instructions == traces[1].instructions)
        trace_once(call, templates, decide)

    monkeypatch.setattr(prepared.PreparedCall, "_trace", trace_thrice)
    prepared.prepared.cache_clear()
    with rs.config(engine="native"):
        for dims, values in product([(900, 5), (300, 5), (40, 7), (20, 28, 28)], [0, (1, 2)]):
            x = np.ones(dims, "u1")
            for widths in 1, [(0, 0)] * (x.ndim - 1) + [(1, 2)]:
                expected = np.pad(x, widths, constant_values=values)
                assert same_bytes(rs.pad(x, widths, constant_values=values), expected)
    for seed in range(60):
        check_random_case(random.Random(seed), engine="native")
    assert set(agreements) == {True}
