"""Whether to trust an estimated ratio, judged on rows that the estimate never saw."""

import dataclasses
from typing import Any, Self

import numpy as np

from ratio_gan.ratios.pool import Estimate, Pool

MAX_LOG_RATIO = 300.0  # so that the square of a ratio is finite
_APART, _THIN, _MEAN_WEIGHT_SLACK = 0.9, 0.05, 0.2


@dataclasses.dataclass(frozen=True)
class Divergences:
    """Lower bounds, in nats, on how far the numerator g is from the denominator f.

    Any estimate of r gives a valid bound, and a better one a higher bound. The errors are those of
    sampling alone: they do not say how far below the truth a bound lies.
    """

    kl: Estimate
    js: Estimate
    total_variation: Estimate

    @classmethod
    def of(cls, pool: Pool, log_ratio: np.ndarray) -> Self:
        u, top = log_ratio.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO), pool.on_top
        agreement = np.where(top, u, -u)
        return cls(
            pool.expectation(np.where(top, u, -np.expm1(u))),
            pool.expectation((np.log(2) - np.logaddexp(0, -agreement)) / 2),
            pool.expectation(np.sign(agreement) / 2),
        )

    def as_dict(self) -> dict[str, float]:
        pairs = {name: getattr(self, name) for name in ("kl", "js", "total_variation")}
        return {
            name + end: part for name, pair in pairs.items() for end, part in zip(("", "_error"), pair, strict=True)
        }

    def __str__(self) -> str:
        return (
            "Lower bounds from held-out samples, ± one standard error of sampling\n"
            f"  KL(g‖f)            {self.kl}\n"
            f"  Jensen-Shannon     {self.js}\n"
            f"  Total variation    {self.total_variation}"
        )


@dataclasses.dataclass(frozen=True)
class Report:
    """The divergences, and how r behaves as a weight on the denominator's rows.

    Attributes:
        mean_weight: E_f r. It is 1 for a true ratio, less any of the numerator that lies where f is 0.
        effective_size: (Σw)² / Σw², the number of equally weighted rows that the weighted ones are worth.
        plain_size: The same before weighting by r.
        largest_share: The largest weight over the sum of all.
    """

    divergences: Divergences
    mean_weight: Estimate
    effective_size: float
    plain_size: float
    largest_share: float

    @classmethod
    def of(cls, pool: Pool, log_ratio: np.ndarray) -> Self:
        ratio = np.exp(log_ratio.clip(-MAX_LOG_RATIO, MAX_LOG_RATIO)) * ~pool.on_top
        weights = pool.shares * ratio / (pool.shares @ ratio)
        sizes = [float(1 / (shares @ shares)) for shares in (weights, pool.shares[~pool.on_top])]
        return cls(Divergences.of(pool, log_ratio), pool.expectation(ratio), sizes[0], sizes[1], float(weights.max()))

    @property
    def verdict(self) -> str:
        js, (mean, error) = self.divergences.js, self.mean_weight
        if self.divergences.total_variation.value > _APART:
            return "The samples barely overlap. No weighting turns one into the other: do not use these ratios."
        if mean < 1 - max(_MEAN_WEIGHT_SLACK, 2 * error):
            return "The overlap is poor: much of the numerator lies where the denominator has few rows or none."
        if self.effective_size < _THIN * self.plain_size:
            return "The overlap is poor: a few rows carry most of the weight, so weighted means will be noisy."
        if js.value <= 2 * js.error:
            return "No difference between the samples was found."
        return "The samples differ, and they overlap well enough for weighting."

    def as_dict(self) -> dict[str, Any]:
        sizes = {name: getattr(self, name) for name in ("effective_size", "plain_size", "largest_share")}
        mean = {"mean_weight": self.mean_weight.value, "mean_weight_error": self.mean_weight.error}
        return {**self.divergences.as_dict(), **mean, **sizes, "verdict": self.verdict}

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        *bounds, mean = (
            Estimate(values[name], values[f"{name}_error"]) for name in ("kl", "js", "total_variation", "mean_weight")
        )
        return cls(Divergences(*bounds), mean, values["effective_size"], values["plain_size"], values["largest_share"])

    def __str__(self) -> str:
        return (
            f"{self.divergences}\n"
            "The denominator's rows, weighted by r\n"
            f"  Mean weight        {self.mean_weight} (ideally 1)\n"
            f"  Effective size     {self.effective_size:,.0f} of {self.plain_size:,.0f}\n"
            f"  Largest weight     {self.largest_share:.2%} of the total\n"
            f"{self.verdict}"
        )
