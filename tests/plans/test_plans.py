import pickle

import numpy as np
import pytest

import restride as rs
from restride.moves.fold import NeedsTemporaryError, fold
from restride.moves.moves import OPERAND, Loop, Strided
from restride.plans.fill import Fill
from restride.plans.joins import Concat, Stack, sample_positions, string_cost
from restride.plans.operands import Group
from restride.plans.relayouts import Relayout, pack_plan
from restride.plans.splits import SplitBy
from restride.plans.steps import Step
from restride.plans.transposes import Transpose
from restride.portable.steps import Namespace
from tests.memory import numbered
from tests.processes import run_python

F4, F8 = np.dtype("f4"), np.dtype("f8")


def moves_of(plan):
    return fold(plan, *(tuple(map(Strided.dense, side)) for side in (plan.inputs, plan.outputs)))


def relayout_plan(shape, target):
    source = rs.parse_shape(shape)
    buffer = pack_plan(Group(source.dims, F4), source.layout).outputs
    return Relayout(source, rs.parse_layout(target)).plan(buffer)


def test_unit_axes_are_dropped_and_neighbours_merged():
    (move,) = moves_of(Transpose((3, 4, 2, 0, 1)).plan((Group((2, 3, 1, 5, 7), F4),)))
    assert move.loops == (Loop(35, 4, 24), Loop(6, 140, 4))
    assert move.simplified() == move


def test_a_million_like_operands_are_one_move():
    (move,) = moves_of(Stack(1).plan((Group((8,), F4, 10**6),)))
    assert move.loops == (Loop(8, 4, 4 * 10**6), Loop(10**6, OPERAND, 4))


def test_tiles_that_nest_need_no_temporary_and_others_say_so():
    moves = moves_of(relayout_plan("f32[100,300]{1,0:T(8,128)}", "{0,1:T(16,16)}"))
    assert sum(move.nbytes for move in moves) == 112 * 304 * 4
    with pytest.raises(NeedsTemporaryError):
        moves_of(relayout_plan("f32[30,30]{1,0:T(3,5)}", "{1,0:T(2,2)}"))
    plan = rs.plan_relayout("f32[30,30]{1,0:T(3,5)}", "{1,0:T(2,2)}")
    assert "a temporary of 3,600 bytes" in plan.explain(np.zeros(900, F4))


@pytest.mark.parametrize(
    "plan",
    [
        Transpose((1, 2, 0)).plan((Group((2, 3, 4), F4),), F8),
        Concat(None).plan((Group((2, 3), F4, 2), Group((4,), F8)), F8),
        Stack(1, Fill(5)).plan((Group((2, 3), F8), Group((4, 1), F8))),
        SplitBy(0, sizes=(1, 1, 3)).plan((Group((5, 2), F8),)),
        relayout_plan("f32[3,5]{0,1:pad(4,7)fill(one)}", "{1,0:pad(5,5)fill(lowest)T(2,2)}"),
    ],
)
def test_the_adjoint_is_the_transpose_of_the_tangent(plan):
    rng = np.random.default_rng(0)
    x, y = (
        [rng.integers(-9, 9, g.dims).astype(g.dtype) for g in side for _ in range(g.repeat)]
        for side in (plan.inputs, plan.outputs)
    )
    back = Namespace().run(plan.adjoint, y)
    assert [part.dtype for part in back] == [part.dtype for part in x]
    assert sum(map(np.vdot, Namespace().run(plan.tangent, x), y)) == sum(map(np.vdot, x, back))


def test_bytes_refuse_to_be_differentiated():
    plan = pack_plan(Group((4,), F4), rs.SparseLayout(2))
    for derivative in "tangent", "adjoint":
        with pytest.raises(TypeError, match="cannot differentiate"):
            getattr(plan, derivative)


def test_string_costs(xla_vectors):
    for case in xla_vectors["concat_string_cost"]:
        matrices = [np.array(lengths, int) for lengths in case["byte_lengths"]]
        samples = [n for m in matrices for n in m.flat[sample_positions(*m.shape)]]
        assert string_cost(samples) == case["cost"]


@pytest.mark.parametrize("dtype", [np.dtypes.StringDType(), object])
def test_a_plan_shows_the_cost_of_its_strings(dtype):
    arrays = [np.array(["éé"] * 5, dtype), np.array(["x" * 10], dtype)]
    assert "cost: 23 for each element" in rs.plan_concat(arrays).explain(arrays)


def test_a_plan_samples_long_strings():
    arrays = [np.array(["x" * 300] * 5, np.dtypes.StringDType())] * 2
    assert "cost: 316 for each element" in rs.plan_concat(arrays).explain(arrays)


def test_a_plan_is_a_value():
    plan = rs.plan_transpose("u8[4,3,5]", (0, 2, 1), dtype="f4")
    assert {plan, pickle.loads(pickle.dumps(plan))} == {plan}
    assert plan != rs.plan_transpose("u8[4,3,5]", (1, 2, 0), dtype="f4")
    assert str(plan).splitlines() == [
        "u8[4,3,5]",
        "  cast to f32        -> f32[4,3,5]",
        "  permute (0, 2, 1)  -> f32[4,5,3]",
    ]
    with pytest.raises(AttributeError):
        plan._order = "F"


def test_plans_run_and_invert(engine):
    x = numbered((4, 3, 5), "u1")[::-1]
    plan = rs.plan_transpose("u8[4,3,5]", (1, 2, 0), dtype="f4")
    out = np.empty((3, 5, 4), "f4")
    assert plan(x, out=out) is out
    assert np.array_equal(out, x.transpose(1, 2, 0))
    assert plan.inverse(out).tobytes() == x.tobytes()

    parts = [numbered((2, 3)), numbered((2, 3), "i2"), numbered((2, 1))]
    plan = rs.plan_concat(["f32[2,3]", "s16[2,3]", parts[2]], axis=1)
    pieces = plan.inverse(plan(parts))
    assert [(p.dtype, p.tolist()) for p in pieces] == [(p.dtype, p.tolist()) for p in parts]


@pytest.mark.parametrize(("shape", "dtype"), [("f64[2,2]", "f4"), ("s64[2,2]", "f8")])
def test_a_plan_that_loses_data_has_no_inverse(shape, dtype):
    with pytest.raises(ValueError, match="loses data"):
        _ = rs.plan_transpose(shape, dtype=dtype).inverse


def test_a_plan_refuses_other_arrays():
    plan = rs.plan_transpose("f32[2,3]")
    for x in numbered((3, 2)), numbered((2, 3), "i4"):
        with pytest.raises(ValueError, match=r"plan is for f32\[2,3\], got .*build a new plan"):
            plan(x)


def test_explain_names_loops_kernel_partitions_and_bytes():
    text = rs.plan_transpose("f32[1024,512]").explain(np.empty((1024, 512), "f4"))
    for part in "(512, 4, 4096)", "kernel: tile(item=4", "partitions", "2,097,152 bytes":
        assert part in text


def test_planning_needs_no_llvm():
    code = (
        "import restride as rs, sys; print(rs.plan_concat(['f32[2]'] * 99).inverse, *sys.modules)"
    )
    text = run_python(code).stdout
    assert "99 x f32[2]" in text
    assert "llvmlite" not in text


def test_a_plan_checks_its_order_at_once():
    with pytest.raises(ValueError, match="order must be"):
        rs.plan_transpose("f32[2,3]", order="Z")


def test_a_step_that_does_not_say_how_it_runs_is_a_plain_error():
    class Mystery(Step):
        def results(self, inputs):
            return inputs

    with pytest.raises(TypeError, match=r"Mystery .*apply"):
        Mystery()
