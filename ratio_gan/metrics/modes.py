"""How well samples cover a mixture of Gaussians."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ratio_gan.data.dataset import Modes
from ratio_gan.samples import as_rows

COUNT, HITS, DEVIATIONS = 10_000, 20, 3


def mode_coverage(samples: ArrayLike, modes: Modes) -> tuple[int, float]:
    """The modes that have 20 in 10,000 samples within 3σ, and the share of samples within 3σ of any."""
    distance, nearest = KDTree(modes.centres).query(as_rows(samples))
    near = distance <= DEVIATIONS * modes.deviation
    return int((np.bincount(nearest[near]) * COUNT >= HITS * len(near)).sum()), float(near.mean())
