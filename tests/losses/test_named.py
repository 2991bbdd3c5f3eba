import keras
import numpy as np
import pytest
import tensorflow as tf

import ratio_gan as rg
from tests.losses.laws import RATIOS, check_laws, raw_at
from tests.losses.table import TABLE, WITH_RATIO


def test_the_table_is_the_catalogue():
    assert list(TABLE) == list(rg.losses.NAMED)


@pytest.mark.parametrize("name", WITH_RATIO)
def test_laws(name):
    loss = rg.losses.get(name).in_float64()
    check_laws(loss)
    raw = np.array([raw_at(loss, r) for r in RATIOS])
    np.testing.assert_allclose(loss.link(raw), TABLE[name][0](RATIOS), atol=1e-9)


def test_the_printed_b1a_breaks_the_laws():
    class Printed(rg.losses.B1a):
        def _psi(self, a):
            return keras.ops.exp(a)

    with pytest.raises(AssertionError, match="no interior maximum"):
        check_laws(Printed())


@pytest.mark.parametrize("name", TABLE)
def test_values_equal_the_table(name):
    loss, (_, link, phi, psi) = rg.losses.get(name), TABLE[name]
    raw = np.r_[np.linspace(-12, 12, 49)]
    for found, expected in ((loss.link, link(raw)), (loss.phi, phi(link(raw))), (loss.psi, psi(link(raw)))):
        assert found(raw).dtype == "float32"
        np.testing.assert_allclose(found(raw), expected, rtol=1e-5, atol=1e-7)
    np.testing.assert_array_equal(loss.minimax(raw), loss.psi(raw))
    np.testing.assert_array_equal(loss.non_saturating(raw), -loss.phi(raw))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("name", TABLE)
def test_extreme_outputs_are_finite(name, dtype, policy):
    policy(dtype if dtype == "float32" else f"mixed_{dtype}")
    raw = tf.constant([-30.0, 30, -30, 30], dtype)
    with tf.GradientTape() as tape:
        tape.watch(raw)
        value = rg.losses.get(name)(np.array([0, 0, 1, 1]), raw)
    assert value.dtype == "float32" and np.isfinite(value)
    assert dtype == "float16" or np.isfinite(np.asarray(tape.gradient(value, raw), np.float32)).all()


def test_an_overflow_in_the_other_label_s_term_does_no_harm():
    raw = tf.constant([[200.0], [-200.0]])
    with tf.GradientTape() as tape:
        tape.watch(raw)
        value = rg.losses.B1a(reduction="sum")(np.array([1, 0]), raw)
    np.testing.assert_allclose(tape.gradient(value, raw), [[-1], [0]])
    np.testing.assert_allclose(rg.losses.A1a().log_ratio([-200.0]), [-200])


def test_b2_is_binary_cross_entropy():
    labels, raw = np.array([[0.0], [1], [0.3]]), np.array([[0.5], [-2], [1]])
    expected = keras.losses.BinaryCrossentropy(from_logits=True, reduction=None)(labels, raw)
    np.testing.assert_allclose(rg.losses.B2(reduction=None)(labels[:, 0], raw), expected, rtol=1e-6)


def test_a_plain_classifier_learns_the_ratio_and_reloads():
    random = np.random.default_rng(0)
    labels = np.arange(8000) % 2
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile(keras.optimizers.SGD(0.5), rg.losses.Exponential())
    model.fit(random.normal(labels)[:, None], labels, batch_size=8000, epochs=60, verbose=0)
    model.save("classifier.keras")
    model = keras.models.load_model("classifier.keras")
    x = np.array([[-1.0], [2.0]])
    np.testing.assert_allclose(model.loss.log_ratio(model(x)), x - 0.5, atol=0.1)


@pytest.mark.parametrize("name", TABLE)
def test_serialisation_and_has_ratio(name):
    loss = keras.losses.deserialize(keras.losses.serialize(rg.losses.get(name.lower())))
    assert type(loss).__name__ == name and loss.has_ratio == (name in WITH_RATIO)
    if not loss.has_ratio:
        with pytest.raises(ValueError, match="no ratio"):
            loss.log_ratio([0.0])


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'Wasserstein'"):
        rg.losses.get("Wasserstien")
