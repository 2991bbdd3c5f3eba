import numpy as np
import pytest

from experiments import known_answers, moving_apart, stacked_mnist
from tests.losses.table import WITH_RATIO


@pytest.mark.parametrize("name", WITH_RATIO)
def test_a_discriminator_alone_finds_the_divergence(name):
    assert known_answers.estimated_divergence(name) == pytest.approx(known_answers.EXACT[name], rel=0.1)


def test_a_wasserstein_critic_finds_the_exact_distance():
    estimated, exact = known_answers.estimated_and_exact_w1()
    assert estimated == pytest.approx(exact, rel=0.15)


def test_far_apart_only_the_minimax_gradient_vanishes():
    found = moving_apart.measure(10)
    assert found["JS"] == pytest.approx(np.log(2), abs=1e-3) and found["W₁"] == pytest.approx(10, rel=0.15)
    assert found["JS, minimax"] < 1e-2 and min(found["JS, log D trick"], found["Wasserstein"]) > 0.5


def test_stacked_modes_are_counted_against_the_uniform_law():
    every = np.indices((10, 10, 10)).reshape(3, -1).T
    assert stacked_mnist.coverage(every) == pytest.approx((1000, 0))
    assert stacked_mnist.coverage(every[:500]) == pytest.approx((500, np.log(2)))
