"""Convolutions in Toom-Cook form against the stock ones."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import ops

import ratio_gan as rg
from ratio_gan.backend import tensorflow, toom_cook
from tests.helpers import state


def derivatives(function, x, kernel):
    """The value, both gradients, and those of a gradient penalty."""
    with tf.GradientTape() as outer:
        outer.watch([x, kernel])
        with tf.GradientTape() as inner:
            inner.watch([x, kernel])
            value = function(x, kernel)
            bent = tf.sin(value)
        gradients = inner.gradient(bent, [x, kernel])
        penalty = tf.reduce_sum(gradients[0] ** 2)
    return value, *gradients, *outer.gradient(penalty, [x, kernel])


@pytest.mark.parametrize("size", [(1, 1), (4, 4), (8, 8), (7, 13), (16, 10), (31, 32)])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("transposed", [False, True])
def test_values_and_two_orders_of_derivatives_agree(size, stride, transposed):
    x = tf.random.stateless_normal((3, *size, 5 if transposed else 6), (0, 1))
    kernel = tf.random.stateless_normal((stride + 2, stride + 2, 6, 5), (0, 2)) / 10
    stock, ours = (ops.conv_transpose, toom_cook.convolve_transposed) if transposed else (ops.conv, toom_cook.convolve)
    exact = derivatives(lambda *given: stock(*given, stride, "same"), tf.cast(x, "float64"), tf.cast(kernel, "float64"))
    for expected, found in zip(exact, derivatives(ours, x, kernel), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def trained(*calls):
    keras.utils.set_random_seed(0)
    gan = rg.RatioGAN(*rg.networks.resnet((16, 16, 1), 4, 64, spectral_norm=True))
    gan.compile("A1a", rg.penalties.MaxGradient(1.0), keras.optimizers.SGD(0.01), keras.optimizers.SGD(0.01))
    batches = rg.data.batches(np.random.RandomState(0).rand(64, 16, 16, 1), 64)
    for steps in calls:
        gan.fit(batches, steps_per_epoch=steps, verbose=0)
    return gan


def test_a_step_uses_the_form_and_an_export_does_not(monkeypatch):
    monkeypatch.setattr(tensorflow, "_LEAST", toom_cook.Least(64, 64))
    used = set()

    def noting(function):
        return lambda x, kernel: used.add((function.__name__, kernel.shape[0])) or function(x, kernel)

    for name in ("convolve", "convolve_transposed"):
        monkeypatch.setattr(toom_cook, name, noting(getattr(toom_cook, name)))
    gan = trained(2)
    assert used == {("convolve", 3), ("convolve", 4), ("convolve_transposed", 4)}
    np.testing.assert_array_equal(state(trained(1, 1)), state(gan))
    used.clear()
    monkeypatch.setattr(toom_cook._Form, "wins", lambda *_: True)
    gan.export("exported")
    assert not any("call" in vars(layer) for layer in gan.generator.layers) and not used
    monkeypatch.setattr(toom_cook._Form, "wins", lambda *_: False)
    np.testing.assert_allclose(state(trained(2)), state(gan), atol=1e-4)
