"""Calls that are not worth a template, which go to their library's own functions."""

import random
from importlib.util import find_spec

import ml_dtypes
import numpy as np
import pytest

import restride as rs
from restride.bench.contenders import our_call, peer_call, result_bytes
from restride.dispatch import call, prepared
from restride.native import tuning
from tests.bench.random_cases import random_cases
from tests.differential import check_random_case
from tests.memory import numbered

LIBRARIES = ["numpy", *["torch"] * bool(find_spec("torch"))]


@pytest.fixture
def one_offs(monkeypatch):
    """Nothing is ever traced. Lists the results that the library gave."""
    rs.copy(np.zeros(9999))
    given, one_off = [], call.one_off

    def noting(*arguments):
        given.extend(results := one_off(*arguments) or ())
        return results or None

    prepared.prepared.cache_clear()
    monkeypatch.setattr(prepared.PreparedCall, "_is_worth_tracing", lambda *_: False)
    monkeypatch.setattr(call, "one_off", noting)
    monkeypatch.setattr(tuning, "TRACE_FROM", 32 << 20)
    return given


def test_random_calls(one_offs):
    for seed in range(400):
        check_random_case(random.Random(seed), 1, engine="auto")
    assert len(one_offs) > 40


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_function(one_offs, library):
    for case in random_cases(7, 200, 70e3, 300e3):
        arrays = case.inputs()
        if ours := our_call(library, case, arrays):
            expected = result_bytes(peer_call("numpy", case, arrays)())
            assert all(map(np.array_equal, result_bytes(ours()), expected)), case.name
    assert len(one_offs) > 100
    for result in one_offs:
        if library == "torch":
            assert result.is_contiguous()
            assert result.untyped_storage().nbytes() == result.nbytes
        else:
            assert result.flags.owndata
            assert result.flags.c_contiguous
            assert result.nbytes < 64 << 10 or result.ctypes.data % 64 == 0


@pytest.mark.parametrize("library", LIBRARIES)
def test_calls_that_change_nothing_still_copy(one_offs, library):
    x = pytest.importorskip(library).asarray(numbered((900, 700), "f4"))
    results = [
        rs.transpose(x, (0, 1)),
        rs.roll(x, 1, ()),
        rs.roll(x, (0, 0), (0, 1)),
        rs.flip(x, ()),
        rs.tile(x, (1, 1)),
        rs.repeat(x, 1, 0),
        rs.concat([x]),
        rs.pad(x, 0),
        rs.rearrange(x, "a b -> a b"),
        *rs.split(x, count=1),
    ]
    for result in results:
        assert np.array_equal(result, x)
        assert not np.shares_memory(result, x)
    assert len(one_offs) >= 7


def test_sizes_that_seldom_share_a_template_are_seldom_traced(monkeypatch):
    monkeypatch.setattr(tuning, "TRACE_FROM", 1 << 40)
    traces, trace = [], prepared.PreparedCall._trace
    monkeypatch.setattr(prepared.PreparedCall, "_trace", lambda *x: traces.append(trace(*x)))
    rng = random.Random(0)
    for _ in range(160):
        x = numbered([rng.randint(2, 9) for _ in range(5)] + [150], "u1")
        assert np.array_equal(rs.transpose(x, (5, 1, 0, 4, 2, 3)), x.transpose(5, 1, 0, 4, 2, 3))
    assert tuning.EARLY_TRACES <= len(traces) <= tuning.EARLY_TRACES + 160 // tuning.MOST_MISSES


def outcomes(call):
    """Of a first call and of one on kernels: its bytes, or the type of its error."""
    for engine in "auto", "native":
        try:
            with rs.config(engine=engine), np.errstate(all="raise"):
                yield result_bytes(call())[0].tobytes()
        except (TypeError, ValueError, FloatingPointError) as error:
            yield type(error)


@pytest.mark.parametrize(
    "call",
    [
        lambda: rs.copy(np.full(5000, 1e300), dtype="f4"),
        lambda: rs.copy(np.full(5000, 1e300), dtype="f4", out=np.empty(5000, "f4")),
        lambda: rs.copy(np.full(5000, 255, "u1").view(bool), dtype=ml_dtypes.bfloat16),
        lambda: rs.copy(np.ones(5000, "f4"), scale=1e300),
        lambda: rs.copy(np.ones(5000), scale=np.longdouble(2)),
        lambda: rs.copy(np.ones(5000), offset=1j),
        lambda: rs.copy(np.array(3, "u1"), dtype=">f4", scale=2),
        lambda: rs.concat([np.ones((3000, 2))] * 2, -(2**31)),
        lambda: rs.copy(np.ones(5000), order=["C"]),
    ],
)
def test_a_first_call_ends_as_later_ones_do(one_offs, call):
    first, later = outcomes(call)
    assert first == later


def test_first_results_are_ordinary_tensors(one_offs):
    torch = pytest.importorskip("torch")
    with torch.no_grad():
        repeated = rs.repeat(torch.ones(5000, 2), 2, 1)
    assert repeated.mul_(torch.ones((), requires_grad=True)).requires_grad
    grey = torch.ones(5, 30, 70, 1).permute(0, 3, 1, 2)
    assert rs.roll(grey, (1, 1), (2, 3)).stride() == (2100, 2100, 70, 1)
    assert len(one_offs) == 2
    padded = rs.pad(torch.ones(5000, dtype=torch.bfloat16), 1, constant_values=-np.nan)
    assert padded[0].signbit()
