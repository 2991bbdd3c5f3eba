"""The paper's recipe: a loss from any increasing ω and positive ρ."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from ratio_gan.backend import Tensor
from ratio_gan.errors import InputError
from ratio_gan.losses.base import RatioLoss, serializable
from ratio_gan.losses.formula import DIGITS, Dual, Formula, Number, mp
from ratio_gan.losses.integral import KNOTS, STEP, Integral

_SATURATED = (30 - DIGITS) * math.log(10)


@serializable
class Recipe(RatioLoss):
    """ψ′(z) = ρ(z) and φ′(z) = −ω⁻¹(z) ρ(z), for formulas such as `omega="sqrt(r)"` and `rho="1/(1+z)"`.

    The raw output is u = log r, so D = ω(eᵘ) needs no inverse. Then dψ/du = ρ(D) dD/du and
    dφ/du = −eᵘ dψ/du. The logarithm of that product is tabulated in high precision. Both functions
    share the table, so its error never moves the optimum. They are 0 at r = 1.
    """

    def __init__(self, omega: str, rho: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.omega, self.rho = omega, rho
        self._d, self._rising, self._falling = _tabulate(omega, rho)

    def _link(self, a: Tensor) -> Tensor:
        return self._d(a)

    def _phi(self, a: Tensor) -> Tensor:
        return -self._falling(a)

    def _psi(self, a: Tensor) -> Tensor:
        return self._rising(a)


class _Point(NamedTuple):
    u: float
    d: Number
    log_slope: float  # of D, against u
    log_rho: float


@functools.lru_cache(maxsize=16)
def _tabulate(omega_text: str, rho_text: str) -> tuple[Integral, Integral, Integral]:
    """D, ψ and −φ as functions of u."""
    omega, rho = Formula(omega_text, "r"), Formula(rho_text, "z")
    if centre := omega(Dual(mp.one)):
        _positive(rho, centre.value, 1)
    above = list(_walk(omega, rho, KNOTS[KNOTS > 0]))
    points = [*list(_walk(omega, rho, KNOTS[KNOTS < 0][::-1]))[::-1], *above]
    for before, after in itertools.pairwise(points):
        if after.d <= before.d:
            raise InputError(
                f"ω = {omega.text} must be strictly increasing, but it drops near r = {math.exp(after.u):.3g}."
            )
    u, d, log_slope, log_rho = np.array(points, float).T
    _search_dips(omega, rho, u, log_slope + log_rho)
    return Integral(u, log_slope, d), Integral(u, log_slope + log_rho), Integral(u, log_slope + log_rho + u)


def _walk(omega: Formula, rho: Formula, knots: np.ndarray) -> Iterator[_Point]:
    """The points from r = 1 outwards, until ω is level to even this precision, or past any float."""
    for u in knots:
        yield (point := _point(omega, rho, u))
        if point.log_slope < _SATURATED + _log(abs(point.d)) or abs(point.log_slope) > 700:
            return


def _point(omega: Formula, rho: Formula, u: float) -> _Point:
    r = mp.exp(u)
    d = omega(Dual(r, r))
    if d is None:
        raise InputError(f"ω = {omega.text} has no finite real value at r = {float(r):.3g}.")
    if d.slope <= 0:
        slope = float(d.slope / r)
        raise InputError(
            f"ω = {omega.text} must be strictly increasing, but its slope at r = {float(r):.3g} is {slope:.3g}."
        )
    return _Point(u, d.value, _log(d.slope), _log(_positive(rho, d.value, r)))


def _positive(rho: Formula, z: Number, r: Number, floor: Number = 0) -> Number:
    found = rho(Dual(z))
    if found is None or found.value <= floor:
        value = "has no finite real value" if found is None else f"is {min(float(found.value), 0):.3g}"
        raise InputError(f"ρ = {rho.text} must be positive, but {value} at z = {float(z):.3g} (r = {float(r):.3g}).")
    return found.value


def _search_dips(omega: Formula, rho: Formula, knots: np.ndarray, heights: np.ndarray) -> None:
    """Looks between the knots wherever dψ/du has a sharp minimum, which may hide a zero."""

    def height(offset: float, u: float) -> float:
        point = _point(omega, rho, u + offset)
        return point.log_slope + point.log_rho

    before, here, after = heights[:-2], heights[1:-1], heights[2:]
    for u in knots[1:-1][(here <= np.minimum(before, after)) & (np.maximum(before, after) - here > 0.1)]:
        lowest = u + optimize.minimize_scalar(height, bounds=(-STEP, STEP), args=(u,), options={"xatol": 1e-12}).x
        rim = mp.exp(_point(omega, rho, u + STEP).log_rho)
        _positive(rho, _point(omega, rho, lowest).d, math.exp(lowest), floor=1e-6 * rim)


def _log(x: Number) -> float:
    with mp.workdps(20):
        return float(mp.log(x))
