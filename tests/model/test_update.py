import keras
import numpy as np
import pytest
from keras import layers
from scipy.special import expit

import ratio_gan as rg
from ratio_gan.model.feed import draw
from tests.helpers import IMAGES, small_gan, state


def scalar_network(weight, **options):
    network = keras.Sequential([keras.Input((1,)), layers.Dense(1, **options)])
    network.set_weights([np.array([[weight]]), np.zeros(1)])
    return network


def scalar_gan(generator=None, **options):
    gan = rg.RatioGAN(generator or scalar_network(0.7), scalar_network(0.4))
    sgd = {f"{side}_optimizer": keras.optimizers.SGD(0.1) for side in ("generator", "discriminator")}
    gan.compile(penalty=rg.penalties.MaxGradient(0.5), **sgd, **options)
    return gan


@pytest.mark.parametrize("objective", ["minimax", "non_saturating"])
def test_a_step_equals_the_algorithm_worked_by_hand(objective):
    """G(z) = uz + c and D(x) = wx + b under B2, with two discriminator updates on different batches."""
    gan = scalar_gan(loss="B2", generator_objective=objective, discriminator_steps=2)
    reals = np.random.RandomState(0).randn(2, 6, 1).astype("float32") + 1
    latents = [draw(gan, real, index).latent for index, real in enumerate(reals)]
    assert not np.allclose(*latents)
    u, w, b = 0.7, 0.4, 0.0
    for x, z in zip(reals, latents, strict=True):
        on_real, on_generated = expit(w * x + b), -expit(-(w * u * z + b))
        w -= 0.1 * ((on_real * x).mean() + (on_generated * u * z).mean() + 0.5 * 2 * w)
        b -= 0.1 * (on_real.mean() + on_generated.mean())
    slope = w * expit((-1 if objective == "minimax" else 1) * (w * u * z + b))

    gan.fit(list(reals), verbose=0)
    np.testing.assert_allclose([part.item() for part in gan.discriminator.get_weights()], [w, b], rtol=1e-5)
    expected = [u - 0.1 * (slope * z).mean(), -0.1 * slope.mean()]
    np.testing.assert_allclose([part.item() for part in gan.generator.get_weights()], expected, rtol=1e-5)
    assert (gan.step, int(gan.optimizer.discriminator.iterations.numpy())) == (1, 2)


def test_a_network_s_own_regulariser_counts():
    plain, decayed = scalar_gan(), scalar_gan(scalar_network(0.7, kernel_regularizer=keras.regularizers.L2(1.0)))
    for gan in (plain, decayed):
        gan.train_on_batch(np.ones((4, 1), "float32"))
    difference = plain.generator.get_weights()[0] - decayed.generator.get_weights()[0]
    np.testing.assert_allclose(difference, 0.1 * 2 * 0.7, rtol=1e-5)


def test_samples_come_from_the_average():
    gan, expected = scalar_gan(), None
    for step in range(4):
        gan.train_on_batch(np.full((4, 1), 3, "float32"))
        weights, decay = np.array([part.item() for part in gan.generator.get_weights()]), step / (step + 10)
        expected = weights if step == 0 else decay * expected + (1 - decay) * weights
    latent = gan.latent(5, seed=2)
    np.testing.assert_allclose(gan.sample(5, seed=2), expected[0] * latent + expected[1], atol=1e-6)
    np.testing.assert_allclose(gan.generate(latent, averaged=False), weights[0] * latent + weights[1], atol=1e-6)
    np.testing.assert_array_equal(gan.latent(300, seed=2)[:5], latent)


@pytest.mark.parametrize("loss", ["A1a", "B2", "C2", "Hinge"])
def test_it_learns_a_shifted_normal(loss):
    keras.utils.set_random_seed(0)
    gan = rg.RatioGAN(*rg.networks.dense((1,), latent_dim=2, width=32, depth=2))
    gan.compile(loss, rg.penalties.MaxGradient(0.1), *(keras.optimizers.Adam(2e-3, 0.0, 0.99) for _ in range(2)))
    gan.fit(np.random.RandomState(0).normal(2, 0.5, (2000, 1)), batch_size=128, steps_per_epoch=900, verbose=0)
    samples = gan.sample(4000)
    assert samples.mean() == pytest.approx(2, abs=0.15) and samples.std() == pytest.approx(0.5, abs=0.2)


@pytest.mark.parametrize("options", [{"jit_compile": True}, {"run_eagerly": True}])
def test_every_way_of_running_gives_the_same_weights(options):
    plain, other = small_gan(), small_gan(**options)
    for gan in (plain, other):
        gan.fit(IMAGES, batch_size=8, steps_per_epoch=4, verbose=0)
    assert other.step == 4
    np.testing.assert_allclose(state(other), state(plain), atol=1e-5)


def test_steps_per_execution_groups_the_steps_and_changes_no_weight():
    heard = {}
    for size in (1, 3):
        gan, ends = small_gan(steps_per_execution=size), []
        listener = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs, ends=ends: ends.append(batch))
        gan.fit(IMAGES, batch_size=8, epochs=2, steps_per_epoch=4, verbose=0, callbacks=[listener])
        heard[size] = ends, state(gan).tolist()
    assert heard[1][0] == [0, 1, 2, 3] * 2 and heard[3][0] == [2, 3] * 2 and heard[1][1] == heard[3][1]


def test_subclassed_networks_with_batch_statistics_train():
    class Network(keras.Model):
        def __init__(self, units):
            super().__init__()
            self.stack = [layers.Flatten(), layers.Dense(4), layers.BatchNormalization(), layers.Dense(units)]

        def call(self, x):
            for layer in self.stack:
                x = layer(x)
            return x

    with pytest.raises(ValueError, match="latent_shape"):
        rg.RatioGAN(Network(2), Network(1))
    gan = rg.RatioGAN(Network(2), Network(1), latent_shape=(2, 3))
    gan.compile()
    before = gan.sample(3)
    gan.fit(np.random.RandomState(0).randn(20, 2), verbose=0)
    assert np.isfinite(state(gan)).all() and not np.allclose(gan.sample(3), before)
    assert gan.generator.stack[2].moving_mean.numpy().any()
