import json
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import ratio_gan as rg
from tests.helpers import IMAGES, pooled, small_gan, state


def everything(every=None):
    return [
        rg.callbacks.Log("run"),
        rg.callbacks.Previews("run", every=every),
        rg.callbacks.Quality(IMAGES, 20, pooled, every=every),
        rg.callbacks.LikelihoodRatio(IMAGES),
    ]


def test_watching_a_run_does_not_change_it():
    plain, watched = small_gan(dropout=True), small_gan(dropout=True)
    plain.fit(IMAGES, epochs=3, verbose=0)
    watched.fit(IMAGES, epochs=3, verbose=0, callbacks=everything(), validation_data=IMAGES)
    np.testing.assert_array_equal(state(watched), state(plain))


def test_the_keras_logs_the_metrics_file_and_tensorboard_agree(capsys):
    history = small_gan().fit(IMAGES, epochs=5, steps_per_epoch=2, callbacks=everything(every=4)).history
    assert "(custom:pooled, 20 real against 20 generated)" in capsys.readouterr().out
    rows = [json.loads(line) for line in Path("run/metrics.jsonl").read_text().splitlines()]
    assert [row["ratio_error"] for row in rows] == history["ratio_error"]
    scored = [row for row in rows if "kid" in row]
    assert [(row["step"], row["kid"]) for row in scored] == list(zip([4, 8, 10], history["kid"], strict=True))
    assert {"features": "custom:pooled", "real_count": 20, "kid_error": None}.items() <= scored[0].items()

    board = EventAccumulator("run/tensorboard").Reload()
    assert [event.value for event in board.Scalars("kid custom:pooled 20 20")] == pytest.approx(history["kid"])
    assert [event.step for event in board.Images("samples")] == [0, 4, 8, 10]
    assert Image.open("run/samples/step-000000010.png").size == (78, 78)


def test_another_run_s_log_is_not_overwritten():
    small_gan().fit(IMAGES, verbose=0, callbacks=everything())
    with pytest.raises(ValueError, match="another run's log"):
        small_gan().fit(IMAGES, verbose=0, callbacks=everything())


def frozen_gan(loss, generator_slope=1.0):
    """G(z) = slope · z and a raw output of x, neither of which moves."""
    networks = [
        keras.Sequential(
            [keras.Input((1,)), keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(slope))]
        )
        for slope in (generator_slope, 1.0)
    ]
    gan = rg.RatioGAN(*networks)
    gan.compile(loss, None, keras.optimizers.SGD(0.0), keras.optimizers.SGD(0.0))
    return gan


@pytest.mark.parametrize("loss", ["B2", "Wasserstein"])
def test_online_readings_in_closed_form(loss):
    real, gan = np.log([[0.5], [3.0]]), frozen_gan(loss)
    logs = gan.fit(real, verbose=0, callbacks=[rg.callbacks.LikelihoodRatio(real)]).history
    generated = gan.latent(2, 0).mean()
    assert logs["discriminator_gap"] == pytest.approx([abs(real.mean() - generated)], rel=1e-5)
    if loss == "B2":
        assert logs["ratio_error"] + logs["ratio_variance"] == pytest.approx([2.5 / 2, 4.25 / 2])
    else:
        assert logs["discriminator_real"] + logs["discriminator_generated"] == pytest.approx([real.mean(), generated])
        assert "ratio_error" not in logs


def test_a_constant_generator_gets_one_warning(recwarn):
    real = np.arange(9.0)[:, None]
    for slope, expected in ((1.0, 0), (0.0, 1)):
        frozen_gan("B2", slope).fit(real, epochs=2, verbose=0, callbacks=[rg.callbacks.LikelihoodRatio(real)])
        assert sum(warning.category is rg.errors.CollapseWarning for warning in recwarn) == expected
