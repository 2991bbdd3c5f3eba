"""Fidelity and diversity apart, from balls that reach each sample's k-th nearest neighbour on its own side."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ratio_gan.errors import InputError
from ratio_gan.metrics.distances import as_features

NEIGHBOURS = 5
_CELLS = 1 << 22  # distances held at once


def prdc(real: ArrayLike, generated: ArrayLike, k: int = NEIGHBOURS) -> dict[str, float]:
    """Precision and recall (Kynkäänniemi et al., 2019), and density and coverage (Naeem et al., 2020), of features.

    `precision` is the share of generated samples in any real ball, and `density` their mean number of real balls
    over k. `recall` is the share of real samples in any generated ball, and `coverage` the share of real balls that
    hold a generated sample.
    """
    x, y = as_features(real, generated)
    if not 0 < k < min(len(x), len(y)):
        raise InputError(f"k must be at least 1 and below the {min(len(x), len(y))} samples of the smaller side.")
    centre = np.median(x, axis=0)  # far from 0, the expanded square would cancel
    x, y = x - centre, y - centre
    # Without the copy, each column would keep its whole block alive.
    real_radii, generated_radii = (
        np.concatenate([np.partition(block, k, axis=1)[:, k].copy() for _, block in squared_distances(side, side)])
        for side in (x, y)
    )
    balls, recalled, covered = np.zeros(len(y)), 0, 0
    for rows, block in squared_distances(x, y):
        inside = block < real_radii[rows, None]
        balls += inside.sum(axis=0)
        covered += int(inside.any(axis=1).sum())
        recalled += int((block < generated_radii).any(axis=1).sum())
    return {
        "precision": float(np.mean(balls > 0)),
        "recall": recalled / len(x),
        "density": float(balls.mean() / k),
        "coverage": covered / len(x),
    }


def squared_distances(x: np.ndarray, y: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Between float64 rows near 0, for a block of x at a time."""
    size, lengths = max(1, _CELLS // len(y)), np.square(y).sum(axis=1)
    for rows in (slice(start, start + size) for start in range(0, len(x), size)):
        squares = np.square(x[rows]).sum(axis=1, keepdims=True) + lengths
        block = (-2 * x[rows]) @ y.T
        block += squares
        # Without the rounding error, copies are at distance 0 and equal distances tie.
        squares *= 1e-12
        block[block < squares] = 0
        yield rows, block.astype(np.float32)
