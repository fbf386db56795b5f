from functools import partial

import numpy as np

from tests.jax_integration.attention import PLAIN, RESTRIDE, training_step, weights_and_input
from tests.jax_integration.support import TARGETS, compiled, custom_calls


def train(functions):
    weights, x = weights_and_input(4, 16, 32)
    step, losses = compiled(partial(training_step, functions), weights, x), []
    for _ in range(20):
        loss, weights = step(weights, x)
        losses.append(float(loss))
    return losses, set(custom_calls(step))


def test_an_attention_block_trains_to_the_same_losses(engine):
    (ours, targets), (plain, _) = train(RESTRIDE), train(PLAIN)
    assert targets == TARGETS[engine]
    assert ours[-1] < 0.9 * ours[0]
    np.testing.assert_allclose(ours, plain, rtol=1e-5)
