"""Optimal transport between two weighted samples, on POT."""

import dataclasses
import math
import warnings

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from ratio_gan.data.samples import as_rows, as_shares
from ratio_gan.errors import InputError

MAX_PAIRS = 25_000_000
_OPTIMAL = 1  # POT's result code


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
    """The exact W_p between the rows of x and of y, for up to 25 million pairs of rows."""
    import ot  # it imports every framework that it finds, which is slow

    x, y, a, b = _measures(x, y, p, x_weights, y_weights)
    check_size(len(x), len(y))
    cost = cdist(x, y)
    unit = cost.max() or 1.0  # the solver's tolerances are absolute
    cost /= unit
    cost **= p
    with warnings.catch_warnings(action="ignore"):
        plan, log = ot.emd(a, b, cost, max_iterations, log=True)
    if log["result_code"] != _OPTIMAL:
        raise RuntimeError(f"The solver stopped before the optimum, within {max_iterations=:,}: {log['warning']}")
    return Transport(float(unit * log["cost"] ** (1 / p)), plan, (unit**p * log["u"], unit**p * log["v"]))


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
    if projections < 1:
        raise InputError(f"projections must be at least 1, not {projections}.")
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
