"""Increasing functions that are known only through their derivative."""

import numpy as np
from keras import ops

from ratio_gan.backend import Tensor

STEP = 1 / 64
# Half a step off zero, where a valid derivative may vanish or be infinite, as that of (log r)³ does.
KNOTS = STEP * (np.arange(-2048, 2048) + 0.5)


class Integral:
    """F(a) = ∫₀ᵃ exp(L), where L is linear between evenly spaced knots and continues so beyond them.

    Each piece has a closed form whose gradient is exp(L) itself. That keeps its relative accuracy
    where F has long since stopped changing in floating point.

    Args:
        knots: A run of `KNOTS` around zero.
        log_slopes: L at the knots.
        values: F at the knots, if it is known there. Then F(0) need not be 0.
    """

    def __init__(self, knots: np.ndarray, log_slopes: np.ndarray, values: np.ndarray | None = None) -> None:
        rates = np.diff(log_slopes) / STEP
        rates[np.abs(rates) < 1e-9] = 1e-9
        with np.errstate(all="ignore"):  # a far tail may overflow
            scales = np.exp(log_slopes[:-1]) / rates
            if values is None:
                pieces, middle = scales * np.expm1(rates * STEP), int(np.searchsorted(knots, 0)) - 1
                # Summed outwards from zero, so that huge tails do not swamp the middle.
                values = np.r_[-np.cumsum(pieces[:middle][::-1])[::-1], 0, np.cumsum(pieces[middle:])]
                values -= scales[middle] * np.expm1(rates[middle] * STEP / 2)
        self._table = np.stack([knots[:-1], values[:-1], scales, rates], axis=-1)

    def __call__(self, a: Tensor) -> Tensor:
        first, last = float(self._table[0, 0]), len(self._table) - 1
        index = ops.clip(ops.cast(ops.clip((a - first) / STEP, 0, last), "int32"), 0, last)  # twice, for NaN
        table = ops.cast(ops.convert_to_tensor(self._table), a.dtype)
        knot, value, scale, rate = ops.unstack(ops.take(table, index, axis=0), 4, axis=-1)
        return value + scale * ops.expm1(rate * (a - knot))
