"""Two weighted samples as one set of rows, split into folds."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ratio_gan.errors import InputError
from ratio_gan.samples import as_shares

MIN_ROWS = 10
_ATOM_ROWS, _ATOM_SHARE = 10, 0.02


class Estimate(NamedTuple):
    """A value and its standard error."""

    value: float
    error: float

    def __str__(self) -> str:
        return f"{self.value:.4f} ± {self.error:.4f}"


class Pool:
    """The numerator's rows, then the denominator's.

    Attributes:
        on_top: Whether each row is the numerator's.
        shares: Each row's weight. They add up to 1 on each side, so the sizes of the samples cancel.
        units: A number for each row, equal among copies of one observation.
        folds: Each row's fold. Copies share one, or a held-out row could be learnt by heart.
    """

    def __init__(
        self,
        numerator: np.ndarray,
        denominator: np.ndarray,
        weights: tuple[ArrayLike | None, ArrayLike | None] = (None, None),
        fold_count: int = 5,
        seed: int = 0,
    ) -> None:
        sides = {"the numerator": numerator, "the denominator": denominator}
        shares = [as_shares(given, len(rows), name) for given, (name, rows) in zip(weights, sides.items(), strict=True)]
        for name, side in zip(sides, shares, strict=True):
            if (count := np.count_nonzero(side)) < max(MIN_ROWS, fold_count):
                raise InputError(f"A ratio needs {max(MIN_ROWS, fold_count)} rows a side, and {name} has {count}.")
        self.rows, self.shares = np.concatenate([numerator, denominator]), np.concatenate(shares)
        self.on_top = np.arange(len(self.rows)) < len(numerator)
        self.units = _units(self.rows, self.on_top)
        self.fold_count, self.folds = fold_count, self._deal(fold_count, seed)
        self._cumulative = np.cumsum(self.shares)

    def sides(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """One value for each row, as the numerator's and the denominator's."""
        return values[self.on_top], values[~self.on_top]

    def draw(self, count: int, random: np.random.RandomState) -> np.ndarray:
        """The indices of `count` rows, by weight: half from the numerator, then half from the denominator."""
        places = (np.arange(count) + random.random_sample(count)) * (2 / count)
        return np.searchsorted(self._cumulative, places).clip(max=len(self.rows) - 1)

    def expectation(self, values: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Estimate:
        """The mean of `values` on the numerator plus their mean on the denominator, over these `rows`."""
        side, shares = self.on_top[rows].astype(int), self.shares[rows]
        shares = shares / np.bincount(side, shares)[side]
        means = np.bincount(side, shares * values)
        deviations = np.bincount(self.units[rows], shares * (values - means[side]))
        return Estimate(float(means.sum()), float(np.linalg.norm(deviations)))

    def _deal(self, fold_count: int, seed: int) -> np.ndarray:
        """Shuffles the units and deals them out in turn, so that each fold gets its part of each side."""
        kind = 2 * (np.bincount(self.units, self.shares) > 0) + (np.bincount(self.units, self.on_top) > 0)
        order = np.lexsort([np.random.RandomState(seed).random_sample(len(kind)), kind])
        return (np.argsort(order) % fold_count)[self.units]


def _units(rows: np.ndarray, on_top: np.ndarray) -> np.ndarray:
    """Equal rows count as copies, unless their value is so common that it is an atom of a discrete law."""
    flat = np.ascontiguousarray(rows).reshape(len(rows), -1)
    _, kinds = np.unique(flat.view(f"V{flat[0].nbytes}").ravel(), return_inverse=True)
    top, bottom = np.bincount(kinds, on_top), np.bincount(kinds, ~on_top)
    is_large = np.maximum(top / top.sum(), bottom / bottom.sum()) >= _ATOM_SHARE
    is_atom = (top + bottom >= _ATOM_ROWS) & ((top * bottom > 0) | is_large)
    return np.unique(np.where(is_atom[kinds], -1 - np.arange(len(rows)), kinds), return_inverse=True)[1]
