"""One fitted, stored encoder from the columns of any table to the numbers that the learners read.

Nothing in it is one row's value: a cut lies between values, and a level or a common value is held by several rows.
"""

import dataclasses
import functools
from collections.abc import Collection, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import special

from ratio_gan.data.tables import cells, frames
from ratio_gan.data.tables.frames import Frame
from ratio_gan.errors import InputError

LEVEL_ROWS = 5  # the fewest that hold a level, or lie between two cuts
_MOST_CUTS, _MOST_COMMON = 250, 64
_COMMON_ROWS, _COMMON_SHARE, _HEAP = 10, 0.002, 4
_LINEAR_RANGE, _LIMIT = 5.0, 30.0
_FLOAT32_ROUNDING = 2e-7


@dataclasses.dataclass(frozen=True)
class Column:
    """How one column is read. Its *values* are float64, with NaN where missing. A category's are indices of `levels`.

    Attributes:
        kind: "number", "date" or "category".
        levels: A category's names, commonest first. All rarer ones share the index after the last.
        common: The values, in order, that many rows of a number or a date hold exactly.
        cuts, scores: Points between quantiles, and their normal scores.
        center, scale: About the median, and a robust standard deviation, which is 0 for a constant.
        span: Bounds on the values in the fit.
        is_discrete: Whether every row in the fit held a level or a common value.
    """

    name: str
    kind: str = cells.NUMBER
    levels: Sequence[str] = ()
    common: Sequence[float] = ()
    cuts: Sequence[float] = ()
    scores: Sequence[float] = ()
    center: float = 0.0
    scale: float = 0.0
    span: Sequence[float] = (0.0, 0.0)
    has_missing: bool = False
    is_discrete: bool = False

    @property
    def is_category(self) -> bool:
        return self.kind == cells.CATEGORY

    @property
    def level_count(self) -> int:
        return len(self.levels if self.is_category else self.common)

    def read(self, column: pa.Array, frame: Frame) -> np.ndarray:
        if not self.is_category:
            parse = cells.as_seconds if self.kind == cells.DATE else cells.as_numbers
            return parse(column, self.name, frame.whose, frame.first_row)
        names, codes = cells.as_levels(column)
        return np.array([*(self._indices.get(name, len(self.levels)) for name in names), np.nan])[codes]

    def fitted(self, values: np.ndarray) -> Self:
        """With all that follows from the values of both sides."""
        known = values[~np.isnan(values)]
        self = dataclasses.replace(self, has_missing=len(known) < len(values))
        if self.is_category or not len(known):
            return self
        distinct, counts = np.unique(known, return_counts=True)
        is_common = _are_common(counts)
        low, center, high = np.quantile(known, special.ndtr([-1, 0, 1]))
        scale = float(f"{(high - low) / 2 or np.abs(known - center).mean():.3g}")

        below = np.cumsum(counts)[:-1]  # the rows below each gap between two values
        spacing = max(LEVEL_ROWS, len(known) / _MOST_CUTS)
        is_cut = (np.diff(below // spacing, prepend=0) > 0) | is_common[1:] | is_common[:-1]
        gaps = np.flatnonzero(is_cut & (np.minimum(below, len(known) - below) >= LEVEL_ROWS))
        cuts = _between(distinct[gaps], distinct[gaps + 1])
        step = 10.0 ** np.floor(np.log10(scale or abs(center) or 1))
        return dataclasses.replace(
            self,
            common=distinct[is_common].tolist(),
            cuts=cuts.tolist(),
            scores=special.ndtri(below[gaps] / len(known)).round(3).tolist(),
            center=float(np.round(center / step, 1) * step),
            scale=scale,
            span=[float(np.floor(distinct[0] / step) * step), float(np.ceil(distinct[-1] / step) * step)],
            is_discrete=bool(is_common.all()),
        )

    def linear(self, values: np.ndarray) -> np.ndarray:
        """In standard units, with the far tails on a logarithmic scale. 0 where missing."""
        z = np.nan_to_num((self._snapped(values) - self.center) / (self.scale or np.inf))
        inner = z.clip(-_LINEAR_RANGE, _LINEAR_RANGE)
        return (inner + np.sign(z) * np.log1p(np.abs(z - inner))).clip(-_LIMIT, _LIMIT)

    def score(self, values: np.ndarray) -> np.ndarray:
        """The normal score, which no monotone change of the column alters much. 0 where missing."""
        return np.nan_to_num(np.interp(self._snapped(values), *self._knots))

    def bins(self, values: np.ndarray) -> np.ndarray:
        """How many cuts lie below each value, or a category's index. −1 where missing."""
        found = np.nan_to_num(values) if self.is_category else np.searchsorted(self._knots[0][1:-1], values)
        return np.where(np.isnan(values), -1, found).astype(np.int32)

    def level(self, values: np.ndarray) -> np.ndarray:
        """Each value's index among the levels or common values: `level_count` for any other, and −1 if missing."""
        if self.is_category or not self.common:
            return self.bins(values) if self.is_category else -np.isnan(values).astype(np.int32)
        common = np.array(self.common)
        nearest = np.searchsorted((common[1:] + common[:-1]) / 2, values).clip(max=len(common) - 1)
        tolerance = np.minimum(_FLOAT32_ROUNDING * np.abs(common[nearest]), 1e-3 * (self.scale or np.inf))
        found = np.where(np.abs(values - common[nearest]) <= tolerance, nearest, len(common))
        return np.where(np.isnan(values), -1, found).astype(np.int32)

    def outside(self, values: np.ndarray) -> np.ndarray:
        """Whether the fit saw nothing like each value. Fresh numbers often pass the span by a little."""
        is_new = np.isnan(values) & (not self.has_missing)
        if self.is_category or self.is_discrete:
            return is_new | (self.level(values) == self.level_count)
        return is_new | (values < self.span[0] - self.scale) | (values > self.span[1] + self.scale)

    def text(self, value: float) -> str:
        """For a report."""
        if self.kind != cells.DATE:
            return f"{value:.6g}"
        return str(np.datetime64(round(value), "s")).removesuffix("T00:00:00").replace("T", " ")

    def _snapped(self, values: np.ndarray) -> np.ndarray:
        """So that a price that has been through float32 is the same price."""
        if not self.common:
            return values
        exact = np.array([*self.common, np.nan])[self.level(values)]
        return np.where(np.isnan(exact), values, exact)

    @functools.cached_property
    def _indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.levels)}

    @functools.cached_property
    def _knots(self) -> tuple[np.ndarray, np.ndarray]:
        ends = [self.scores[0] - 0.5, self.scores[-1] + 0.5] if self.scores else [0, 0]
        return np.array([self.span[0], *self.cuts, self.span[1]]), np.array([ends[0], *self.scores, ends[1]])


class Rows:
    """A table's values, with the forms of each column that the learners ask for, each worked out once."""

    def __init__(self, columns: Sequence[Column], values: np.ndarray) -> None:
        self.columns, self.values = columns, values
        self._forms: dict[tuple[str, int], np.ndarray] = {}

    @classmethod
    def read(cls, columns: Sequence[Column], names: Sequence[str] | None, frame: Frame) -> Self:
        found = zip(columns, frame.select(names, len(columns)), strict=True)
        return cls(columns, np.array([column.read(given, frame) for column, given in found]).T)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | np.ndarray) -> "Rows":
        return Rows(self.columns, np.asfortranarray(self.values[rows]))

    def form(self, name: str, index: int) -> np.ndarray:
        """`Column.linear`, `score`, `bins` or `level` of one column."""
        if (name, index) not in self._forms:
            found = getattr(self.columns[index], name)(self.values[:, index])
            self._forms[name, index] = found.astype(np.float32) if found.dtype.kind == "f" else found
        return self._forms[name, index]


def fit_encoding(
    sides: Sequence[Frame],
    names: Sequence[str] | None,
    categorical: Collection[str | int],
    weights: Sequence[Any] = (None, None),
) -> Rows:
    """The rows of both sides, under columns that were fitted to them."""
    labels = [str(index) for index in range(len(sides[0].columns))] if names is None else names
    codes = {frames.find(str(name), labels, "the columns that are used") for name in categorical}
    columns, values = [], np.empty((sum(map(len, sides)), len(labels)), order="F")
    given = zip(*(side.select(names, len(labels)) for side in sides), strict=True)
    for index, (label, both) in enumerate(zip(labels, given, strict=True)):
        kinds = {cells.kind_of(part, label, side.whose) for part, side in zip(both, sides, strict=True)} - {None}
        if index in codes or kinds == {cells.CATEGORY} or _is_coded(kinds, both):
            column = Column(label, cells.CATEGORY, _levels(both, weights))
        else:
            column = Column(label, cells.DATE if cells.DATE in kinds else cells.NUMBER)
        values[:, index] = np.concatenate([column.read(part, side) for part, side in zip(both, sides, strict=True)])
        columns.append(column.fitted(values[:, index]))
    if not columns:
        raise InputError("There are no columns to compare.")
    return Rows(columns, values)


def _are_common(counts: np.ndarray) -> np.ndarray:
    """Given how many rows hold each value, in order. Of many values, only heaps count: rounding makes all frequent."""
    if len(counts) <= _MOST_COMMON:
        return counts >= _COMMON_ROWS
    large = np.flatnonzero(counts >= max(_COMMON_ROWS, _COMMON_SHARE * counts.sum()))
    nearby = np.pad(counts, 3, "reflect")[large[:, None] + np.arange(7)]
    heaps = large[counts[large] > _HEAP * np.quantile(nearby, 0.25, axis=1)]
    return np.isin(np.arange(len(counts)), heaps[np.argsort(-counts[heaps], kind="stable")[:_MOST_COMMON]])


def _is_coded(kinds: set[str | None], both: Sequence[pa.Array]) -> bool:
    """Codes such as 1, 2 and 3+ are text on the side that has a 3+, and may be numbers on the other."""
    return cells.CATEGORY in kinds and all(len(part.unique()) <= _MOST_COMMON for part in both)


def _levels(both: Sequence[pa.Array], weights: Sequence[Any]) -> list[str]:
    counts: dict[str, int] = {}
    for (names, codes), given in zip(map(cells.as_levels, both), weights, strict=True):
        found = np.bincount(codes + 1, minlength=len(names) + 1)
        if given is not None and np.shape(given) == codes.shape and not np.any(np.asarray(given) % 1):
            # One cell of a census stands for many rows.
            totals = np.bincount(codes + 1, given, len(names) + 1)
            found = np.where(totals >= max(LEVEL_ROWS, 0.01 * totals.sum()), found.clip(min=LEVEL_ROWS), found)
        for name, count in zip(names, found[1:].tolist(), strict=True):
            counts[name] = counts.get(name, 0) + count
    return sorted((name for name in counts if counts[name] >= LEVEL_ROWS), key=lambda name: (-counts[name], name))


def _between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A short decimal in the middle half of each gap."""
    step = 10.0 ** np.floor(np.log10((high - low) / 2))
    return np.round((low + high) / 2 / step) * step
