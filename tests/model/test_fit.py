import csv
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import ratio_gan as rg
from tests.helpers import IMAGES, pooled, python, small_gan, state

BATCHES = rg.data.batches(IMAGES, 16)


def trained(data, **options):
    gan = small_gan()
    gan.fit(data, verbose=0, **options)
    return gan


def test_every_form_of_the_same_batches_gives_the_same_weights():
    expected = state(trained(IMAGES, batch_size=10, shuffle=False, epochs=2))
    labelled = tf.data.Dataset.from_tensor_slices((IMAGES, np.arange(40))).batch(10)
    floats = np.split(IMAGES.astype("float32") / 255, 4)
    for data, options in [
        (labelled, {}),
        (labelled.filter(lambda *_: True), {}),  # of unknown length
        (labelled.repeat(), {"steps_per_epoch": 4}),
        ((batch for batch in floats * 2), {"steps_per_epoch": 4}),
        (IMAGES[..., 0], {"batch_size": 10, "shuffle": False}),
    ]:
        np.testing.assert_array_equal(state(trained(data, epochs=2, **options)), expected)


def test_a_short_last_batch_and_a_short_last_group_train():
    gan = small_gan(discriminator_steps=2)
    gan.fit(tf.data.Dataset.from_tensor_slices(IMAGES).batch(16).filter(lambda _: True), epochs=2, verbose=0)
    assert gan.step == 4


def test_fewer_images_than_one_batch_train():
    assert trained(IMAGES, batch_size=128, epochs=2).step == 2


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: IMAGES / 127.5 - 1, r"in \[-1, 1\]"),
        (lambda: tf.data.Dataset.from_tensor_slices(IMAGES.astype("float32")).batch(8), r"in \[0, 255\]"),
        (lambda: [IMAGES / 255, IMAGES / 100], r"in \[0, 2.55\]"),
        (lambda: tf.data.Dataset.from_tensor_slices(IMAGES), "in batches"),
        (lambda: tf.data.Dataset.from_tensor_slices(IMAGES).batch(64, drop_remainder=True), "no batches"),
        (lambda: iter([IMAGES]), "ran out"),
        (lambda: np.full((4, 8, 8, 1), np.nan), "NaN"),
    ],
)
def test_bad_data_is_named(data, message):
    with pytest.raises(rg.errors.InputError, match=message):
        trained(data(), epochs=2)


def test_stock_callbacks_need_no_manual_build():
    gan = small_gan()
    gan.save("untrained.keras")
    history = gan.fit(
        BATCHES,
        epochs=9,
        validation_data=IMAGES,
        callbacks=[
            keras.callbacks.ModelCheckpoint("model.keras"),
            keras.callbacks.ModelCheckpoint(
                "best.weights.h5", "kid", save_best_only=True, save_weights_only=True, mode="min"
            ),
            keras.callbacks.BackupAndRestore("backup"),
            keras.callbacks.EarlyStopping(min_delta=100, patience=2),
            keras.callbacks.TensorBoard("board"),
            keras.callbacks.CSVLogger("log.csv"),
            keras.callbacks.TerminateOnNaN(),
            keras.callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2),
            rg.callbacks.Quality(IMAGES, 20, pooled),
        ],
    ).history
    assert len(history["val_loss"]) == 3 and rg.load("model.keras").step == 9 and rg.load("untrained.keras").step == 0
    assert Path("best.weights.h5").exists() and list(Path("board/train").glob("events*"))
    rows = list(csv.DictReader(Path("log.csv").read_text().splitlines()))
    assert [float(row["kid"]) for row in rows] == history["kid"]
    assert [float(optimizer.learning_rate.numpy()) for optimizer in gan.optimizer.optimizers] == pytest.approx(
        [2e-3 / 8] * 2
    )


def test_terminate_on_nan_sees_a_failure():
    gan = small_gan()
    gan.discriminator.layers[-1].bias.assign([np.nan])
    gan.fit(
        BATCHES,
        epochs=3,
        verbose=0,
        callbacks=[keras.callbacks.TerminateOnNaN(), rg.callbacks.Quality(IMAGES, 9, pooled)],
    )
    assert gan.step == 1


def test_backup_and_restore_resumes_exactly():
    def crash(epoch, logs):
        if epoch == 2:
            raise MemoryError

    whole, resumed = small_gan(dropout=True), small_gan(dropout=True)
    whole.fit(BATCHES, epochs=4, verbose=0)
    backup = keras.callbacks.BackupAndRestore("backup")
    with pytest.raises(MemoryError):
        small_gan(dropout=True).fit(
            BATCHES, epochs=4, verbose=0, callbacks=[backup, keras.callbacks.LambdaCallback(crash)]
        )
    resumed.fit(BATCHES, epochs=4, verbose=0, callbacks=[backup])
    np.testing.assert_array_equal(state(resumed), state(whole))


@pytest.mark.parametrize(
    "load",
    [
        "import ratio_gan as rg; load = rg.load",
        "from ratio_gan import RatioGAN; from keras.models import load_model as load",
    ],
)
def test_a_saved_model_continues_bit_for_bit_in_a_new_process(load):
    gan = small_gan(dropout=True, loss="A2", penalty=rg.penalties.MaxGradient(2.0, "raw"), discriminator_steps=2)
    gan.fit(BATCHES, steps_per_epoch=3, verbose=0)
    gan.save("half.keras")
    gan.fit(BATCHES, steps_per_epoch=3, verbose=0)
    python(
        f"{load}\ngan = load('half.keras')\n"
        "from tests.helpers import *\n"
        "gan.fit(rg.data.batches(IMAGES, 16), steps_per_epoch=3)\n"
        "np.save('state.npy', state(gan))"
    )
    np.testing.assert_array_equal(np.load("state.npy"), state(gan))


def test_an_uncompiled_model_saves_and_loads():
    gan = rg.RatioGAN(*rg.networks.dcgan((8, 8, 1), 4, 2, batch_norm=True))
    gan.save("model.keras")
    np.testing.assert_array_equal(rg.load("model.keras").sample(2), gan.sample(2))


def test_a_file_that_holds_code_is_refused():
    generator = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2), keras.layers.Lambda(lambda x: x)])
    rg.RatioGAN(generator, rg.networks.dense((2,))[1]).save("model.keras")
    with pytest.raises(rg.errors.InputError, match="could not be opened"):
        rg.load("model.keras")
