"""Lower bounds on divergences, from held-out estimates of log r."""

import dataclasses
from typing import Self

import numpy as np

from ratio_gan.ratios.pool import Estimate, Pool

_ROWS_A_WEIGHT = 20


@dataclasses.dataclass(frozen=True)
class Divergences:
    """Lower bounds, in nats, on how far the numerator g is from the denominator f.

    Any estimate of r gives a valid bound, and a better one a higher bound. The errors are those of
    sampling alone: they do not say how far below the truth a bound lies.

    log r is first cut off near log n, so that no one row can sway a bound. n rows cannot certify more than that.
    """

    kl: Estimate
    js: Estimate
    total_variation: Estimate

    @classmethod
    def of(cls, pool: Pool, log_ratio: np.ndarray) -> Self:
        most = max(1, np.log(pool.sizes[1] / _ROWS_A_WEIGHT))
        u, top = log_ratio.clip(-2 * most, 2 * most), pool.on_top
        agreement = np.where(top, u, -u)
        return cls(
            pool.expectation(np.where(top, np.minimum(u, most), -np.expm1(np.minimum(u, most)))),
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
