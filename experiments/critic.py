"""A discriminator trained alone, between two fixed sets of vectors."""

import keras
import numpy as np

import ratio_gan as rg
from ratio_gan.losses import analysis


def train(
    real: np.ndarray, generated: np.ndarray, loss: str, penalty: rg.penalties.Penalty | None = None, steps: int = 600
) -> rg.RatioGAN:
    """A game whose generator passes `generated` through and never learns."""
    keras.utils.set_random_seed(0)
    columns = real.shape[1]
    identity = keras.Sequential([keras.Input((columns,)), keras.layers.Dense(columns, kernel_initializer="identity")])
    both = np.concatenate([real, generated])
    _, discriminator = rg.networks.dense((columns,), width=32, depth=2, center=both.mean(0), scale=both.std(0))
    gan = rg.RatioGAN(identity, discriminator, origin=generated)
    rate = keras.optimizers.schedules.CosineDecay(5e-3, steps)
    gan.compile(loss, penalty, keras.optimizers.SGD(0.0), keras.optimizers.Adam(rate))
    gan.fit(real, batch_size=1024, steps_per_epoch=steps, verbose=0)
    return gan


def divergence(gan: rg.RatioGAN, real: np.ndarray, generated: np.ndarray) -> float:
    """J − φ(ω(1)) − ψ(ω(1))."""
    phi, _ = analysis.centred(gan.loss, gan.discriminate(real))
    _, psi = analysis.centred(gan.loss, gan.discriminate(generated))
    return float(phi.mean() + psi.mean())


def steepest_slope(gan: rg.RatioGAN, real: np.ndarray, generated: np.ndarray) -> float:
    """The largest gradient norm on the samples and on random points between them."""
    between = real + np.random.RandomState(0).rand(len(real), 1) * (generated - real)
    points = np.concatenate([real, generated, between])
    return float(np.linalg.norm(analysis.slopes(gan.discriminator, points), axis=1).max())
