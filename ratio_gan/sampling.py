"""The interface that a model in training and an exported one share."""

import importlib.util
import operator
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ratio_gan import noise
from ratio_gan.data.samples import as_float, as_pixels, is_image, subset
from ratio_gan.errors import InputError

BATCH = 128
MAX_SEED = 2**31 - 1


class Sampler:
    """Anything that turns seeded noise, or samples of an origin data set, into samples.

    Attributes:
        takes_origin: Whether the generator's inputs are origin samples and not noise.
        origin: Those samples. They are not saved with a model, so set this after loading one.
    """

    sample_shape: tuple[int, ...]
    latent_shape: tuple[int, ...]
    takes_origin = False
    origin: np.ndarray | None = None

    def latent(self, count: int, seed: int) -> np.ndarray:
        """The inputs behind `sample(count, seed)`. There are no more of them than an origin has."""
        if self.takes_origin:
            return self.as_inputs(subset(self.require_origin(), count, check_seed(seed)))
        return self._noise(count, check_seed(seed))

    def generate(self, latent: np.ndarray) -> np.ndarray:
        """The samples for these inputs."""
        raise NotImplementedError

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """float32 samples in the data's own range. A larger count extends a smaller one of the same seed."""
        if count < 1:
            raise InputError(f"The count of samples must be at least 1, not {count}.")
        if self.takes_origin and count > len(self.require_origin()):
            raise InputError(f"The origin has {len(self.require_origin()):,} samples, so it cannot give {count:,}.")
        return self.generate(self.latent(count, seed))

    def as_inputs(self, latent: np.ndarray) -> np.ndarray:
        """float32, with origin samples scaled as data is."""
        return as_float(latent, self.latent_shape, "takes") if self.takes_origin else np.asarray(latent, np.float32)

    def require_origin(self) -> np.ndarray:
        if self.origin is None:
            raise InputError(
                "This generator transforms origin samples. Give them with --origin; "
                "in Python, pass them to generate() or set the model's origin."
            )
        return self.origin

    def export(self, filepath: str | Path, format: str = "saved_model") -> None:
        """Writes `call` in a form that loads without this package: `saved_model`, `onnx` or `litert`."""
        exports().write(self, Path(filepath), format)

    def _noise(self, count: int, seed: int) -> np.ndarray:
        return noise.normal((count, *self.latent_shape), seed)


def can_export() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


def exports() -> ModuleType:
    """The module that writes and opens exports. Nothing else needs TensorFlow under JAX."""
    if not can_export():
        raise InputError("Writing or opening an export needs TensorFlow: pip install tensorflow")
    return importlib.import_module("ratio_gan.export")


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
