"""How far two samples differ in each column, before and after weighting, and weights that make their means agree."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse, special

from ratio_gan.errors import InputError
from ratio_gan.ratios import factors
from ratio_gan.ratios.encoding import Column, Rows
from ratio_gan.ratios.pool import Pool

LIMIT = 0.1  # the usual one for a standardised difference
_NOTABLE = 0.01  # the share at which a level counts
_MISPLACED, _NOISE_FACTOR = 0.05, 1.5
_DECILES = special.ndtri(np.arange(1, 10) / 10)
_MOST_LISTED, _MOST_MATCHED = 20, 200  # values or levels of one column


@dataclasses.dataclass(frozen=True)
class Balance:
    """One column.

    Attributes:
        before, after: The largest standardised difference, of its mean or of any level that holds 1% of the rows.
        misplaced_before, misplaced_after: The share of the weight that would have to move, among its levels or
            deciles, for the two sides to agree.
        noise: What sampling alone would misplace after weighting.
        largest: The level or range whose share differs most before weighting, with both shares.
        uncovered: Each level that the denominator lacks, with its share of the numerator, if that is 1% or more.
    """

    before: float
    after: float
    misplaced_before: float
    misplaced_after: float
    noise: float
    largest: str
    uncovered: dict[str, float]

    @property
    def is_balanced(self) -> bool:
        return self.after <= LIMIT and self.misplaced_after <= max(_MISPLACED, _NOISE_FACTOR * self.noise)

    @classmethod
    def of(cls, column: Column, values: np.ndarray, sides: Sequence[np.ndarray], sizes: Sequence[float]) -> Self:
        """`sides` are the rows' shares: in the numerator, the denominator and the weighted denominator."""
        names, group = groups(column, values)
        top, bottom, weighted = shares = [np.bincount(group, side, len(names)) for side in sides]
        tested = slice(None if column.is_category else 1)  # of numbers, only the share that is missing
        before, after = _of_shares(*(side[tested] for side in shares))
        if not column.is_category:
            before, after = np.maximum((before, after), _of_means(values, sides)).tolist()
        worst = int(np.abs(top - bottom).argmax())
        return cls(
            before,
            after,
            float(np.abs(top - bottom).sum() / 2),
            float(np.abs(top - weighted).sum() / 2),
            float(np.sqrt(np.abs(top) * sum(1 / size for size in sizes) / (2 * np.pi)).sum()),
            f"{names[worst]}: {top[worst]:.1%} against {bottom[worst]:.1%}",
            {
                names[index]: float(top[index])
                for index in np.flatnonzero((top >= _NOTABLE) & (bottom == 0) & (top * sizes[0] >= 5))
            },
        )


def groups(column: Column, values: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Names, and each value's index among them: missing, then levels or values that stand out, then the rest."""
    level = column.level(values)
    if column.is_category:
        return ["(missing)", *column.levels, "(rare levels)"], level + 1
    chosen = [int(factor.value) for factor in factors.levels(0, column, len(column.common)) if factor.value >= 0]
    is_all = not column.cuts or (column.is_discrete and column.level_count <= _MOST_LISTED)
    if column.is_discrete and not is_all:  # such as ages, of which ranges say more
        chosen = []
    cuts: Any = (
        [] if is_all else np.take(column.cuts, np.unique(np.abs(np.subtract.outer(_DECILES, column.scores)).argmin(1)))
    )
    ends = [column.text(cut) for cut in cuts]
    ranges = [f"{low} to {high}" for low, high in itertools.pairwise(ends)]
    ranges = [f"below {ends[0]}", *ranges, f"above {ends[-1]}"] if ends else ["(other values)"]
    own = np.full(column.level_count + 2, -1)
    own[chosen], own[-1] = 1 + np.arange(len(chosen)), 0
    group = np.where(own[level] >= 0, own[level], 1 + len(chosen) + np.searchsorted(cuts, values))
    return ["(missing)", *(column.text(column.common[index]) for index in chosen), *ranges], group


def _of_shares(top: np.ndarray, bottom: np.ndarray, weighted: np.ndarray) -> list[float]:
    """The largest standardised difference in a notable level, before and after weighting."""
    mean = ((top + bottom) / 2).clip(0, 1)
    is_tested = (mean >= _NOTABLE) & (mean <= 1 - _NOTABLE)
    spread = np.sqrt(np.abs(top * (1 - top) + bottom * (1 - bottom)) / 2).clip(1e-3)
    return [float((np.abs(top - other) / spread)[is_tested].max(initial=0)) for other in (bottom, weighted)]


def _of_means(values: np.ndarray, sides: Sequence[np.ndarray]) -> list[float]:
    """Over the root of the two unweighted sides' mean variance."""
    is_known = ~np.isnan(values)
    known, weights = values[is_known], [side[is_known] for side in sides]
    if not all(side.sum() > 0 for side in weights):
        return [0.0, 0.0]
    known = (known - known[0]) / (np.ptp(known) or 1)
    means = [side @ known / side.sum() for side in weights]
    variance = (
        sum(abs(side @ (known - mean) ** 2 / side.sum()) for side, mean in zip(weights[:2], means, strict=False)) / 2
    )
    return [float(abs(means[0] - mean) / max(np.sqrt(variance), 1e-9)) for mean in means[1:]]


def targets(rows: Rows, pool: Pool) -> list[list[float]]:
    """For each column, the numerator's share of missing, and then its mean or the shares of its levels."""
    shares, found = pool.shares * pool.on_top, []
    for column, values in zip(rows.columns, rows.values.T, strict=True):
        is_known = ~np.isnan(values)
        if column.is_category:
            found.append(np.bincount(_matched_level(column, values), shares, _matched_count(column)).tolist())
        else:
            total = shares @ is_known
            found.append([float(shares @ ~is_known), float(shares @ np.nan_to_num(values) / total) if total else 0.0])
    return found


def remaining(rows: Rows, weights: np.ndarray, wanted: Sequence[Sequence[float]]) -> dict[str, float]:
    """For each column, the largest standardised difference between the weighted rows and the `wanted` means."""
    sides, found = [np.full(len(rows), 1 / len(rows)), weights / weights.sum()], {}
    for column, values, goal in zip(rows.columns, rows.values.T, map(np.array, wanted), strict=True):
        is_known = ~np.isnan(values)
        level = _matched_level(column, values) if column.is_category else is_known.astype(int)
        shares = goal if column.is_category else np.array([goal[0], 1 - goal[0]])
        found[column.name] = _of_shares(shares, *(np.bincount(level, side, len(shares)) for side in sides))[1]
        if not column.is_category and goal[0] < 1 and sides[1][is_known].sum() > 0:
            # The numerator's own variance is not stored. That of the weighted rows stands for it.
            gaps, known = values[is_known] - goal[1], [side[is_known] / side[is_known].sum() for side in sides]
            deviation = np.sqrt(sum(abs(side @ (gaps - side @ gaps) ** 2) for side in known) / 2)
            found[column.name] = max(found[column.name], float(abs(known[1] @ gaps) / max(deviation, 1e-9)))
    return found


def balanced(rows: Rows, weights: np.ndarray, wanted: Sequence[Sequence[float]]) -> np.ndarray:
    """Entropy balancing (Hainmueller, 2012): the nearest weights under which the rows have the `wanted` means."""
    if (weights < 0).any():
        raise InputError("Negative weights cannot be balanced. Use the ratios as they are.")
    owners, blocks, goals = zip(*_constraints(rows, weights > 0, wanted), strict=True)
    matrix, goal = sparse.hstack(blocks, "csr"), np.concatenate(goals)
    with np.errstate(divide="ignore"):
        start = np.log(weights)

    def dual(tilt: np.ndarray) -> float:
        return float(special.logsumexp(start + matrix @ tilt) - tilt @ goal)

    tilt = np.zeros(len(goal))
    for _ in range(100):
        shares = special.softmax(start + matrix @ tilt)
        means = matrix.T @ shares
        if np.abs(means - goal).max() < 1e-9:
            return shares * weights.sum()
        covariance = (matrix.T @ matrix.multiply(shares[:, None])).toarray() - np.outer(means, means)
        move, value = np.linalg.solve(covariance + 1e-12 * np.eye(len(goal)), goal - means), dual(tilt)
        tilt += move * next((step for step in 0.5 ** np.arange(50) if dual(tilt + step * move) <= value + 1e-14), 0)
    worst = np.repeat(owners, [len(part) for part in goals])[np.abs(means - goal).argmax()]
    raise InputError(
        f"No weighting of these rows has all the numerator's means. {str(worst)!r} is furthest from its own. "
        "Fit on fewer columns, or use the ratios without balancing."
    )


def _constraints(rows: Rows, usable: np.ndarray, wanted: Sequence[Sequence[float]]) -> Iterator[tuple]:
    """For each column, its name, features of the rows, and the means that they are to have."""
    for column, values, goal in zip(rows.columns, rows.values.T, map(np.array, wanted), strict=True):
        if column.is_category:
            level = _matched_level(column, values)
        else:
            level, scale = 1 - np.isnan(values), column.scale or 1
            if goal[0] < 1:
                yield column.name, sparse.csr_array(np.nan_to_num((values - goal[1]) / scale)[:, None]), np.zeros(1)
            goal = np.array([goal[0], 1 - goal[0]])
        is_present = np.bincount(level[usable], minlength=len(goal)) > 0
        if (lacking := goal[~is_present].sum()) >= _NOTABLE:
            raise InputError(
                f"{lacking:.1%} of the numerator has a level of {column.name!r} that none of these rows has."
            )
        indicators = sparse.csr_array((np.ones(len(level)), (np.arange(len(level)), level)), (len(level), len(goal)))
        kept = np.flatnonzero(is_present)[1:]  # the first follows from the others
        yield column.name, indicators[:, kept], goal[kept] / goal[is_present].sum()


def _matched_level(column: Column, values: np.ndarray) -> np.ndarray:
    return np.minimum(column.level(values) + 1, _matched_count(column) - 1)


def _matched_count(column: Column) -> int:
    return min(column.level_count, _MOST_MATCHED) + 2
