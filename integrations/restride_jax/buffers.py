"""How XLA's buffers lie in memory."""

from restride.engines.moves import Memory, Strided
from restride.plans.plan import Plan


def buffers_of(plan: Plan) -> tuple[Memory, Memory]:
    """The operands and the results of a custom call, which XLA makes dense and row-major."""
    return tuple(map(Strided.dense, plan.inputs)), tuple(map(Strided.dense, plan.outputs))
