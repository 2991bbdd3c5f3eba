"""Whether two samples differ, where, and whether weighting by the estimated ratio makes them agree."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ratio_gan.ratios.balance import Balance
from ratio_gan.ratios.divergences import Divergences
from ratio_gan.ratios.encoding import Rows
from ratio_gan.ratios.ensemble import LEVEL, Fitted
from ratio_gan.ratios.pool import Estimate, Pool

_APART, _THIN, _MEAN_WEIGHT_SLACK = 0.9, 0.05, 0.2
_TAIL = 0.001  # of log r on the numerator, which is pulled in for the estimate of KL
_SHOWS_AT, _LARGE_SHIFT = 4.5, 0.5  # the standard errors at which the test mostly finds a shift; in deviations
_NAMED, _LISTED = 3, 15
_ESTIMATES = ("kl", "js", "total_variation", "mean_weight", "kl_estimate")


@dataclasses.dataclass(frozen=True)
class Report:
    """The balance is that of the weights that `ratio` gives. All else comes from held-out rows.

    Attributes:
        p_value: Of the hypothesis that both samples have one distribution.
        kl_estimate: The mean of log r on the numerator. Unlike the bound it can be large, and can be wrong.
        mean_weight: E_f r. It is 1 for a true ratio, less any of the numerator that lies where f is 0.
        effective_size: (Σw)² / Σw², the number of equally weighted rows that the weighted ones are worth.
        plain_size, numerator_size: The same for the denominator before weighting by r, and for the numerator.
        largest_share: The largest weight over the sum of all.
        balance: By column, the most different first.
        left_out: The columns that were taken for identifiers.

    What release 0.1.0 did not measure is None or empty in its estimators.
    """

    divergences: Divergences
    mean_weight: Estimate
    effective_size: float
    plain_size: float
    largest_share: float
    verdict: str = ""
    p_value: float | None = None
    kl_estimate: Estimate | None = None
    numerator_size: float | None = None
    balance: dict[str, Balance] = dataclasses.field(default_factory=dict)
    left_out: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, rows: Rows, pool: Pool, fitted: Fitted, left_out: Sequence[str]) -> Self:
        held, top = fitted.held_out(pool), pool.on_top
        ratio = np.exp(held) * ~top
        weights = weighted(pool, held)
        size = 1 / pool.error(np.divide(weights, pool.shares, out=np.zeros(len(held)), where=pool.shares != 0)) ** 2
        sides = shares(pool, fitted)
        pairs = zip(rows.columns, rows.values.T, strict=True)
        balance = {column.name: Balance.of(column, values, sides, (pool.sizes[0], size)) for column, values in pairs}
        self = cls(
            Divergences.of(pool, held),
            pool.expectation(ratio),
            size,
            pool.sizes[1],
            float((weights / pool.counts.clip(min=1)).max()),
            p_value=fitted.p_value,
            kl_estimate=pool.expectation(held.clip(*np.quantile(held[top], [_TAIL, 1 - _TAIL])) * top),
            numerator_size=pool.sizes[0],
            balance=dict(sorted(balance.items(), key=lambda item: -_prominence(item[1]))),
            left_out=list(left_out),
        )
        return dataclasses.replace(self, verdict=self._judge(fitted.p_value, pool.sizes))

    def _judge(self, p_value: float, sizes: Sequence[float]) -> str:
        if p_value >= LEVEL:
            visible = _SHOWS_AT * np.sqrt(sum(1 / size for size in sizes))
            if visible > _LARGE_SHIFT:
                return f"Too little data to tell: the samples are worth {sizes[0]:,.0f} and {sizes[1]:,.0f} rows."
            return f"No difference was found. A shift of about {visible:.2g} deviations in one column would show."
        notable = [name for name, one in self.balance.items() if _prominence(one) > 0.05][:_NAMED]
        where = ", ".join(f"{name} ({self.balance[name].largest})" for name in notable)
        opening = (
            f"The samples differ, most in {where}." if notable else "The samples differ, but in no one column by much."
        )
        return f"{opening}\n{self._on_weighting()}"

    @property
    def obstacle(self) -> str | None:
        """What keeps any weighting from turning the denominator into the numerator, if something does."""
        mean, error = self.mean_weight
        if self.divergences.total_variation.value > _APART:
            telling = [name for name, one in self.balance.items() if one.misplaced_before > _APART][:_NAMED]
            apart = "They barely overlap. No weighting turns one into the other: do not use these ratios."
            hint = (
                f"Each of these tells them apart by itself: {', '.join(telling)}. "
                "Leave out any that only names a row's source (--exclude)."
            )
            return f"{apart}\n{hint}" if telling else apart
        lacking = [
            f"{name} {level} ({share:.1%})"
            for name, one in self.balance.items()
            for level, share in one.uncovered.items()
        ]
        if lacking:
            return f"No weighting can supply what the denominator lacks: {'; '.join(lacking[:_NAMED])}."
        if mean < 1 - max(_MEAN_WEIGHT_SLACK, 2 * error):
            return "The overlap is poor: much of the numerator lies where the denominator has few rows or none."
        return None

    def _on_weighting(self) -> str:
        if self.obstacle:
            return self.obstacle
        left = ", ".join([name for name, one in self.balance.items() if not one.is_balanced][: 2 * _NAMED])
        unbalanced = f"Weighting leaves these columns unbalanced: {left}. Balancing (--balance) matches their means."
        if self.effective_size < _THIN * self.plain_size:
            thin = "The overlap is poor: a few rows carry most of the weight, so weighted means will be noisy."
            return f"{thin}\n{unbalanced}" if left else thin
        return unbalanced if left else "They overlap well enough for weighting, which balances every column."

    def as_dict(self) -> dict[str, Any]:
        found = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        found = found.pop("divergences").as_dict() | found
        for name in ("mean_weight", "kl_estimate"):
            found[name], found[f"{name}_error"] = found[name] or (None, None)
        return found | {"balance": {name: dataclasses.asdict(one) for name, one in self.balance.items()}}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        values = dict(values)
        pairs = [(values.pop(name, None), values.pop(f"{name}_error", None)) for name in _ESTIMATES]
        *bounds, mean, kl = (None if value is None else Estimate(value, error) for value, error in pairs)
        balance = {name: Balance(**one) for name, one in values.pop("balance", {}).items()}
        return cls(Divergences(*bounds), mean, kl_estimate=kl, balance=balance, **values)  # type: ignore[arg-type]

    def __str__(self) -> str:
        lines = [f"Left out as identifiers: {', '.join(map(repr, self.left_out))}"] if self.left_out else []
        if self.p_value is not None:
            p = f"= {self.p_value:.2g}" if self.p_value > 1e-10 else "< 1e-10"
            lines.append(f"Test of one distribution, on held-out rows: p {p}")
        lines.append(str(self.divergences))
        if self.kl_estimate:
            lines.append(f"KL by the fitted model, which is no bound: {self.kl_estimate}")
        lines += [
            "The denominator's rows, weighted by r",
            f"  Mean weight        {self.mean_weight} (ideally 1)",
            f"  Effective size     {self.effective_size:,.0f} of {self.plain_size:,.0f}",
            f"  Largest weight     {self.largest_share:.2%} of the total",
        ]
        return "\n".join([*lines, *self._table(), self.verdict])

    def _table(self) -> list[str]:
        if not self.balance:
            return []
        lines = [
            f"{'Balance':22}{'Std. difference':>17}{'Misplaced':>16}  Differs most (numerator against denominator)"
        ]
        for name, one in list(self.balance.items())[:_LISTED]:
            figures = f"{one.before:9.3f} → {one.after:.3f}{one.misplaced_before:8.1%} →{one.misplaced_after:6.1%}"
            lines.append(f"  {name[:19]:20}{figures}  {one.largest}")
        return lines + [f"  and {len(self.balance) - _LISTED:,} more columns"] * (len(self.balance) > _LISTED)


def shares(pool: Pool, fitted: Fitted) -> list[np.ndarray]:
    """Each row's: in the numerator, in the denominator, and there after weighting as `ratio` does."""
    return [pool.shares * pool.on_top, pool.shares * ~pool.on_top, weighted(pool, fitted.by_member.mean(axis=1))]


def weighted(pool: Pool, log_ratio: np.ndarray) -> np.ndarray:
    is_counted = ~pool.on_top & (pool.shares != 0)
    weights = pool.shares * np.exp(np.where(is_counted, log_ratio - log_ratio[is_counted].max(), -np.inf))
    return weights / weights.sum()


def _prominence(one: Balance) -> float:
    """In about the units of a standardised difference."""
    return max(one.before, 2.5 * one.misplaced_before) - 2.5 * one.noise + sum(one.uncovered.values())
