"""What must hold for any loss that has a ratio."""

import numpy as np
from scipy import optimize

RATIOS = np.geomspace(0.01, 100, 9)


def best_raw(loss, r):
    """The raw output that maximises φ + rψ, found without any knowledge of the link."""
    grid = np.sinh(np.linspace(-4, 5.5, 400))

    def cost(a):
        return -(np.asarray(loss.phi(a)) + r * np.asarray(loss.psi(a)))

    with np.errstate(all="ignore"):
        index = np.nanargmin(cost(grid))
    assert 0 < index < len(grid) - 1, "no interior maximum"
    for _ in range(4):
        grid = np.linspace(grid[index - 1], grid[index + 1], 41)
        index = np.clip(np.argmin(cost(grid)), 1, 39)
    return grid[index]


def raw_at(loss, r):
    """The raw output at which the loss reports the ratio r."""
    return optimize.brentq(lambda a: float(loss.log_ratio(np.array(a))) - np.log(r), -50, 150, xtol=1e-12)


def check_laws(loss):
    loss = loss.in_float64()
    raw = np.array([best_raw(loss, r) for r in RATIOS])
    np.testing.assert_allclose(loss.log_ratio(raw), np.log(RATIOS), atol=1e-3)
    phi, psi = np.asarray(loss.phi(raw)), np.asarray(loss.psi(raw))
    at_one = len(RATIOS) // 2
    excess = phi + RATIOS * (psi - psi[at_one])
    assert (np.diff(excess[: at_one + 1]) < 0).all() and (np.diff(excess[at_one:]) > 0).all()
