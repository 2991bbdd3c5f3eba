"""From settings to a compiled model."""

import keras
import numpy as np

from ratio_gan import losses, networks, penalties
from ratio_gan.augmentation import Augmentation
from ratio_gan.data import Dataset
from ratio_gan.data.samples import is_image
from ratio_gan.errors import InputError
from ratio_gan.losses.analysis import effective_weight
from ratio_gan.model import RatioGAN
from ratio_gan.runs import precision
from ratio_gan.runs.settings import Settings, Shared
from ratio_gan.sampling import check_seed


def build(settings: Settings, dataset: Dataset, origin: np.ndarray | None = None) -> RatioGAN:
    """The model at step 0. Its weights depend on the seed and the networks, and not on the loss."""
    if max(settings.beta_1, settings.beta_2) >= 1:
        raise InputError("--beta_1 and --beta_2 must be below 1.")
    if settings.conditional and origin is not None:
        raise InputError("--conditional and --origin do not go together. Give only one.")
    samples, classes = dataset.samples, dataset.classes if settings.conditional else None
    keras.utils.set_random_seed(check_seed(settings.seed))
    with precision.policy(precision.resolve(settings.precision, samples.shape[1:])):
        generator, discriminator = _networks(settings, samples, len(classes or ()))
        if origin is not None:
            generator = networks.from_origin(generator, origin, settings.width)
    gan = RatioGAN(
        generator,
        discriminator,
        classes=classes,
        augmentation=None if settings.augment == "none" else Augmentation(1.0 if settings.augment == "full" else None),
        origin=origin,
        average_decay=settings.average_decay,
        seed=settings.seed,
    )
    gan.compile(
        loss=losses.choose(settings.loss, settings.omega, settings.rho),
        penalty=_penalty(settings),
        generator_optimizer=_adam(settings),
        discriminator_optimizer=_adam(settings),
        generator_objective=settings.generator_objective,
        discriminator_steps=settings.discriminator_steps,
    )
    return gan


def _networks(settings: Settings, samples: np.ndarray, classes: int) -> tuple[keras.Model, keras.Model]:
    sizes = samples.shape[1:], settings.latent_dim, settings.width
    if is_image(samples.shape[1:]):
        pair = networks.resnet if settings.network == "resnet" else networks.dcgan
        return pair(*sizes, classes=classes, batch_norm=settings.batch_norm, spectral_norm=settings.spectral_norm)
    center, scale = samples.mean(0, np.float64), samples.std(0, np.float64)
    return networks.dense(*sizes, classes=classes, center=center, scale=scale, spectral_norm=settings.spectral_norm)


def _penalty(settings: Settings) -> penalties.Penalty:
    slope = settings.penalty_weight, settings.penalty_on
    return {
        "max": penalties.MaxGradient(*slope),
        "gp": penalties.WGANGP(*slope),
        "gp_one_sided": penalties.WGANGP(*slope, one_sided=True),
        "r1": penalties.R1(*slope),
        "r2": penalties.R2(*slope),
        "clip": penalties.WeightClipping(settings.clip_limit),
        "none": penalties.NoPenalty(),
    }[settings.penalty]


def effective_factor(settings: Shared, loss: losses.RatioLoss) -> float | None:
    """The effective weight of λ = 1. It takes a loss with a ratio, and a penalty on the squared slope."""
    share = {"max": 1, "r1": 0.5, "r2": 0.5}.get(settings.penalty)
    return share * effective_weight(loss, settings.penalty_on) if share and loss.has_ratio else None


def _adam(settings: Settings) -> keras.Optimizer:
    return keras.optimizers.Adam(settings.learning_rate, settings.beta_1, settings.beta_2)
