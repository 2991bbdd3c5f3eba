"""The interface that a model in training and an exported one share."""

import importlib.util
import operator
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ratio_gan import limits, noise
from ratio_gan.data.classes import Classes
from ratio_gan.data.samples import Labelled, as_float, as_pixels, is_image, select, subset, unlabelled
from ratio_gan.errors import InputError

BATCH = 128
MAX_SEED = 2**31 - 1


class Sampler:
    """Anything that turns seeded noise, or samples of an origin data set, into samples.

    Attributes:
        classes: Those of a conditional model, whose inputs are then tuples of noise and labels.
        takes_origin: Whether the generator's inputs are origin samples and not noise.
        origin: Those samples. They are not saved with a model, so set this after loading one.
        step: How far the generator was trained, where that is known.
    """

    sample_shape: tuple[int, ...]
    latent_shape: tuple[int, ...]
    step: Any
    classes: Classes | None = None
    takes_origin = False
    origin: np.ndarray | None = None

    def latent(self, count: int, seed: int, label: str | int | None = None) -> Labelled:
        """The inputs behind `sample(count, seed, label)`. There are no more of them than an origin has."""
        label = None if label is None else self.require_classes().index(label)
        if self.takes_origin:
            return self.as_inputs(subset(self.require_origin(), count, check_seed(seed)))
        limits.check_count(count, "The count of samples")
        limits.check_array((count, *self.latent_shape), 4, f"The noise for {count:,} samples")
        limits.check_array((count, *self.sample_shape), 1, f"{count:,} samples")
        latent = noise.normal((count, *self.latent_shape), check_seed(seed))
        if not self.classes:
            return latent
        return latent, self.classes.draw(count, seed) if label is None else np.full(count, label, np.int32)

    def generate(self, latent: Labelled) -> np.ndarray:
        """The samples for these inputs."""
        raise NotImplementedError

    def sample(self, count: int, seed: int = 0, label: str | int | None = None) -> np.ndarray:
        """float32 samples in the data's own range. A larger count extends a smaller one of the same seed.

        A conditional model makes the class that `label` names or numbers, or else each as often as the data had it.
        """
        limits.check_count(count, "The count of samples")
        limits.check_array((count, *self.sample_shape), 4, f"{count:,} samples")
        if self.takes_origin and count > len(self.require_origin()):
            raise InputError(f"The origin has {len(self.require_origin()):,} samples, so it cannot give {count:,}.")
        return self.generate(self.latent(count, seed, label))

    def as_inputs(self, latent: Labelled) -> Labelled:
        """float32, with origin samples scaled as data is."""
        if self.takes_origin:
            return as_float(latent, self.latent_shape, "takes")
        return self.with_checked_labels(np.asarray(unlabelled(latent), np.float32), latent)

    def as_samples(self, batch: Labelled) -> Labelled:
        """Real or generated samples as the discriminator takes them."""
        return self.with_checked_labels(as_float(unlabelled(batch), self.sample_shape), batch)

    def with_checked_labels(self, values: np.ndarray, batch: Labelled) -> Labelled:
        """`values`, beside the labels of `batch` if this model has classes."""
        if not self.classes:
            return values
        if not isinstance(batch, tuple):
            raise InputError("This model is conditional. Give it a tuple of the array and its labels.")
        return values, self.classes.check(batch[1], len(values))

    def require_classes(self) -> Classes:
        if not self.classes:
            raise InputError("This model has no classes to choose from. Train one with --conditional.")
        return self.classes

    def require_origin(self) -> np.ndarray:
        if self.origin is None:
            raise InputError(
                "This generator transforms origin samples. Give them with --origin; "
                "in Python, pass them to generate() or set the model's origin."
            )
        return self.origin

    def export(self, filepath: str | Path, format: str | None = None, *, overwrite: bool = False) -> None:
        """Writes `call` to load without this package: as `onnx` (.onnx), `litert` (.tflite) or else `saved_model`.

        An earlier export is replaced, and any other file only with `overwrite`.
        """
        exports().write(self, exports().destination(filepath, format, overwrite))


def can_export() -> bool:
    return importlib.util.find_spec("tensorflow") is not None


def exports() -> ModuleType:
    """The module that writes and opens exports. Nothing else needs TensorFlow under JAX."""
    if not can_export():
        raise InputError("Writing or opening an export needs TensorFlow: pip install tensorflow")
    return importlib.import_module("ratio_gan.export")


def as_stored(sampler: Sampler, latent: Labelled) -> np.ndarray:
    """The samples as files hold them: images are rounded to 8 bits, a batch at a time to save memory."""
    if not is_image(sampler.sample_shape):
        return sampler.generate(latent)
    return in_batches(lambda batch: as_pixels(sampler.generate(batch)), latent)


def in_batches(function: Callable[[Labelled], Any], inputs: Labelled, size: int = BATCH) -> np.ndarray:
    """`function` of all the inputs, computed `size` at a time."""
    starts = range(0, len(unlabelled(inputs)), size)
    return np.concatenate([np.asarray(function(select(inputs, slice(start, start + size)))) for start in starts])


def check_seed(seed: int) -> int:
    if not 0 <= seed <= MAX_SEED:
        raise InputError(f"A seed must be from 0 to {MAX_SEED}, not {seed}.")
    return operator.index(seed)


def interpolate(latent: Labelled, frames: int) -> Labelled:
    """`frames` inputs from each one to the next, both included.

    The weights are a cosine and a sine, under which every frame is standard normal, as the ends are.
    Each path keeps the label that it starts with.
    """
    if isinstance(latent, tuple):
        return interpolate(latent[0], frames), np.repeat(latent[1][:-1], frames)
    if len(latent) < 2:
        raise InputError("An interpolation needs at least 2 samples to move between.")
    limits.check_array((len(latent) - 1, frames, *latent.shape[1:]), 4, "The noise of this interpolation")
    angle = np.linspace(0, np.pi / 2, frames).reshape(-1, *[1] * (latent.ndim - 1))
    paths = np.cos(angle) * latent[:-1, None] + np.sin(angle) * latent[1:, None]
    return paths.reshape(-1, *latent.shape[1:]).astype(np.float32)
