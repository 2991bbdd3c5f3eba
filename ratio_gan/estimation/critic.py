"""An unpenalised critic of a generator: an estimate of r = g / f that training's penalty has not flattened."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from ratio_gan import limits, losses, networks, sampling
from ratio_gan.data import samples
from ratio_gan.data.classes import Classes
from ratio_gan.data.samples import Labelled
from ratio_gan.errors import InputError
from ratio_gan.estimation import terms
from ratio_gan.estimation.fitting import Fit, Fitter
from ratio_gan.estimation.pool import Pool
from ratio_gan.networks import images, inspection

_FOLDS, _BATCH, _HELD_OUT = 2, 128, 1500
_IMAGE_WIDTH, _VECTOR_WIDTH = 16, 128


class Comparison(Pool):
    """Generated samples over real ones. With classes, the ratio is that of each sample given its label.

    Attributes:
        real_indices: Where each real sample stands in the data.
    """

    def __init__(
        self, generated: Labelled, real: Labelled, real_indices: np.ndarray, classes: Classes | None, seed: int
    ) -> None:
        top, bottom = (samples.as_compared(samples.unlabelled(side)) for side in (generated, real))
        if top.shape[1:] != bottom.shape[1:]:
            raise InputError(f"The real samples have shape {bottom.shape[1:]} and the generated ones {top.shape[1:]}.")
        super().__init__(top, bottom, fold_count=_FOLDS, seed=seed)
        self.real_indices, self.class_count = real_indices, len(classes or ())
        self.labels = np.concatenate([generated[1], real[1]]) if classes else None

    def inputs(self, rows: np.ndarray) -> Labelled:
        values = samples.as_float(self.rows[rows], self.rows.shape[1:])
        return values if self.labels is None else (values, self.labels[rows])


@dataclasses.dataclass(frozen=True)
class Critic:
    """How the critic is fitted. By default it starts from random weights, so that all generators get the same one.

    Attributes:
        count: The most samples taken from either side.
        steps: The most updates. The best on held-out samples is kept.
        network: From samples to one linear unit. By default, a built-in discriminator for their shape.
        warm: Whether to start from that network's own weights.
        mirror: Whether to flip half of the real images, for a generator that was trained so.
    """

    count: int = 10_000
    steps: int = 1000
    seed: int = 0
    network: keras.Model | None = None
    warm: bool = False
    learning_rate: float = 2e-3
    mirror: bool = False

    def __post_init__(self) -> None:
        limits.check_count(self.count, "The critic's count")
        limits.check_count(self.steps, "The critic's steps", most=limits.STEPS)

    def pool(self, real: Labelled, generated: sampling.Sampler | np.ndarray) -> Comparison:
        indices = samples.subset(np.arange(len(samples.unlabelled(real))), self.count, self.seed)
        real = samples.select(real, indices)
        real = samples.half_mirrored(real) if self.mirror else real
        if not isinstance(generated, sampling.Sampler):
            return Comparison(samples.subset(generated, self.count, self.seed), real, indices, None, self.seed)
        # Not the seed's own stream, which is the one that users sample from.
        latent = generated.latent(self.count, sampling.MAX_SEED - sampling.check_seed(self.seed))
        if generated.classes:  # both sides get the same labels, so that these alone tell the critic nothing
            real = generated.with_checked_labels(samples.unlabelled(real), real)
            latent = latent[0], np.resize(real[1], self.count)
        made = samples.with_labels_of(latent, sampling.as_stored(generated, latent))
        return Comparison(samples.subset(made, self.count, self.seed), real, indices, generated.classes, self.seed)

    def fit(self, pool: Comparison) -> Fit:
        with terms.seeded(self.seed):
            network = self._network(pool)
            members = terms.copies(network, pool.rows.shape[1:], _FOLDS, "critic", bool(pool.class_count))
        if self.warm:
            members.set_weights(network.get_weights() * _FOLDS)
        fitter = Fitter(pool, pool.inputs, losses.get("B2"), self.steps, _BATCH, _HELD_OUT, self.seed)
        return fitter.fit([terms.Term(members, self.learning_rate, self.steps, self.steps)])

    def protocol(self, pool: Comparison) -> dict[str, Any]:
        """What must be equal for two audits to be compared."""
        (pair, width), (generated, real) = _built_in(pool.rows.shape[1:]), map(len, pool.sides(pool.folds))
        name = f"custom:{self.network.name}" if self.network else f"{pair.__name__}-{width}"
        name += f" of {pool.class_count} classes" * bool(pool.class_count) + " on mirrored data" * self.mirror
        return {
            "critic": name,
            "critic_start": "its own" if self.warm else "random",
            "critic_learning_rate": self.learning_rate,
            "critic_steps": self.steps,
            "critic_real_count": real,
            "critic_generated_count": generated,
        }

    def _network(self, pool: Comparison) -> keras.Model:
        shape = pool.rows.shape[1:]
        if self.network:
            inspection.check_discriminator(self.network, shape, "the samples", bool(pool.class_count))
            return self.network
        pair, width = _built_in(shape)
        units = {} if samples.is_image(shape) else {"center": pool.rows.mean(0), "scale": pool.rows.std(0)}
        return pair(shape, 1, width, classes=pool.class_count, **units)[1]


def _built_in(shape: Sequence[int]) -> tuple[Callable[..., Any], int]:
    if not samples.is_image(shape):
        return networks.dense, _VECTOR_WIDTH
    return networks.dcgan if max(shape[:2]) <= images.DCGAN_SIDE else networks.resnet, _IMAGE_WIDTH
