import keras
import numpy as np
import pytest
from keras import layers

import ratio_gan as rg
from ratio_gan.networks import probe


def is_samplewise(network):
    network.samplewise = None  # so that a declaration is put to the test
    return probe.is_samplewise(network, network.input_shape[1:])


@pytest.mark.parametrize("shape", [(28, 28, 1), (32, 32, 3), (29, 45, 3), (128, 30, 1), (127, 128, 3)])
def test_dcgan_fits_any_size(shape):
    gan = rg.RatioGAN(*rg.networks.dcgan(shape, latent_dim=4, width=2))
    samples = gan.sample(3)
    assert samples.shape == (3, *shape) and gan.discriminate(samples).shape == (3,)
    assert is_samplewise(gan.discriminator)


def test_dcgan_refuses_large_images():
    with pytest.raises(ValueError, match="up to 128 px"):
        rg.networks.dcgan((256, 256, 3))


def test_dense_networks_work_in_the_data_s_units():
    def build(**units):
        keras.utils.set_random_seed(0)
        return rg.RatioGAN(*rg.networks.dense((2,), **units))

    plain, scaled = build(), build(center=[100, -5], scale=[10, 0.1])
    np.testing.assert_allclose(scaled.sample(5), plain.sample(5) * [10, 0.1] + [100, -5], rtol=1e-6)
    np.testing.assert_allclose(scaled.discriminate(scaled.sample(5)), plain.discriminate(plain.sample(5)), atol=1e-4)


def critic(*middle, last=None):
    return keras.Sequential([keras.Input((2,)), layers.Dense(4), *middle, *(last or [layers.Dense(1)])])


class Gated(layers.Layer):
    """Mixes samples only once its gate has left 0."""

    def build(self, shape):
        self.gate = self.add_weight((), "zeros")

    def call(self, x):
        return x + self.gate * keras.ops.std(x, axis=0)


class Attending(layers.Layer):
    def build(self, shape):
        self.attention = layers.MultiHeadAttention(2, 2)
        self.attention.build((None, 2, 2), (None, 2, 2))

    def call(self, x):
        tokens = keras.ops.reshape(x, (-1, 2, 2))
        return layers.Concatenate()([x, keras.ops.reshape(self.attention(tokens, tokens), (-1, 4))])


@pytest.mark.parametrize(
    "layer",
    [
        layers.BatchNormalization,
        lambda: layers.Dropout(0.01),
        lambda: layers.Lambda(lambda x: x - keras.ops.stop_gradient(keras.ops.mean(x, 0))),
        lambda: layers.Dense(4, activation=lambda x: x - 1e-6 * keras.ops.mean(x, 0)),
        lambda: keras.Sequential([layers.GaussianNoise(0.1)]),
        lambda: layers.Dense(4, activity_regularizer="l2"),
        Gated,
    ],
)
def test_anything_that_mixes_samples_or_draws_noise_is_not_samplewise(layer):
    assert is_samplewise(critic()) and not is_samplewise(critic(layer()))


@pytest.mark.parametrize(
    "layer",
    [
        layers.LayerNormalization,
        Attending,
        lambda: rg.networks.SpectralNorm(layers.Dense(4)),
        lambda: layers.Dense(4, kernel_regularizer="l2"),
        lambda: layers.BatchNormalization(trainable=False),
    ],
)
def test_any_other_layer_keeps_the_fast_penalty_and_the_fit_says_so(layer, capsys):
    gan = rg.RatioGAN(rg.networks.dense((2,), width=2)[0], critic(layer()))
    gan.compile()
    gan.fit(np.ones((4, 2)))
    assert gan.samplewise and "the fast path" in capsys.readouterr().out


def test_a_bare_operation_is_not_samplewise():
    x = keras.Input((2,))
    assert not is_samplewise(keras.Model(x, layers.Dense(1)(x - keras.ops.mean(x, 0))))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (lambda: [layers.Dense(1, "sigmoid")], "ends in sigmoid"),
        (lambda: [layers.Dense(1), layers.Activation("tanh"), layers.Flatten()], "ends in tanh"),
        (lambda: [keras.Sequential([layers.Dense(1), layers.ReLU()])], "ends in ReLU"),
    ],
)
def test_a_discriminator_must_end_in_linear_units(last, message):
    with pytest.raises(ValueError, match=message):
        rg.RatioGAN(rg.networks.dense((2,))[0], critic(last=last()))


def test_an_audits_critic_must_give_one_number():
    with pytest.raises(ValueError, match="one number per sample"):
        rg.audit(*np.random.RandomState(0).randn(2, 20, 2), rg.Critic(network=critic(last=[layers.Dense(3)])))


@pytest.mark.parametrize("shape", [(32, 32, 3), (28, 28, 1), (45, 70, 3), (256, 256, 3), (3, 3, 1)])
def test_the_residual_pair_fits_any_size_and_judges_samples_alone(shape):
    generator, discriminator = rg.networks.resnet(shape, 4, 2)
    assert generator.output_shape[1:] == shape and is_samplewise(discriminator)
    images = generator(np.random.RandomState(0).randn(3, 4))
    np.testing.assert_allclose(discriminator(images, training=True)[:1], discriminator(images[:1]), atol=1e-5)
