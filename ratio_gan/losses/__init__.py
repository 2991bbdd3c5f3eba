"""Losses built from a transform ω of the likelihood ratio."""

from ratio_gan import parts
from ratio_gan.errors import InputError
from ratio_gan.losses.base import RatioLoss
from ratio_gan.losses.families import A1, B1, C2, Monotone
from ratio_gan.losses.named import A2, A3, B2, MSE, A1a, A1b, B1a, B1b, CrossEntropy, Exponential, Hinge, Wasserstein
from ratio_gan.losses.recipe import Recipe

__all__ = ["A1", "B1", "NAMED", "RatioLoss", "Recipe", "get"]

PAPER = (A1a, A1b, A2, A3, MSE, B1a, B1b, Exponential, B2, CrossEntropy, C2, Hinge, Wasserstein)  # in its tables
NAMED: dict[str, type[RatioLoss]] = {loss.__name__: loss for loss in (*PAPER, Monotone)}
FAMILIES = (A1, B1, C2, Monotone)
for _kind in (*NAMED.values(), A1, B1, Recipe):
    parts.LOSSES.add(_kind)


def get(identifier: str | RatioLoss) -> RatioLoss:
    """The loss of a name in any letter case, with any parameters, as in "B2" or "A1(0.5, beta=-2)"."""
    if isinstance(identifier, RatioLoss):
        return identifier
    if not isinstance(identifier, str):
        raise InputError(f"A loss is a name or an instance of rg.losses.RatioLoss, not {identifier!r}.")
    return parts.LOSSES.make(identifier)


def choose(name: str, omega: str | None, rho: str | None) -> RatioLoss:
    """The recipe if its formulas are given, and otherwise the named loss."""
    if (omega is None) != (rho is None):
        raise InputError("A recipe needs both --omega and --rho.")
    return get(name) if omega is None or rho is None else Recipe(omega, rho)
