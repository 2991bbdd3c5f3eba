"""From a table's columns, whatever their units and shapes, to inputs that a network can learn from."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import special

_SCORES = np.linspace(-3, 3, 25)
_LINEAR_RANGE, _LIMIT = 5.0, 30.0
_MAX_LEVELS = 16
_FAR_FROM_NORMAL = 0.4


@dataclasses.dataclass(frozen=True)
class Column:
    """How one column is presented.

    Attributes:
        center, scale: The median and a robust standard deviation, which is 0 for a constant.
        levels: The values of a column that has only a few. Each gets an indicator.
        knots, scores: Quantiles and their normal scores, for a column that is far from normal.
        span: The least and the greatest value.
    """

    center: float
    scale: float
    span: Sequence[float]
    levels: Sequence[float] = ()
    knots: Sequence[float] = ()
    scores: Sequence[float] = ()

    @classmethod
    def fit(cls, values: np.ndarray, weights: np.ndarray, expand: bool = True) -> Self:
        """With `expand=False`, the column gives its scaled value alone."""
        quantiles = np.quantile(values, special.ndtr(_SCORES), weights=weights, method="inverted_cdf")
        low, center, high = np.interp([-1, 0, 1], _SCORES, quantiles)
        scale = (high - low) / 2 or np.average(np.abs(values - center), weights=weights)
        levels = np.unique(values[weights > 0])
        plain = cls(float(center), float(scale), span=levels[[0, -1]].tolist())
        if not expand or len(levels) <= 2:
            return plain
        if len(levels) <= _MAX_LEVELS:
            return dataclasses.replace(plain, levels=levels.tolist())
        if np.abs(plain.scaled(quantiles) - _SCORES)[np.abs(_SCORES) <= 2].max() < _FAR_FROM_NORMAL:
            return plain
        knots, tied = np.unique(quantiles, return_inverse=True)
        scores = np.bincount(tied, _SCORES) / np.bincount(tied)
        return dataclasses.replace(plain, knots=knots.tolist(), scores=scores.tolist())

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """In standard units, with the far tails on a logarithmic scale."""
        z = (values - self.center) / (self.scale or np.inf)
        inner = z.clip(-_LINEAR_RANGE, _LINEAR_RANGE)
        return (inner + np.sign(z) * np.log1p(np.abs(z - inner))).clip(-_LIMIT, _LIMIT)

    def outside(self, values: np.ndarray) -> np.ndarray:
        """Beyond the span by more than a deviation. Fresh samples often pass it by a little."""
        return (values < self.span[0] - self.scale) | (values > self.span[1] + self.scale)

    def features(self, values: np.ndarray) -> list[np.ndarray]:
        normal_score = [np.interp(values, self.knots, self.scores)] if self.knots else []
        return [self.scaled(values), *normal_score, *(values == level for level in self.levels)]


def encode(columns: Sequence[Column], rows: np.ndarray) -> np.ndarray:
    """float32 features of float64 rows. Centring comes first, so a large offset costs no precision."""
    features = (feature for column, values in zip(columns, rows.T, strict=True) for feature in column.features(values))
    return np.stack([feature.astype(np.float32) for feature in features], axis=1)
