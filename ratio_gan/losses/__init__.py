"""Losses built from a transform ω of the likelihood ratio."""

from ratio_gan.errors import unknown
from ratio_gan.losses.base import RatioLoss
from ratio_gan.losses.named import (
    A2,
    A3,
    B2,
    C2,
    MSE,
    A1a,
    A1b,
    B1a,
    B1b,
    CrossEntropy,
    Exponential,
    Hinge,
    Monotone,
    Wasserstein,
)

__all__ = [
    "A2",
    "A3",
    "B2",
    "C2",
    "MSE",
    "NAMED",
    "A1a",
    "A1b",
    "B1a",
    "B1b",
    "CrossEntropy",
    "Exponential",
    "Hinge",
    "Monotone",
    "RatioLoss",
    "Wasserstein",
    "get",
]

_ROWS = (A1a, A1b, A2, A3, MSE, B1a, B1b, Exponential, B2, CrossEntropy, C2, Hinge, Wasserstein, Monotone)
NAMED: dict[str, type[RatioLoss]] = {loss.__name__: loss for loss in _ROWS}


def get(identifier: str | RatioLoss) -> RatioLoss:
    """The loss of that name, in any letter case. A loss is returned as it is."""
    if isinstance(identifier, RatioLoss):
        return identifier
    for name, loss in NAMED.items():
        if name.lower() == str(identifier).lower().replace("_", ""):
            return loss()
    raise unknown("loss", identifier, NAMED)
