import keras
import numpy as np
import pytest
import tensorflow as tf

import ratio_gan as rg
from ratio_gan import augmentation
from tests.helpers import IMAGES, state

RANDOM = np.random.RandomState(0)
COLOUR = RANDOM.rand(3, 16, 8, 3).astype(np.float32)
DRAWS = RANDOM.rand(3, augmentation.DRAWS).astype(np.float32)


def only(change, *amounts):
    """One change of the five, by these amounts in [−1, 1]."""
    draws = np.full((3, augmentation.DRAWS), 0.9, np.float32)
    draws[:, change] = 0
    start = 5 + change + (change == 4)
    draws[:, start : start + len(amounts)] = (np.array(amounts) + 1) / 2
    return np.asarray(rg.Augmentation(0.5)(COLOUR, draws))


def test_each_change_is_what_it_says():
    np.testing.assert_allclose(rg.Augmentation(0)(COLOUR, DRAWS), COLOUR, atol=1e-6)
    np.testing.assert_allclose(only(0, -1), COLOUR - 0.25, atol=1e-6)
    np.testing.assert_allclose(only(1, -1), COLOUR.mean(3, keepdims=True).repeat(3, 3), atol=1e-6)
    np.testing.assert_allclose(only(2, 1).std((1, 2, 3)), 1.5 * COLOUR.std((1, 2, 3)), atol=1e-6)
    shifted, cut = np.full_like(COLOUR, 0.5), COLOUR.copy()
    shifted[:, :-2, 1:], cut[:, 4:12, :2] = COLOUR[:, 2:, :-1], 0.5
    np.testing.assert_allclose(only(3, 1, -1), shifted, atol=1e-6)
    np.testing.assert_allclose(only(4, 0, -1), cut, atol=1e-6)


@pytest.mark.parametrize("xla", [False, True])
def test_second_derivatives_pass_through(xla):
    layer, x = rg.Augmentation(1.0), tf.constant(COLOUR)

    @tf.function(jit_compile=xla, autograph=False)
    def slope_and_its_gradient(x):
        [first] = tf.gradients(layer(x, DRAWS) ** 2, x)
        return tf.reduce_sum(first**2), tf.gradients(first**2, x)[0]

    # The slope is quadratic in x, so a central difference is exact.
    direction = np.random.RandomState(1).randn(*x.shape).astype(np.float32)
    (ahead, _), (behind, _), (_, gradient) = (slope_and_its_gradient(x + step * direction) for step in (1, -1, 0))
    assert np.sum(gradient * direction) == pytest.approx(float(ahead - behind) / 2, rel=1e-3)


@pytest.mark.parametrize("offset", [0, 100])
def test_strength_rises_when_real_samples_are_all_low_and_falls_otherwise(offset):
    layer, (low, high) = rg.Augmentation(), np.random.RandomState(0).randn(2, 1000).astype(np.float32) + offset
    layer.adapt(low, high + 10)
    assert layer.strength.numpy() == pytest.approx(0.04)
    layer.adapt(low + 10, high)
    assert layer.strength.numpy() == 0
    fixed = rg.Augmentation(0.3)
    fixed.adapt(low, high + 10)
    assert fixed.strength.numpy() == pytest.approx(0.3)


def test_an_augmented_mirrored_run_resumes_exactly(cli):
    np.save("x.npy", IMAGES[:4] // 4)
    line = "train --data x.npy --width 2 --eval_samples 0 --mirror --run_dir"
    assert "adaptive augmentation, mirrored" in cli(f"{line} whole --steps 40")
    cli(f"{line} parts --steps 20")
    cli(f"{line} parts --steps 40")
    assert rg.load("whole").augmentation.strength.numpy() > 0.01
    np.testing.assert_array_equal(state(rg.load("parts")), state(rg.load("whole")))


def test_both_sides_are_changed_and_the_generator_learns_through_it():
    seen = []

    class Spy(keras.Layer):
        def call(self, x):
            seen.append(np.asarray(x))
            return x

        def compute_output_shape(self, shape):
            return shape

    white = keras.layers.Dense(64, "sigmoid", kernel_initializer="zeros", bias_initializer="ones")
    generator = keras.Sequential([keras.Input((2,)), white, keras.layers.Reshape((8, 8, 1))])
    discriminator = keras.Sequential([keras.Input((8, 8, 1)), Spy(), keras.layers.Flatten(), keras.layers.Dense(1)])
    gan = rg.RatioGAN(generator, discriminator, augmentation=rg.Augmentation(1.0), samplewise=False)
    gan.compile(penalty=None, run_eagerly=True)
    gan.train_on_batch(np.ones((4, 8, 8, 1)))
    assert len(seen) == 3 and all((batch == 0.5).any(axis=(1, 2, 3)).all() for batch in seen)
    assert (white.bias.numpy() != 1).any()


def test_mirroring_flips_about_half_and_leaves_the_data_alone():
    images = np.tile(np.arange(4, dtype=np.uint8), (10, 4, 1))[..., None]
    batch = next(iter(rg.data.batches(images, 1000, mirror=True)))
    assert {tuple(row) for row in batch[:, 0, :, 0]} == {(0, 1, 2, 3), (3, 2, 1, 0)}
    assert 0.45 < np.mean(batch[:, 0, 0] == 3) < 0.55 and not images[:, :, 0].any()
