"""From settings to a compiled model."""

import keras
import numpy as np

from ratio_gan import networks, penalties
from ratio_gan.data.samples import is_image
from ratio_gan.errors import InputError
from ratio_gan.model import RatioGAN
from ratio_gan.runs.settings import Settings
from ratio_gan.sampling import check_seed


def build(settings: Settings, samples: np.ndarray) -> RatioGAN:
    """The model at step 0. Its weights depend on the seed and the networks, and not on the loss."""
    if max(settings.beta_1, settings.beta_2) >= 1:
        raise InputError("--beta_1 and --beta_2 must be below 1.")
    keras.utils.set_random_seed(check_seed(settings.seed))
    shape = samples.shape[1:]
    if is_image(shape):
        pair = networks.dcgan(shape, settings.latent_dim, settings.width, batch_norm=settings.batch_norm)
    else:
        center, scale = samples.mean(0, np.float64), samples.std(0, np.float64)
        pair = networks.dense(shape, settings.latent_dim, settings.width, center=center, scale=scale)
    gan = RatioGAN(*pair, average_decay=settings.average_decay, seed=settings.seed)
    gan.compile(
        loss=settings.loss,
        penalty=penalties.MaxGradient(settings.penalty_weight, settings.penalty_on)
        if settings.penalty == "max"
        else None,
        generator_optimizer=_adam(settings),
        discriminator_optimizer=_adam(settings),
        generator_objective=settings.generator_objective,
        discriminator_steps=settings.discriminator_steps,
    )
    return gan


def _adam(settings: Settings) -> keras.Optimizer:
    return keras.optimizers.Adam(settings.learning_rate, settings.beta_1, settings.beta_2)
