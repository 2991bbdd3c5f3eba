"""Batches whose order follows from a seed and a position, so that training can resume anywhere."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from ratio_gan import limits
from ratio_gan.data import samples as sample_arrays
from ratio_gan.data.samples import Labelled
from ratio_gan.errors import InputError


class Batches:
    """An endless stream of full batches, reshuffled at each pass over the samples.

    A batch may span two passes, so no sample is dropped, and a set smaller than one batch trains too.
    """

    def __init__(
        self, samples: Labelled, batch_size: int, seed: int = 0, shuffle: bool = True, mirror: bool = False
    ) -> None:
        limits.check_count(batch_size, "The batch size", most=limits.BATCH)
        self.samples = np.asarray(sample_arrays.unlabelled(samples))
        limits.check_array((batch_size, *self.samples.shape[1:]), 4, f"A batch of {batch_size:,}")
        self.labels = np.asarray(samples[1]) if isinstance(samples, tuple) else None
        images = sample_arrays.is_image(self.samples.shape[1:])
        sample_arrays.check(self.samples, images)
        if self.labels is not None and self.labels.shape[:1] != self.samples.shape[:1]:
            raise InputError(f"There are {len(self.samples):,} samples, but the labels have shape {self.labels.shape}.")
        if mirror and self.samples.ndim < 3:
            raise InputError("Only images can be mirrored.")
        self.batch_size, self.seed, self.shuffle, self.mirror = batch_size, seed, shuffle, mirror
        self.per_pass = math.ceil(len(self.samples) / batch_size)

    @functools.cached_property
    def digest(self) -> str:
        """Identifies the samples, so that a resumed run can tell whether they changed."""
        return sample_arrays.digest(self.samples)

    def __iter__(self) -> Iterator[Labelled]:
        return self.starting_at(0)

    def starting_at(self, batch: int) -> Iterator[Labelled]:
        """The stream from its `batch`-th batch on."""
        first_pass, offset = divmod(batch * self.batch_size, len(self.samples))
        orders = map(self._order, itertools.count(first_pass))
        pending = next(orders)[offset:]
        for number in itertools.count(batch):
            while len(pending) < self.batch_size:
                pending = np.concatenate([pending, next(orders)])
            rows, pending = np.split(pending, [self.batch_size])
            samples = self.samples[rows]
            if self.mirror:
                flipped = np.random.RandomState([self.seed, number, 2]).random_sample(len(rows)) < 0.5
                samples[flipped] = samples[flipped, :, ::-1]
            yield samples if self.labels is None else (samples, self.labels[rows])

    def _order(self, number: int) -> np.ndarray:
        # RandomState's stream is frozen, so a run resumes exactly under a later NumPy.
        random = np.random.RandomState([self.seed, number])
        return random.permutation(len(self.samples)) if self.shuffle else np.arange(len(self.samples))


def batches(samples: Labelled, batch_size: int, seed: int = 0, *, mirror: bool = False) -> Batches:
    """Shuffled batches for `RatioGAN.fit`, which continues them from the model's own step.

    Args:
        samples: An array, or a tuple of an array and its labels.
        mirror: Whether to flip half of the images left to right. The generator then learns both.
    """
    return Batches(samples, batch_size, seed, mirror=mirror)
