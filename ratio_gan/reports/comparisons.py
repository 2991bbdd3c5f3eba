"""Which differences exceed the noise between training seeds."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ratio_gan.reports import gaps, studentized
from ratio_gan.reports.study import Cell, Study, on_each_scale

LEVEL = 0.05
_ERRATIC = 0.01  # about the chance that a row as steady as the others is taken for an erratic one


class Pair(NamedTuple):
    """Two of a table's `rows`, and the mean of the second less the first, with its error and degrees of freedom."""

    first: int
    second: int
    mean: float
    error: float
    freedom: int
    rows: int

    @property
    def p(self) -> float:
        size = math.sqrt(2) * abs(self.mean) / self.error if self.error else math.inf if self.mean else 0
        return studentized.tail(size, self.rows, self.freedom)

    def least_mean(self, level: float) -> float:
        return studentized.critical(level, self.rows, self.freedom) * self.error / math.sqrt(2)


class Comparison(NamedTuple):
    """`worse` scores `difference` above `better` over so many `seeds`. It takes about `needed` for `p` to pass."""

    better: Cell
    worse: Cell
    difference: float
    needed: float
    seeds: int
    p: float


def paired(scores: np.ndarray) -> Iterator[Pair]:
    """Tukey's test with seeds as blocks, for a table of settings × seeds."""
    means, (errors, freedoms) = scores.mean(axis=1), _errors(scores)
    for first, second in itertools.combinations(range(len(scores)), 2):
        mean, error = float(means[second] - means[first]), float(errors[first, second])
        yield Pair(first, second, mean, error, int(freedoms[first, second]), len(scores))


def margins(scores: np.ndarray, level: float) -> np.ndarray:
    """For each two rows, how far from the truth their mean difference may be. All hold at once, but for `level`."""
    errors, freedoms = _errors(scores)
    kinds, places = np.unique(freedoms, return_inverse=True)
    critical = np.array([studentized.critical(level, len(scores), int(freedom)) for freedom in kinds])
    return critical[places] * errors / math.sqrt(2)


def _errors(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each two rows, the standard error of their mean difference, and its degrees of freedom.

    A few seeds say little about one pair's noise, so that of the steady rows is pooled. An erratic row would hide the
    others' differences, so its pairs stand alone. No pair's error is less than its own.
    """
    rows, seeds = scores.shape
    variances = (scores[None] - scores[:, None]).var(axis=2, ddof=1)
    typical = np.median(variances[~np.eye(rows, dtype=bool)].reshape(rows, -1), axis=1)
    steady = typical <= np.median(typical) * special.chdtri(seeds - 1, _ERRATIC) / special.chdtri(seeds - 1, 0.5)
    noise = (scores[steady] - scores[steady].mean(axis=0)).var(axis=1, ddof=1)
    pooled = 2 * noise.sum() / (len(noise) - 1)
    # Satterthwaite's rule: the less equal the noises, the fewer of them count.
    counted = min(len(noise) - 1, noise.sum() ** 2 / (noise @ noise) if noise.any() else 1)
    freedoms = np.where(np.outer(steady, steady), round((seeds - 1) * counted), seeds - 1)
    return np.sqrt(np.maximum(pooled, variances) / seeds), freedoms


def rivals(study: Study) -> list[list[Cell]]:
    """Each group of several cells that differ on one axis, and were scored alike."""
    groups = (cells for axis in study.axes for along in study.along(axis) for cells in on_each_scale(along))
    return [cells for cells in groups if len(cells) > 1]


def compare(study: Study) -> list[Comparison]:
    """Final scores, within each group of rivals."""
    families = [family for cells in rivals(study) if (family := complete(study, cells))]
    found = []
    for cells, scores in families:
        form = gaps.form_of(study.score)(scores)
        for pair in paired(form.tested):
            better, worse = (pair.first, pair.second)[:: 1 if pair.mean >= 0 else -1]
            start = form.tested[better].mean()
            needed = form.score(start + pair.least_mean(LEVEL / len(families))) - form.score(start)
            difference, p = float(np.mean(scores[worse] - scores[better])), min(1.0, pair.p * len(families))
            found.append(Comparison(cells[better], cells[worse], difference, needed, scores.shape[1], p))
    return found


def rank_correlation(*sides: np.ndarray) -> float:
    """Spearman's, in which equal values share their mean rank. scipy.stats takes longer to import than a report."""
    ranks = [np.searchsorted(np.sort(side), side) + np.searchsorted(np.sort(side), side, "right") for side in sides]
    return float(np.corrcoef(ranks)[0, 1])


def complete(study: Study, cells: Sequence[Cell]) -> tuple[list[Cell], np.ndarray] | None:
    """The largest full table of cells × seeds. Where a seed has failed, the others would flatter their cell."""
    finals = {
        cell: {run.seed: score for run in study.cells[cell] if (score := run.final(study.score or "")) is not None}
        for cell in cells
        if not study.has_failed(cell)
    }
    kinds = {frozenset(scores) for scores in finals.values()}
    choices = {tuple(sorted(one & other)) for one, other in itertools.combinations_with_replacement(kinds, 2)}
    holders = {seeds: [cell for cell in finals if finals[cell].keys() >= set(seeds)] for seeds in sorted(choices)}
    seeds = max(holders, key=lambda seeds: (len(seeds) - 1) * (len(holders[seeds]) - 1), default=())
    if len(seeds) < 2 or len(holders[seeds]) < 2:
        return None
    return holders[seeds], np.array([[finals[cell][seed] for seed in seeds] for cell in holders[seeds]])
