import numpy as np
import pytest
from scipy import optimize, stats
from scipy.spatial.distance import cdist

import ratio_gan as rg
from ratio_gan.metrics import mode_coverage, sliced_wasserstein, transport, wasserstein

X, Y = np.random.RandomState(0).randn(2, 60, 3)


@pytest.mark.parametrize("p", [1, 1.5, 2, 3])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_primal_equals_dual(p, scale):
    a, b = np.random.RandomState(1).rand(60), np.random.RandomState(2).rand(45)
    a[3] = 0
    found, cost = (
        wasserstein(scale * X, scale * Y[:45], p, x_weights=a, y_weights=b),
        cdist(scale * X, scale * Y[:45]) ** p,
    )
    (u, v), a, b = found.potentials, a / a.sum(), b / b.sum()
    np.testing.assert_allclose([(found.plan * cost).sum(), u @ a + v @ b], found.distance**p, rtol=1e-8)
    np.testing.assert_allclose(np.r_[found.plan.sum(1), found.plan.sum(0)], np.r_[a, b], atol=1e-12)
    assert (u[:, None] + v - cost).max() < 1e-10 * cost.max() and found.monge_map is None


@pytest.mark.parametrize("p", [1, 2, 3])
def test_closed_forms(p):
    assert wasserstein(X, X + np.array([3, 0, 4]), p).distance == pytest.approx(5, rel=1e-12)
    by_sorting = np.mean(abs(np.sort(X[:, 0]) - np.sort(Y[:, 0])) ** p) ** (1 / p)
    assert wasserstein(X[:, 0], Y[:, 0], p).distance == pytest.approx(by_sorting, rel=1e-12)
    assert sliced_wasserstein(X[:, 0], Y[:, 0], p) == pytest.approx(by_sorting, rel=1e-12)
    assert wasserstein(X[:1], X[:1], p).distance == 0


def test_against_scipy():
    weights = np.arange(60.0)
    expected = stats.wasserstein_distance_nd(X, Y, weights)
    assert wasserstein(X, Y, x_weights=weights).distance == pytest.approx(expected, rel=1e-7)
    np.testing.assert_array_equal(wasserstein(X, Y, 2).monge_map, optimize.linear_sum_assignment(cdist(X, Y) ** 2)[1])


@pytest.mark.parametrize("p", [1, 2, 8])
@pytest.mark.parametrize("code", [9999999, 1e15])
def test_a_far_row_that_both_share_costs_nothing(code, p):
    x, y = np.random.RandomState(0).randn(2, 200, 2)
    cost = cdist(x[1:], y[1:]) ** p
    expected = (cost[optimize.linear_sum_assignment(cost)].sum() / 200) ** (1 / p)
    x[0] = y[0] = code
    assert wasserstein(x, y, p).distance == pytest.approx(expected, rel=1e-6)
    assert wasserstein(x, np.repeat(y, 3, axis=0), p).distance == pytest.approx(expected, rel=1e-6)


def test_an_answer_that_the_dual_does_not_confirm_is_an_error(monkeypatch):
    solve = transport._solve
    monkeypatch.setattr(transport, "_solve", lambda *given: (np.eye(60) / 60, *solve(*given)[1:]))
    with pytest.raises(rg.errors.InputError, match="lies between"):
        wasserstein(X, Y)


def test_a_sliced_shift_is_its_length_over_the_root_of_the_dimension():
    assert sliced_wasserstein(X, X + np.array([3, 0, 4]), 2, projections=2000) == pytest.approx(5 / 3**0.5, rel=0.03)


def test_refusals():
    with pytest.raises(RuntimeError, match="stopped before the optimum"):
        wasserstein(X, Y, max_iterations=5)
    for arguments, options, message in [
        ((np.zeros(6000), np.zeros(6000)), {}, "sliced_wasserstein"),
        ((X, Y[:, :2]), {}, "3 and 2 columns"),
        ((X, Y, 0.5), {}, "at least 1"),
        ((X, Y * np.nan), {}, "NaN"),
        ((X[:3], Y), {"x_weights": [1, -1, 1]}, "counting from 1: 2"),
    ]:
        with pytest.raises(rg.errors.InputError, match=message):
            wasserstein(*arguments, **options)


def test_mode_coverage():
    grid = rg.data.read("grid")
    assert mode_coverage(grid.samples, grid.modes) == (25, pytest.approx(1 - np.exp(-4.5), abs=0.002))
    samples = np.repeat([[0, 0.149], [2, 2], [4, 4], [-2, 0.151]], [20, 19, 4961, 5000], axis=0)
    assert mode_coverage(samples, grid.modes) == (2, 0.5)
