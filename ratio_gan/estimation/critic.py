"""An unpenalised critic of a generator: an estimate of r = g / f that training's penalty has not flattened."""

import dataclasses
from typing import Any

import keras
import numpy as np

from ratio_gan import losses, networks, sampling
from ratio_gan.data import samples
from ratio_gan.errors import InputError
from ratio_gan.estimation import terms
from ratio_gan.estimation.fitting import Fit, Fitter
from ratio_gan.estimation.pool import Pool
from ratio_gan.networks import inspection

_FOLDS, _BATCH, _HELD_OUT = 2, 128, 1500
_IMAGE_WIDTH, _VECTOR_WIDTH = 16, 128


@dataclasses.dataclass(frozen=True)
class Critic:
    """How the critic is fitted. By default it starts from random weights, so that all generators get the same one.

    Attributes:
        count: The most samples taken from either side.
        steps: The most updates. The best on held-out samples is kept.
        network: From samples to one linear unit. By default, the built-in discriminator for their shape.
        warm: Whether to start from that network's own weights.
    """

    count: int = 10_000
    steps: int = 1000
    seed: int = 0
    network: keras.Model | None = None
    warm: bool = False
    learning_rate: float = 2e-3

    def __post_init__(self) -> None:
        if min(self.count, self.steps) < 1:
            raise InputError(f"The critic's count and steps must be at least 1, not {self.count} and {self.steps}.")

    def pool(self, real: np.ndarray, generated: sampling.Sampler | np.ndarray) -> Pool:
        """Generated samples over real ones. Images are rounded to 8 bits, or the rounding would give the data away."""
        if isinstance(generated, sampling.Sampler):
            # Not the seed's own stream, which is the one that users sample from.
            latent = generated.latent(self.count, sampling.MAX_SEED - sampling.check_seed(self.seed))
            generated = sampling.as_stored(generated, latent)
        sides = [samples.subset(side, self.count, self.seed) for side in (generated, real)]
        top, bottom = (
            samples.as_pixels(side) if side.ndim > 2 else samples.as_float(side, side.shape[1:]) for side in sides
        )
        if top.shape[1:] != bottom.shape[1:]:
            raise InputError(f"The real samples have shape {bottom.shape[1:]} and the generated ones {top.shape[1:]}.")
        return Pool(top, bottom, fold_count=_FOLDS, seed=self.seed)

    def fit(self, pool: Pool) -> Fit:
        shape = pool.rows.shape[1:]
        with terms.seeded(self.seed):
            network = self._network(pool)
            members = terms.copies(network, shape, _FOLDS, "critic")
        if self.warm:
            members.set_weights(network.get_weights() * _FOLDS)

        def inputs(rows: np.ndarray) -> np.ndarray:
            return samples.as_float(pool.rows[rows], shape)

        fitter = Fitter(pool, inputs, losses.get("B2"), self.steps, _BATCH, _HELD_OUT, self.seed)
        return fitter.fit([terms.Term(members, self.learning_rate, self.steps, self.steps)])

    def protocol(self, pool: Pool) -> dict[str, Any]:
        """What must be equal for two audits to be compared."""
        shape, (generated, real) = pool.rows.shape[1:], map(len, pool.sides(pool.folds))
        built_in = f"dcgan-{_IMAGE_WIDTH}" if samples.is_image(shape) else f"dense-{_VECTOR_WIDTH}"
        return {
            "critic": f"custom:{self.network.name}" if self.network else built_in,
            "critic_start": "its own" if self.warm else "random",
            "critic_learning_rate": self.learning_rate,
            "critic_steps": self.steps,
            "critic_real_count": real,
            "critic_generated_count": generated,
        }

    def _network(self, pool: Pool) -> keras.Model:
        shape = pool.rows.shape[1:]
        if self.network:
            inspection.check_discriminator(self.network, shape, "the samples")
            return self.network
        if samples.is_image(shape):
            return networks.dcgan(shape, 1, _IMAGE_WIDTH)[1]
        return networks.dense(shape, 1, _VECTOR_WIDTH, center=pool.rows.mean(0), scale=pool.rows.std(0))[1]
