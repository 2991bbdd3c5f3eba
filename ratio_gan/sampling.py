"""The interface that a model in training and an exported one share."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ratio_gan.data.samples import as_pixels, is_image
from ratio_gan.errors import InputError

BATCH = 128
MAX_SEED = 2**31 - 1


class Sampler:
    """Anything that turns seeded noise into samples."""

    sample_shape: tuple[int, ...]

    def latent(self, count: int, seed: int) -> np.ndarray:
        """The inputs behind `sample(count, seed)`."""
        raise NotImplementedError

    def generate(self, latent: np.ndarray) -> np.ndarray:
        """The samples for these inputs."""
        raise NotImplementedError

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """float32 samples in the data's own range. A larger count extends a smaller one of the same seed."""
        if count < 1:
            raise InputError(f"The count of samples must be at least 1, not {count}.")
        return self.generate(self.latent(count, seed))


def as_stored(sampler: Sampler, latent: np.ndarray) -> np.ndarray:
    """The samples as files hold them: images are rounded to 8 bits, a batch at a time to save memory."""
    if not is_image(sampler.sample_shape):
        return sampler.generate(latent)
    return in_batches(lambda batch: as_pixels(sampler.generate(batch)), latent)


def in_batches(function: Callable[[np.ndarray], Any], inputs: np.ndarray, size: int = BATCH) -> np.ndarray:
    """`function` of all the inputs, computed `size` at a time."""
    starts = range(0, len(inputs), size)
    return np.concatenate([np.asarray(function(inputs[start : start + size])) for start in starts])


def check_seed(seed: int) -> int:
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"A seed must be from 0 to {MAX_SEED}, not {seed}.")
    return operator.index(seed)


def interpolate(latent: np.ndarray, frames: int) -> np.ndarray:
    """`frames` inputs from each one to the next, both included.

    The weights are a cosine and a sine, under which every frame is standard normal, as the ends are.
    """
    if len(latent) < 2:
        raise InputError("An interpolation needs at least 2 samples to move between.")
    angle = np.linspace(0, np.pi / 2, frames).reshape(-1, *[1] * (latent.ndim - 1))
    paths = np.cos(angle) * latent[:-1, None] + np.sin(angle) * latent[1:, None]
    return paths.reshape(-1, *latent.shape[1:]).astype(np.float32)
