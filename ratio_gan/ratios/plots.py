"""The picture that goes with a ratio's report."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from matplotlib.figure import Figure
from scipy import special

from ratio_gan.ratios.pool import Pool

_GROUPS, _BINS, _TAIL, _PANELS_ACROSS, _MAX_PANELS = 12, 30, 0.005, 4, 99
_CURVES: dict[str, dict[str, Any]] = {
    "numerator": {"fill": True, "color": "0.8"},
    "denominator": {"color": "C1", "linestyle": "--"},
    "denominator, weighted by r": {"color": "C0"},
}


@dataclasses.dataclass(frozen=True)
class Plots:
    """What the picture shows, small enough to be saved with an estimator.

    Attributes:
        calibration: For groups of rows, the predicted and the observed share of the numerator.
        histograms: For each column, the edges of its bins and the shares of each of the three curves.
    """

    calibration: list[list[float]]
    histograms: list[list[list[float]]]

    @classmethod
    def of(cls, pool: Pool, log_ratio: np.ndarray) -> Self:
        posterior, shares, top = special.expit(log_ratio), pool.shares, pool.on_top
        edges = np.quantile(posterior, np.linspace(0, 1, _GROUPS + 1)[1:-1], weights=shares, method="inverted_cdf")
        group = np.searchsorted(edges, posterior)
        mass, *sums = (np.bincount(group, shares * values) for values in (1, posterior, top))
        weighted = special.softmax(np.where(top | (shares == 0), -np.inf, log_ratio)) * shares
        curves = shares * top, shares * ~top, weighted / weighted.sum()
        return cls(
            [(total[mass > 0] / mass[mass > 0]).tolist() for total in sums],
            [_histograms(np.ascontiguousarray(column), shares, curves) for column in pool.rows.T],
        )

    def figure(self, names: Sequence[str]) -> Figure:
        """Calibration, then the columns. Of a very wide table, those that differ most before weighting."""
        difference = [np.abs(np.subtract(top, bottom)).sum() for _, top, bottom, _ in self.histograms]
        shown = sorted(np.argsort(difference)[-_MAX_PANELS:])
        across = min(_PANELS_ACROSS, len(shown) + 1)
        down = math.ceil((len(shown) + 1) / across)
        figure = Figure(figsize=(3.3 * across, 2.7 * down + 0.5), layout="constrained")
        axes = figure.add_subplot(down, across, 1)
        axes.plot([0, 1], [0, 1], color="0.6", linewidth=1)
        axes.plot(*self.calibration, "o", color="k", markersize=4)
        axes.set(title="Calibration, held out", xlabel="predicted r / (1 + r)", ylabel="observed share")
        for place, index in enumerate(shown, 2):
            axes, (edges, *curves) = figure.add_subplot(down, across, place), self.histograms[index]
            for shares, (label, style) in zip(curves, _CURVES.items(), strict=True):
                axes.stairs(shares, edges, label=label, **style)
            axes.locator_params(nbins=4)
            axes.set_title(names[index][:32], parse_math=False)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
        return figure


def _histograms(values: np.ndarray, shares: np.ndarray, curves: Sequence[np.ndarray]) -> list[list[float]]:
    """The outer bins also hold the far tails."""
    low, high = np.quantile(values, [_TAIL, 1 - _TAIL], weights=shares, method="inverted_cdf")
    values = values.clip(low, high)
    if low == high or (high - low <= 2 * _BINS and (values == values.round()).all()):
        edges = low - 0.5 + np.arange(high - low + 2)
    else:
        edges = np.linspace(low, high, _BINS + 1)
    return [edges.tolist(), *(np.histogram(values, edges, weights=weights)[0].tolist() for weights in curves)]
