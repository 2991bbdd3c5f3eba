"""How the gap between two scores is measured, so that the noise is about the same for good and for poor ones."""

import math

import numpy as np

_MOST_LOG = 700  # beyond which exp overflows
_MOST_SHARE = 1000  # beyond which a bound says nothing


class Absolute:
    """A table of scores as they are. `tested` holds the values whose means are compared."""

    mean, values = "mean", "the scores"

    def __init__(self, scores: np.ndarray) -> None:
        self.tested = scores

    def score(self, tested: float) -> float:
        """The score for which a tested value stands."""
        return tested

    def gap(self, difference: float) -> float:
        """What a difference between tested values means for the scores."""
        return difference

    def spelt(self, gap: float) -> str:
        return f"{gap:.2f}".replace("-", "−")


class Relative(Absolute):
    """Their logarithms, for scores whose noise grows with their size. KID can be negative, and is then raised first."""

    mean, values = "geometric mean", "logarithms"

    def __init__(self, scores: np.ndarray) -> None:
        self._raised_by = np.finfo(float).tiny - 2 * min(0, scores.min())
        self.tested = np.log(scores + self._raised_by)

    def score(self, tested: float) -> float:
        return math.exp(min(tested, _MOST_LOG)) - self._raised_by

    def gap(self, difference: float) -> float:
        return math.expm1(min(difference, _MOST_LOG))

    def spelt(self, gap: float) -> str:
        return "no limit" if gap > _MOST_SHARE else f"{gap:,.0%}".replace("-", "−")


def form_of(score: str | None) -> type[Absolute]:
    """Detection lies between 0 and 1, and is as noisy near 0 as anywhere."""
    return Absolute if score == "detection" else Relative
