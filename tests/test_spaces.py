"""Samples that are not pixels in [0, 1] or plain vectors."""

import ast
import collections
import json
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
from keras import layers

import ratio_gan as rg
from ratio_gan.spaces import Numbers, Pixels
from tests.helpers import ROOT, pooled

RANDOM = np.random.RandomState(0)


def pair(shape, width=16, ending=None):
    keras.utils.set_random_seed(0)
    made = [layers.Dense(width, "relu"), layers.Dense(int(np.prod(shape)), ending), layers.Reshape(shape)]
    judged = [layers.Flatten(), layers.Dense(width, "relu"), layers.Dense(1)]
    return keras.Sequential([keras.Input((4,)), *made]), keras.Sequential([keras.Input(shape), *judged])


def trained(networks, data, steps=600, **options):
    gan = rg.RatioGAN(*networks, **options)
    gan.compile(penalty=rg.penalties.MaxGradient(1.0))
    gan.fit(data, steps_per_epoch=steps, verbose=0)
    return gan


def test_a_generator_that_ends_in_tanh(cli):
    dark = RANDOM.uniform(-0.7, -0.5, (200, 4, 4, 1))
    gan = trained(pair((4, 4, 1), ending="tanh"), dark, augmentation=rg.Augmentation(0.2))
    assert gan.space == Pixels((4, 4, 1), -1) and gan.sample(99).mean() == pytest.approx(-0.6, abs=0.1)
    gan.save("gan.keras")
    gan.export("export")
    for model in ("gan.keras", "export"):
        np.testing.assert_allclose(rg.load(model).sample(9), gan.sample(9), atol=1e-6)
        cli(f"sample --model {model} --count 9 --out a.npy")
        np.testing.assert_allclose(np.load("a.npy"), (gan.sample(9) + 1) * 127.5, atol=0.51)
    assert rg.metrics.Scorer(dark, 99, pooled)(gan).values["fid"] < 0.05


def test_a_run_gives_pixels_the_range_of_its_generator():
    def signed(shape):
        return pair(shape, ending="tanh")

    assert trained(signed((8, 8, 1)), RANDOM.randint(0, 256, (9, 8, 8), np.uint8), 1).space.low == -1
    options = {"steps": 1, "eval_samples": 0}
    assert rg.train(data=RANDOM.rand(9, 8, 8), network=signed, run_dir="a", **options).space.low == -1
    assert rg.train(data=RANDOM.uniform(-1, 1, (9, 8, 8)), width=2, run_dir="b", **options).space.low == 0


def test_bytes_in_a_table_keep_their_units_unless_the_generator_cannot_reach_them():
    answers = RANDOM.randint(1, 6, (500, 3), np.uint8)
    gan = trained(pair((3,)), answers)
    assert gan.sample(500).mean() == pytest.approx(3, abs=0.5) and rg.metrics.Scorer(answers)(gan).values["w1"] < 2
    flattened = trained(pair((3,), ending="sigmoid"), 50 * answers)
    assert flattened.sample(500).mean() == pytest.approx(150 / 255, abs=0.15)


@pytest.mark.parametrize("shape", [(20, 2), (64, 6)])
def test_signals_train_score_and_audit_as_numbers(shape, cli):
    np.save("signals.npy", 5 + np.sin(np.arange(shape[0])[:, None] + 6 * RANDOM.rand(60, 1, shape[1])))
    assert "arrays of numbers" in cli("inspect --data signals.npy")
    assert "W₁" in cli("train --data signals.npy --run_dir run --steps 2 --width 4 --eval_samples 30")
    assert json.loads(cli("audit --model run --count 60 --steps 2 --json"))["critic"] == "dense-128"
    assert rg.load("run/saved_model").sample(9).shape == (9, *shape) and rg.load("run").sample(9).min() > 1
    assert isinstance(trained(pair(shape), np.load("signals.npy"), 1).space, Numbers)


@pytest.mark.parametrize("way", ["command", "dense", "own"])
def test_timestamps_are_centred_first(way, cli):
    times = np.c_[1.7e9 + RANDOM.uniform(0, 60, 500), RANDOM.randn(500)]
    if way == "command":
        np.save("times.npy", times)
        cli("train --data times.npy --run_dir run --steps 600 --width 16")
        gan = rg.load("run")
    else:
        units = {"center": times.mean(0), "scale": times.std(0)}
        gan = trained(rg.networks.dense((2,), width=16, **units) if way == "dense" else pair((2,)), times, 2500)
    made = gan.sample(500)
    np.testing.assert_allclose(gan.predict(gan.latent(500, 0), verbose=0), made, atol=1e-3, rtol=0)
    gan.save_weights("a.weights.h5")
    gan.adopt(Numbers((2,)))
    gan.load_weights("a.weights.h5")
    assert made[:, 0].mean() - 1.7e9 == pytest.approx(30, abs=6) and made[:, 0].std() == pytest.approx(17, abs=6)
    gan.export("export")
    gan.export("a.onnx")
    for found in (
        rg.load("export").sample(500),
        *onnxruntime.InferenceSession("a.onnx").run(None, {"latent": gan.latent(500, 0)}),
    ):
        np.testing.assert_allclose(found, made, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (RANDOM.rand(5, 28, 28), Pixels((28, 28, 1))),
        (RANDOM.uniform(-1, 1, (5, 8, 8, 3)), Pixels((8, 8, 3), -1)),
        (RANDOM.rand(5, 100, 3), Numbers((100, 3))),
        (RANDOM.rand(5, 100, 8), Numbers((100, 8))),
        (RANDOM.randn(5, 12, 12), Numbers((12, 12))),
        (RANDOM.randn(5, 4, 4, 4, 2), Numbers((4, 4, 4, 2))),
    ],
)
def test_what_an_array_looks_like(values, expected):
    assert rg.spaces.of(values) == expected == rg.spaces.from_config(json.loads(json.dumps(expected.get_config())))


def test_no_two_classes_share_a_name_and_no_docstring_is_read():
    sources = [path.read_text() for path in Path(ROOT, "ratio_gan").rglob("*.py")]
    classes = [node.name for text in sources for node in ast.walk(ast.parse(text)) if isinstance(node, ast.ClassDef)]
    assert [name for name, count in collections.Counter(classes).items() if count > 1] == []
    assert not any("__doc__" in text for text in sources)
