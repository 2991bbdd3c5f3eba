"""What a Keras user does without thinking. Each thing works, or is refused with a reason."""

import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import ratio_gan as rg
from ratio_gan.audits.critic import ByNetwork
from ratio_gan.errors import InputError
from ratio_gan.storage.logs import read_rows
from tests.helpers import IMAGES, ROOT, pooled, small_gan, state, unpack_release


@pytest.mark.parametrize(
    ("habit", "reason"),
    [
        (lambda gan: gan.fit(IMAGES, sample_weight=np.ones(40)), "no sample or class weights"),
        (lambda gan: gan.fit(IMAGES, class_weight={0: 2}), "no sample or class weights"),
        (lambda gan: gan.fit([(IMAGES, np.zeros(40), np.ones(40))]), "no sample weights"),
        (lambda gan: gan.evaluate(IMAGES, sample_weight=np.ones(40)), "no sample or class weights"),
        (lambda gan: gan.fit([IMAGES], np.zeros(40)), "y goes with an array"),
        (lambda gan: gan.fit(rg.data.batches(IMAGES, 8), batch_size=16), "comes in batches of 8"),
        (lambda gan: gan.fit([IMAGES], shuffle=True), "their own order"),
        (lambda gan: gan.fit([IMAGES], validation_split=0.5), "takes an array"),
        (lambda gan: gan.fit(IMAGES, validation_freq=2), "need validation_data"),
        (lambda gan: gan.compile(metrics=["accuracy"]), "rg.callbacks.Quality"),
        (lambda gan: gan.compile(loss_weights=[1]), "one loss"),
        (lambda gan: gan.compile(optimizer="adam"), "two optimizers"),
        (lambda gan: gan.compile(keras.optimizers.Adam()), "two optimizers"),
        (lambda gan: (setattr(gan.discriminator, "trainable", False), gan.fit(IMAGES)), "no trainable weights"),
        (lambda gan: (setattr(gan.generator.layers[0], "trainable", False), gan.fit(IMAGES)), "compile.. again"),
    ],
)
def test_refusals(habit, reason):
    with pytest.raises(InputError, match=reason):
        habit(small_gan())


def test_setting_the_rate_sets_both():
    gan = small_gan()
    gan.train_on_batch(IMAGES)
    before = [weight.numpy() for weight in gan.trainable_weights]
    gan.optimizer.learning_rate = 0.0
    gan.train_on_batch(IMAGES)
    assert all(np.array_equal(old, new.numpy()) for old, new in zip(before, gan.trainable_weights, strict=True))


def test_validation_as_keras_has_it():
    heard = []

    class Listener(keras.callbacks.Callback):
        def on_test_batch_end(self, batch, logs):
            heard.append(batch)

        def on_test_end(self, logs):
            heard.append(logs["loss"])

    gan, plain = small_gan(), small_gan()
    options = {"batch_size": 4, "epochs": 4, "verbose": 0}
    logs = gan.fit(IMAGES, validation_split=0.25, validation_freq=2, callbacks=[Listener()], **options).history
    plain.fit(IMAGES[:30], **options)
    np.testing.assert_array_equal(state(gan), state(plain))
    assert heard == [0, 1, 2, logs["val_loss"][0], 0, 1, 2, logs["val_loss"][1]] and len(logs["loss"]) == 4
    found = gan.evaluate(IMAGES[30:], batch_size=4, verbose=0, return_dict=True)
    assert found["loss"] == logs["val_loss"][1] and list(found.values()) == gan.evaluate(
        IMAGES[30:], None, 4, return_dict=False
    )
    for values in (found, gan.test_on_batch(IMAGES), gan.train_on_batch(IMAGES, return_dict=True)):
        assert {type(value) for value in values.values()} == {float}
    np.testing.assert_allclose(gan.predict(gan.latent(3, 0), verbose=0), gan.sample(3), atol=1e-6)


def test_evaluate_counts_each_row_once():
    """G = 0 and D(x) = x, so the Wasserstein loss is the mean of the data."""
    networks = [keras.Sequential([keras.Input((1,)), layers.Dense(1, kernel_initializer=k)]) for k in ("zeros", "ones")]
    gan, rows = rg.RatioGAN(*networks), np.arange(65.0)[:, None] ** 2
    gan.compile("Wasserstein", None, discriminator_steps=3)
    for source in (rows, rg.data.batches(rows, 64), tf.data.Dataset.from_tensor_slices(rows).batch(64)):
        assert gan.evaluate(source)["discriminator_loss"] == pytest.approx(rows.mean())


def test_the_manual_s_early_stopping():
    [line] = re.findall(r"`(keras.callbacks.EarlyStopping\(.*?\))`", (ROOT / "docs/training.md").read_text())
    gan = small_gan(generator_optimizer=keras.optimizers.SGD(0.0))
    gan.fit(IMAGES, epochs=20, verbose=0, callbacks=[eval(line), rg.callbacks.Quality(IMAGES, 9, pooled)])
    assert gan.step == 4


def test_a_fit_with_no_steps_left_logs_nothing():
    gan = small_gan()
    gan.train_on_batch(IMAGES)
    assert gan.fit(IMAGES, max_steps=gan.step, verbose=0).history == {}


def test_an_odd_interval_adds_only_its_own_steps(cli):
    cli("train --data ring --run_dir run --width 2 --steps 30 --log_every 10 --eval_every 11 --eval_samples 9")
    rows = read_rows(Path("run/metrics.jsonl"))
    assert [(row["step"], "w1" in row) for row in rows] == [
        (10, False),
        (11, True),
        (20, False),
        (22, True),
        (30, True),
    ]


def test_a_report_lists_what_applied(cli):
    rg.sweep(data="ring", sweep_dir="it", losses="B2", seeds=0, steps=1, width=2, eval_samples=9, audit_samples=0)
    tables = rg.report("it").with_name("tables.md").read_text()
    assert "| network | dense |" in tables and "Modes covered" in tables
    assert not re.search(r"\| (batch._norm|augment|clip._limit|audit._steps) ", tables)


@pytest.mark.parametrize("kinds", [["Log"], ["Checkpoint"], ["Log", "Checkpoint", "Previews"]])
def test_runs_of_callbacks_can_be_reported_on(kinds, cli):
    for loss, weight in (("A1a", 1.0), ("B2", 2.0)):
        callbacks = [getattr(rg.callbacks, kind)(f"all/{loss}") for kind in kinds]
        gan = small_gan(loss=loss, penalty=rg.penalties.MaxGradient(weight))
        gan.fit(IMAGES, epochs=2, verbose=0, callbacks=[*callbacks, rg.callbacks.Quality(IMAGES, 9, pooled)])
    assert "1 finished" in cli("report --run_dir all/B2") and "2 finished" in cli("report --sweep_dir all")
    tables = Path("all/report/tables.md").read_text()
    assert "| B2 | 2 | 4 | 0 |" in tables and ("## KID" in tables) == ("Log" in kinds)


def test_so_can_the_release_s(cli):
    unpack_release()
    cli("report --run_dir python")
    assert "| A1a | 1 | 1 |" in Path("python/report/tables.md").read_text()


def test_a_frozen_part_of_a_critic_or_an_estimator_keeps_its_weights():
    random = np.random.RandomState(0)
    pretrained = keras.Sequential([keras.Input((1,)), layers.Dense(3, "tanh")])
    pretrained.trainable = False
    network = keras.Sequential([keras.Input((1,)), pretrained, layers.Dense(1)])
    top, bottom = random.randn(500, 1) + 2, random.randn(500, 1)
    critic = rg.Critic(500, 200, network=network, learning_rate=0.05)
    rg.RatioEstimator(network=network, folds=2, max_steps=600).fit(top, bottom).save("estimator")
    pool = critic.pool(bottom, top)
    for fitted in (ByNetwork(critic, pool.space).fit(pool).network, keras.models.load_model("estimator/network.keras")):
        frozen = [weight.numpy() for weight in fitted.non_trainable_weights if tuple(weight.shape) == (1, 3)]
        assert len(frozen) == 2 and all(np.array_equal(one, pretrained.get_weights()[0]) for one in frozen)
