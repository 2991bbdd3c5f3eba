"""Several outputs for a sample, and relativistic pairing, against closed forms."""

import keras
import numpy as np
import pytest

import ratio_gan as rg
from ratio_gan.errors import InputError

REAL = np.random.RandomState(0).randn(20_000, 2).astype(np.float32)
MIDDLE = np.array([[0.0, 0.0], [1.0, 1.0]])


def fitted(outputs, **options):
    """A linear discriminator of N((1, 0), I), which stands still, against N(0, I). So log r is x₀ − ½."""
    generator, discriminator = (keras.Sequential([keras.Input((2,)), keras.layers.Dense(n)]) for n in (2, outputs))
    generator.set_weights([np.eye(2), np.array([1.0, 0.0])])
    gan = rg.RatioGAN(generator, discriminator)
    gan.compile("B2", None, keras.optimizers.SGD(0.0), keras.optimizers.SGD(0.2 * outputs), **options)
    gan.fit(REAL, batch_size=2000, steps_per_epoch=400, verbose=0)
    return gan


def test_each_of_several_outputs_estimates_the_ratio():
    assert fitted(3).discriminate(MIDDLE) == pytest.approx(np.repeat([[-0.5], [0.5]], 3, axis=1), abs=0.06)


def test_a_relativistic_discriminator_estimates_it_up_to_a_constant():
    gan = fitted(1, relativistic=True)
    assert np.diff(gan.discriminate(MIDDLE)) == pytest.approx(1, abs=0.06)
    gan.save("gan.keras")
    assert rg.load("gan.keras").relativistic


def test_with_r1_and_r2_it_is_r3gan_s_objective():
    generator, discriminator = (keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)]) for _ in range(2))
    generator.set_weights([np.zeros((1, 1)), np.array([2.0])])
    discriminator.set_weights([np.array([[1.5]]), np.array([7.0])])
    gan = rg.RatioGAN(generator, discriminator)
    gan.compile("B2", [rg.penalties.R1(0.3), rg.penalties.R2(0.3)], relativistic=True)
    logs, lead = gan.evaluate(REAL[:64, :1], batch_size=64, verbose=0), 1.5 * (2 - REAL[:64, 0])
    assert logs["discriminator_loss"] == pytest.approx(np.logaddexp(0, -lead).mean(), rel=1e-5)
    assert logs["generator_loss"] == pytest.approx(np.logaddexp(0, lead).mean(), rel=1e-5)
    assert logs["penalty"] == pytest.approx(0.3 * 1.5**2)
    for name in ("CrossEntropy", "Exponential", "Hinge", "Wasserstein", "Monotone"):
        gan.compile(name, relativistic=True)
    with pytest.raises(InputError, match="not defined for A1a"):
        gan.compile("A1a", relativistic=True)
