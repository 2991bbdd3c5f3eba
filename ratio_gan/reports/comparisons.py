"""Which differences exceed the noise between training seeds."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from ratio_gan.reports.results import Cell, Study

LEVEL = 0.05


class Comparison(NamedTuple):
    """`worse` scores `difference` above `better`, on average over so many `seeds`. `p` is corrected."""

    better: Cell
    worse: Cell
    difference: float
    error: float
    seeds: int
    p: float


def paired(scores: np.ndarray) -> Iterator[tuple[int, int, float, float, float]]:
    """For each pair of rows in a table of settings × seeds: their indices, the mean difference, its error and p.

    This is Tukey's test with seeds as blocks. It pools the noise of all rows, since a few seeds say little about one
    pair's. So that an erratic loss does not seem to differ, a pair that is noisier than the pool keeps its own error,
    and the degrees of freedom fall as the rows' noises grow unequal (Satterthwaite's rule).
    """
    rows, seeds = scores.shape
    residuals = scores - scores.mean(axis=0) - scores.mean(axis=1, keepdims=True) + scores.mean()
    noise = np.square(residuals).sum(axis=1) / (seeds - 1)
    pooled = 2 * noise.sum() / (rows - 1)
    freedom = (seeds - 1) * min(rows - 1, noise.sum() ** 2 / (noise @ noise) if noise.any() else 1)
    for first, second in itertools.combinations(range(rows), 2):
        differences = scores[second] - scores[first]
        mean, error = float(differences.mean()), math.sqrt(max(pooled, differences.var(ddof=1)) / seeds)
        size = math.sqrt(2) * abs(mean) / error if error else math.inf if mean else 0
        yield first, second, mean, error, float(stats.studentized_range.sf(size, rows, freedom))


def compare(study: Study) -> list[Comparison]:
    """Final scores, between the losses at each weight and between the weights of each loss."""
    groups = [*study.by("level").values(), *study.by("loss").values()]
    families = [family for cells in groups if (family := _complete(study, cells))]
    found = []
    for cells, scores in families:
        for first, second, mean, error, p in paired(scores):
            better, worse = (cells[first], cells[second])[:: 1 if mean >= 0 else -1]
            found.append(Comparison(better, worse, abs(mean), error, scores.shape[1], min(1, p * len(families))))
    return found


def _complete(study: Study, cells: Sequence[Cell]) -> tuple[list[Cell], np.ndarray] | None:
    """The cells that can be compared, on the seeds they all have. After a divergence, the survivors would flatter."""
    finals = {
        cell: {run.seed: score for run in study.cells[cell] if (score := run.final(study.score or "")) is not None}
        for cell in cells
        if all(run.status != "diverged" for run in study.cells[cell])
    }
    finals = {cell: scores for cell, scores in finals.items() if len(scores) > 1}
    seeds = sorted(set.intersection(*map(set, finals.values()))) if len(finals) > 1 else []
    if len(seeds) < 2:
        return None
    return list(finals), np.array([[scores[seed] for seed in seeds] for scores in finals.values()])
