"""From whatever `fit` is given to the inputs of each training step."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import keras
import numpy as np

from ratio_gan import augmentation
from ratio_gan.backend import Tensor
from ratio_gan.data.batching import Batches
from ratio_gan.data.samples import digest, unlabelled
from ratio_gan.errors import InputError


class Draw(NamedTuple):
    """All that is random in one discriminator update."""

    real: Tensor
    latent: Tensor
    mix: Tensor  # uniform weights between real and generated samples, shaped to broadcast
    labels: Tensor  # of the real samples and of those generated beside them. Zeros if the model has no classes
    changes: Tensor  # uniform numbers for the augmentation: [:, 0] of real samples and [:, 1] of generated ones


def draw(gan: Any, batch: Any, index: int) -> Draw:
    """A real batch with the noise of the run's `index`-th discriminator update.

    Noise is drawn here and not in the step, so it is the same on any device and under any compiler.
    """
    batch = gan.as_samples(batch)
    real = unlabelled(batch)
    random = np.random.RandomState([gan.seed, index, 1])  # the 1 keeps it apart from the data's order
    if gan.takes_origin:
        origin = gan.require_origin()
        latent = gan.as_inputs(origin[random.randint(len(origin), size=len(real))])
    else:
        latent = random.standard_normal((len(real), *gan.latent_shape))
    mix = random.random_sample((len(real), *[1] * len(gan.sample_shape)))
    changes = random.random_sample((len(real), 2, augmentation.DRAWS if gan.augmentation else 1))
    labels = batch[1] if gan.classes else np.zeros(len(real), np.int32)
    return Draw(real, latent.astype(np.float32), mix.astype(np.float32), labels, changes.astype(np.float32))


class Feed:
    """Groups a source's batches into steps, one batch for each discriminator update.

    Attributes:
        steps_per_epoch: As asked for, or else one pass; None if a pass is of unknown length.
    """

    def __init__(self, gan: Any, source: Any, batch_size: int, steps_per_epoch: int | None, shuffle: bool) -> None:
        self.gan, self.size = gan, gan.discriminator_steps
        source = source if gan.classes else unlabelled(source)
        self.source: Iterable[Any] = (
            Batches(source, batch_size, gan.seed, shuffle) if hasattr(unlabelled(source), "shape") else source
        )
        length = _length(self.source)
        self.steps_per_epoch = steps_per_epoch or (math.ceil(length / self.size) if length else None)

    def describe(self) -> dict[str, Any]:
        """What a resumed run must keep, as far as the source can tell."""
        if not isinstance(self.source, Batches):
            return {"steps_per_epoch": self.steps_per_epoch}
        return {
            "steps_per_epoch": self.steps_per_epoch,
            "batch_size": self.source.batch_size,
            "batch_seed": self.source.seed if self.source.shuffle else None,
            "data": self.source.digest,
            "labels": digest(self.source.labels) if self.gan.classes and self.source.labels is not None else None,
            "mirror": self.source.mirror,
        }

    def groups(self, step: int) -> Iterator[tuple[Draw, ...]]:
        """Each step's draws from `step` on. Only `Batches` can seek; other sources start where they stand."""
        indices = itertools.count(step * self.size)
        stream = self.source.starting_at(step * self.size) if isinstance(self.source, Batches) else self._passes()
        while batches := list(itertools.islice(stream, self.size)):
            # The end of a pass may leave a group short. It repeats its batches rather than lose them.
            batches = list(itertools.islice(itertools.cycle(batches), self.size))
            yield tuple(draw(self.gan, batch, next(indices)) for batch in batches)

    def ended(self, steps_taken: int) -> None:
        """Called when the groups run out, which is right only at the end of a pass of unknown length."""
        if self.steps_per_epoch or not steps_taken:
            raise InputError(
                "The data ran out before training ended. An iterator can be read only once: make it "
                "endless, or pass something that can be read again, such as rg.data.batches."
            )

    def _passes(self) -> Iterator[Any]:
        while True:
            batch = None
            for batch in self.source:
                yield batch
            if isinstance(self.source, Iterator):
                return
            if batch is None:
                raise InputError("The data set has no batches. Is it smaller than one batch, with drop_remainder?")
            if isinstance(self.source, keras.utils.PyDataset):
                self.source.on_epoch_end()
            if self.steps_per_epoch is None:
                return


def _length(source: Any) -> int | None:
    if isinstance(source, Batches):
        return source.per_pass
    try:
        return len(source)
    except TypeError:  # a generator, or a tf.data.Dataset of unknown or infinite length
        return None
