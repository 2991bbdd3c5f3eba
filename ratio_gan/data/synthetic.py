"""Two-dimensional test distributions."""

import dataclasses

import numpy as np

from ratio_gan.data.dataset import Dataset, Modes

COUNT, NOISE = 100_000, 0.05


def ring() -> Dataset:
    """Eight Gaussians on a circle of radius 2."""
    angle = np.arange(8) * np.pi / 4
    return _mixture(2 * np.c_[np.cos(angle), np.sin(angle)])


def grid() -> Dataset:
    """25 Gaussians, at {−4, −2, 0, 2, 4}²."""
    return _mixture(np.mgrid[-4:5:2, -4:5:2].reshape(2, -1).T)


def spiral() -> Dataset:
    """Two turns, out to radius 4, about evenly dense along their length."""
    along = np.sqrt((np.arange(COUNT) + 0.5) / COUNT)
    return _blurred(4 * along[:, None] * np.c_[np.cos(4 * np.pi * along), np.sin(4 * np.pi * along)])


def _mixture(centres: np.ndarray) -> Dataset:
    return dataclasses.replace(_blurred(np.resize(centres, (COUNT, 2))), modes=Modes(centres, NOISE))


def _blurred(points: np.ndarray) -> Dataset:
    random = np.random.RandomState(0)
    return Dataset(random.permutation(points + random.normal(0, NOISE, points.shape)).astype(np.float32))
