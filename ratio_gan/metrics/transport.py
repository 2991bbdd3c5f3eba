"""Optimal transport between two weighted samples, on POT."""

import dataclasses
import math
import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from ratio_gan import limits
from ratio_gan.errors import InputError
from ratio_gan.samples import as_rows, as_shares

MAX_PAIRS = 25_000_000
_OPTIMAL = 1  # POT's result code
_GAP = 1e-7  # between the plan's distance and the dual's, relative
_TRIES, _HEADROOM = 40, 10
_DUST = 1e-11  # the share of a row's mass that is only rounding


@dataclasses.dataclass(frozen=True)
class Transport:
    """The cheapest way to move x onto y, when moving a unit of mass costs ‖xᵢ − yⱼ‖ᵖ.

    Attributes:
        distance: W_p, the p-th root of the least total cost.
        plan: Kantorovich's: the mass that goes from each xᵢ to each yⱼ.
        potentials: The dual solution (u, v). uᵢ + vⱼ is at most the cost, and the two weighted means add up to W_pᵖ.
    """

    distance: float
    plan: np.ndarray
    potentials: tuple[np.ndarray, np.ndarray]

    @property
    def monge_map(self) -> np.ndarray | None:
        """The row of y that each row of x goes to (−1 if it has no weight), or None if the plan splits a row."""
        mass = self.plan.sum(axis=1)
        if (self.plan.max(axis=1) < mass * (1 - 1e-9)).any():
            return None
        return np.where(mass > 0, self.plan.argmax(axis=1), -1)


def wasserstein(
    x: ArrayLike,
    y: ArrayLike,
    p: float = 1,
    *,
    x_weights: ArrayLike | None = None,
    y_weights: ArrayLike | None = None,
    max_iterations: int = 10**8,
) -> Transport:
    """The exact W_p between the rows of x and of y, for up to 25 million pairs of rows. Its dual confirms it."""
    x, y, a, b = _measures(x, y, p, x_weights, y_weights)
    check_size(len(x), len(y))
    distances = cdist(x, y)
    unit = distances.max() or 1.0
    for _ in range(_TRIES):
        plan, u, v = _solve(np.minimum(distances / unit, 1) ** p, a, b, max_iterations)
        moved = distances[plan > 0]
        longest = moved.max() or 1.0
        upper = longest * (plan[plan > 0] @ (moved / longest) ** p) ** (1 / p)
        rounding = 1e-14 * (np.abs(u) @ a + np.abs(v) @ b)
        lower = unit * max(0, u @ a + v @ b - rounding) ** (1 / p)
        if upper - lower <= _GAP * upper:
            return Transport(float(upper), plan, (unit**p * u, unit**p * v))
        # The solver's tolerance is a share of the largest cost, so one far row can drown all the others.
        # Costs that no plan as cheap as this one could afford are cut off, and the dual stays valid.
        unit = upper * (_HEADROOM * max(plan.shape)) ** (1 / p)
    raise InputError(
        f"W_{p:g} lies between {lower:.6g} and {upper:.6g}, but the distances or weights span too many orders of "
        "magnitude to find it. Look for a code such as 9999999 among the values."
    )


def _solve(cost: np.ndarray, a: np.ndarray, b: np.ndarray, max_iterations: int) -> tuple[np.ndarray, ...]:
    """A plan, and potentials that are certain to be feasible."""
    import ot  # it imports every framework that it finds, which is slow

    with warnings.catch_warnings(action="ignore"):
        plan, log = ot.emd(a, b, cost, max_iterations, log=True)
    if log["result_code"] != _OPTIMAL:
        raise RuntimeError(f"The solver stopped before the optimum, within {max_iterations=:,}: {log['warning']}")
    plan[plan < _DUST * np.minimum.outer(a, b)] = 0
    cost -= log["u"][:, None]
    return plan, log["u"], cost.min(axis=0)


def sliced_wasserstein(
    x: ArrayLike,
    y: ArrayLike,
    p: float = 1,
    *,
    x_weights: ArrayLike | None = None,
    y_weights: ArrayLike | None = None,
    projections: int = 256,
    seed: int = 0,
) -> float:
    """The p-th root of the mean W_pᵖ along random directions. It suits any size, and is at most W_p."""
    import ot

    x, y, a, b = _measures(x, y, p, x_weights, y_weights)
    limits.check_count(projections, "projections", most=1_000_000)
    directions = np.random.RandomState(seed).standard_normal((projections, x.shape[1]))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return float(np.mean([ot.wasserstein_1d(x @ way, y @ way, a, b, p) for way in directions]) ** (1 / p))


def check_size(rows: int, other_rows: int) -> None:
    if rows * other_rows > MAX_PAIRS:
        raise InputError(
            f"The exact distance takes up to {MAX_PAIRS:,} pairs, not {rows:,} × {other_rows:,}. "
            "Use fewer samples, or the estimate rg.metrics.sliced_wasserstein."
        )


def _measures(
    x: ArrayLike, y: ArrayLike, p: float, x_weights: ArrayLike | None, y_weights: ArrayLike | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    x, y = as_rows(x), as_rows(y)
    if x.shape[1] != y.shape[1]:
        raise InputError(f"The samples have {x.shape[1]} and {y.shape[1]} columns. They must have as many.")
    if not 1 <= p < math.inf:
        raise InputError(f"p must be a number of at least 1, not {p}.")
    return x, y, as_shares(x_weights, len(x), "x"), as_shares(y_weights, len(y), "y")
