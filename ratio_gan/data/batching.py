"""Batches whose order follows from a seed and a position, so that training can resume anywhere."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from ratio_gan import limits
from ratio_gan.errors import InputError
from ratio_gan.samples import Batch, Samples, digest, span


class Batches:
    """An endless stream of full batches, reshuffled at each pass over the samples.

    A batch may span two passes, so no sample is dropped, and a set smaller than one batch trains too.
    """

    def __init__(
        self, samples: Samples | Batch, batch_size: int, seed: int = 0, shuffle: bool = True, mirror: bool = False
    ) -> None:
        limits.check_count(batch_size, "The batch size", most=limits.BATCH)
        self.all = Batch.of(samples)
        limits.check_array((batch_size, *self.all.values.shape[1:]), 4, f"A batch of {batch_size:,}")
        span(self.all.values)
        if mirror and self.all.values.ndim < 3:
            raise InputError("Only images can be mirrored.")
        self.batch_size, self.seed, self.shuffle, self.mirror = batch_size, seed, shuffle, mirror
        self.per_pass = math.ceil(len(self.all) / batch_size)

    @functools.cached_property
    def digest(self) -> str:
        """Identifies the samples, so that a resumed run can tell whether they changed."""
        return digest(self.all.values)

    def __iter__(self) -> Iterator[Samples]:
        return (batch.plain for batch in self.starting_at(0))

    def starting_at(self, batch: int) -> Iterator[Batch]:
        """The stream from its `batch`-th batch on."""
        first_pass, offset = divmod(batch * self.batch_size, len(self.all))
        orders = map(self._order, itertools.count(first_pass))
        pending, random = next(orders)[offset:], np.random.RandomState()
        for number in itertools.count(batch):
            while len(pending) < self.batch_size:
                pending = np.concatenate([pending, next(orders)])
            chosen, pending = self.all[pending[: self.batch_size]], pending[self.batch_size :]
            if self.mirror:
                random.seed([self.seed, number, 2])
                flipped = random.random_sample(len(chosen)) < 0.5
                chosen.values[flipped] = chosen.values[flipped, :, ::-1]
            yield chosen

    def _order(self, number: int) -> np.ndarray:
        # RandomState's stream is frozen, so a run resumes exactly under a later NumPy.
        random = np.random.RandomState([self.seed, number])
        return random.permutation(len(self.all)) if self.shuffle else np.arange(len(self.all))


def batches(samples: Samples, batch_size: int, seed: int = 0, *, mirror: bool = False) -> Batches:
    """Shuffled batches for `RatioGAN.fit`, which continues them from the model's own step.

    Args:
        samples: An array, or a tuple of an array and its labels.
        mirror: Whether to flip half of the images left to right. The generator then learns both.
    """
    return Batches(samples, batch_size, seed, mirror=mirror)
