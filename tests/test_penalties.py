import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

import ratio_gan as rg
from ratio_gan.penalties import R1, R2, WGANGP, Judge, MaxGradient
from tests.helpers import IMAGES, small_gan, state

SHAPES = [(3,), (4, 3), (4, 4, 3)]


def identity(raw):
    return raw


def inputs(shape):
    random = np.random.RandomState(0)
    real, generated = random.rand(2, 5, *shape).astype("float32")
    return real, generated, random.rand(5, *[1] * len(shape)).astype("float32")


def linear(weights):
    return lambda x: ops.sum(x * weights, axis=tuple(range(1, x.ndim)))


@pytest.mark.parametrize("samplewise", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("slope", [0.0, 3.0])
def test_a_linear_judge_of_known_slope(slope, shape, samplewise):
    weights = tf.Variable(np.full(shape, slope / np.sqrt(np.prod(shape)), "float32"))
    with tf.GradientTape() as tape:
        value = MaxGradient(2.0)(Judge(linear(weights), identity, samplewise), *inputs(shape))
    np.testing.assert_allclose(value, 2 * slope**2, rtol=1e-5)
    np.testing.assert_allclose(tape.gradient(value, weights), 4 * weights, rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("slope", [0.0, 0.5, 3.0])
def test_the_other_penalties_of_a_linear_judge(slope, shape):
    weights = tf.Variable(np.full(shape, slope / np.sqrt(np.prod(shape)), "float32"))
    for penalty, expected in [
        (WGANGP(2.0), 2 * (slope - 1) ** 2),
        (WGANGP(2.0, one_sided=True), 2 * max(slope - 1, 0) ** 2),
        (R1(2.0), slope**2),
        (R2(2.0), slope**2),
    ]:
        with tf.GradientTape() as tape:
            value = penalty(Judge(linear(weights), identity), *inputs(shape))
        np.testing.assert_allclose(value, expected, rtol=1e-5)
        assert np.isfinite(tape.gradient(value, weights)).all()


def test_each_penalty_looks_at_its_own_points():
    real, generated, mix = inputs((3,))
    judge = Judge(lambda x: ops.sum(x**2, axis=1) / 2, identity)
    for penalty, expected in [
        (R1(2.0), (real**2).sum(1).mean()),
        (R2(2.0), (generated**2).sum(1).mean()),
        (WGANGP(1.0), ((np.linalg.norm(real + mix * (generated - real), axis=1) - 1) ** 2).mean()),
    ]:
        np.testing.assert_allclose(penalty(judge, real, generated, mix), expected, rtol=1e-5)


def test_spectral_normalisation_divides_by_the_top_singular_value_and_is_differentiated():
    keras.utils.set_random_seed(0)
    layer = rg.networks.SpectralNorm(keras.layers.Dense(3))
    for _ in range(200):
        layer(np.eye(5), training=True)
    kernel = layer.layer.kernel.numpy()
    with tf.GradientTape() as tape:
        effective = layer(np.eye(5))
    np.testing.assert_allclose(effective, kernel / np.linalg.norm(kernel, 2), atol=1e-5)
    # The output ignores the kernel's scale, so the gradient has no part along the kernel.
    gradient = tape.gradient(effective, layer.layer.kernel).numpy()
    assert abs((gradient * kernel).sum()) < 1e-4 < abs(gradient).max()


@pytest.mark.parametrize("on", ["link", "raw"])
def test_the_maximum_is_over_mixed_samples_and_sees_the_link(on):
    real, generated, mix = inputs((3,))
    mixed = (1 - mix) * real + mix * generated
    judge = Judge(lambda x: ops.sum(x**2, axis=1) / 2, ops.exp)
    factor = np.exp((mixed**2).sum(1)) if on == "link" else 1
    expected = (factor * (mixed**2).sum(1)).max()
    np.testing.assert_allclose(MaxGradient(1.0, on)(judge, real, generated, mix), expected, rtol=1e-5)


@pytest.mark.parametrize("name", rg.losses.NAMED)
def test_the_steepest_sample_alone_gives_the_whole_batch_s_gradients(name):
    keras.utils.set_random_seed(0)
    _, network = rg.networks.dcgan((8, 8, 3), width=4)

    def gradients(samplewise):
        with tf.GradientTape() as tape:
            value = MaxGradient(10.0)(Judge(network, rg.losses.get(name).link, samplewise), *inputs((8, 8, 3)))
        found = tape.gradient(value, network.trainable_weights)
        return np.concatenate([np.ravel(part) for part in found if part is not None])

    whole = gradients(False)
    np.testing.assert_allclose(gradients(True), whole, atol=1e-5 * np.abs(whole).max())


def test_an_all_zero_discriminator_trains():
    gan = small_gan()
    gan.discriminator.set_weights([np.zeros_like(weight) for weight in gan.discriminator.get_weights()])
    history = gan.fit(IMAGES, verbose=0).history
    assert history["penalty"] == [0] and np.isfinite(state(gan)).all()


@pytest.mark.parametrize("weight", [-1, np.nan])
def test_a_bad_weight_is_refused(weight):
    with pytest.raises(ValueError, match="zero or more"):
        MaxGradient(weight)
