"""Batches whose order follows from a seed and a position, so that training can resume anywhere."""

import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ratio_gan.data import samples as sample_arrays
from ratio_gan.errors import InputError


class Batches:
    """An endless stream of full batches, reshuffled at each pass over the samples.

    A batch may span two passes, so no sample is dropped, and a set smaller than one batch trains too.
    """

    def __init__(self, samples: ArrayLike, batch_size: int, seed: int = 0, shuffle: bool = True) -> None:
        if batch_size < 1:
            raise InputError(f"The batch size must be at least 1, not {batch_size}.")
        self.samples = np.asarray(samples)
        sample_arrays.check(self.samples, sample_arrays.is_image(self.samples.shape[1:]))
        self.batch_size, self.seed, self.shuffle = batch_size, seed, shuffle
        self.per_pass = math.ceil(len(self.samples) / batch_size)

    @functools.cached_property
    def digest(self) -> str:
        """Identifies the samples, so that a resumed run can tell whether they changed."""
        return sample_arrays.digest(self.samples)

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.starting_at(0)

    def starting_at(self, batch: int) -> Iterator[np.ndarray]:
        """The stream from its `batch`-th batch on."""
        first_pass, offset = divmod(batch * self.batch_size, len(self.samples))
        orders = map(self._order, itertools.count(first_pass))
        pending = next(orders)[offset:]
        while True:
            while len(pending) < self.batch_size:
                pending = np.concatenate([pending, next(orders)])
            yield self.samples[pending[: self.batch_size]]
            pending = pending[self.batch_size :]

    def _order(self, number: int) -> np.ndarray:
        # RandomState's stream is frozen, so a run resumes exactly under a later NumPy.
        random = np.random.RandomState([self.seed, number])
        return random.permutation(len(self.samples)) if self.shuffle else np.arange(len(self.samples))


def batches(samples: ArrayLike, batch_size: int, seed: int = 0) -> Batches:
    """Shuffled batches for `RatioGAN.fit`, which continues them from the model's own step."""
    return Batches(samples, batch_size, seed)
