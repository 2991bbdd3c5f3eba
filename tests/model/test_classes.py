"""Conditional models, on three classes that are told apart by brightness."""

import json
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from PIL import Image

import ratio_gan as rg
from ratio_gan.cli import main
from ratio_gan.model.feed import draw
from ratio_gan.model.update import Contest
from ratio_gan.sampling import Sampler
from tests.helpers import IMAGES, python

LEVELS = {"dark": 50, "grå": 125, "light": 200}
NAMES = np.repeat(list(LEVELS), [60, 30, 30])
PIXELS = (np.array([LEVELS[name] for name in NAMES]) + np.random.RandomState(0).randint(-20, 20, (8, 8, 120))).T
TRAIN = "train --conditional --width 4 --latent_dim 4 --eval_samples 0 --augment none --precision float32"


def classified(samples):
    return np.abs(samples.mean((1, 2, 3))[:, None] - list(LEVELS.values())).argmin(axis=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conditional")
    np.savez(folder / "data.npz", x=PIXELS.astype(np.uint8), y=NAMES)
    assert main(f"{TRAIN} --data {folder}/data.npz --run_dir {folder}/run --steps 700".split()) == 0
    return folder / "run"


def test_samples_have_the_class_that_is_asked_for_or_the_datas_mix(run, cli):
    for index, name in enumerate(LEVELS):
        cli(f"sample --model {run} --label {name} --count 50 --out a.npy")
        assert np.mean(classified(np.load("a.npy")) == index) > 0.95
    cli(f"sample --model {run}/saved_model --label light --seeds 1-3 --interpolate 3 --out b.npy")
    assert classified(np.load("b.npy")).tolist() == [2] * 6
    assert np.bincount(classified(255 * rg.load(run).sample(2000))) == pytest.approx([1000, 500, 500], abs=70)
    assert "Did you mean 'dark'" in cli(f"sample --model {run} --label drak", status=2)
    assert Image.open(next((run / "samples").glob("*.png"))).size == (98, 98)


def test_exports_take_the_label(run):
    gan, saved = rg.load(run), tf.saved_model.load(str(run / "saved_model"))
    np.testing.assert_allclose(saved.sample(200, 3), gan.sample(200, 3), atol=1e-5)
    np.testing.assert_allclose(saved.sample_class(7, 3, 1), gan.sample(7, 3, "grå"), atol=1e-5)
    assert rg.load(run / "saved_model").classes == gan.classes
    with pytest.raises(tf.errors.InvalidArgumentError):
        saved.sample_class(1, 0, 3)

    gan.export("model.onnx", "onnx")
    gan.export("model.tflite", "litert")
    inputs = dict(zip(("latent", "label"), gan.latent(7, 0), strict=True))
    np.savez("inputs", **inputs)
    python(
        "import numpy as np; from ai_edge_litert.interpreter import Interpreter\n"
        "np.save('out', Interpreter('model.tflite').get_signature_runner()(**np.load('inputs.npz'))['output_0'])"
    )
    session = onnxruntime.InferenceSession("model.onnx")
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(gan.classes.names)
    for found in (np.load("out.npy"), session.run(None, inputs)[0]):
        np.testing.assert_allclose(found, gan.sample(7), atol=1e-5)


def test_an_audit_sees_wrong_classes_in_right_images():
    class Lookup(Sampler):
        space, latent_shape, classes = rg.spaces.Numbers((1,)), (1,), rg.data.Classes.equal(2)

        def __init__(self, swapped):
            self.swapped = swapped

        def generate(self, latent):
            return latent.values + 6 * (latent.labels != self.swapped)[:, None]

    labels = np.arange(1000) % 2
    real = np.random.RandomState(0).randn(1000, 1) + 6 * labels[:, None], labels
    right, wrong = (rg.audit(Lookup(swapped), real, rg.Critic(1000, 60)).divergences.js.value for swapped in (0, 1))
    assert right < 0.02 and wrong > 0.6


def test_auditing_and_refining_a_run(run, cli):
    found = json.loads(cli(f"audit --model {run} --count 100 --steps 5 --json --out audit"))
    assert found["critic"] == "thumbnails + texture + dcgan-16 of 3 classes" and "ratio_error" in found["online"]
    gan, data = rg.load(run), rg.data.read(run.parent / "data.npz")
    refined = rg.refine(gan, data.labelled(gan.classes), 3, rg.Critic(100, 5, network=gan.discriminator, warm=True))
    refined.export("refined")
    samples = rg.load("refined").sample(20, 1, "light")
    np.testing.assert_allclose(samples, refined.sample(20, 1, 2), atol=1e-5)
    assert (classified(255 * samples) == 2).all()


def test_fine_tuning_starts_from_the_parents_average_and_outlives_it(run, cli):
    parent = rg.load(run)
    for name, shade in zip(LEVELS, (0, 100, 250), strict=True):
        Path("photos", name).mkdir(parents=True)
        Image.new("L", (20, 30), shade).save(f"photos/{name}/a.png")
    line = f"train --data photos --init_from {run} --eval_samples 0 --learning_rate 0 --precision float32 --run_dir"
    assert "8×8 px" in cli(f"{line} same --conditional --steps 1")
    start = rg.load("same/checkpoints/step-000000000.keras")
    np.testing.assert_allclose(start.sample(9, 0, "dark"), parent.sample(9, 0, "dark"), atol=1e-6)
    np.testing.assert_allclose(*(gan.discriminate((IMAGES, np.ones(40, int))) for gan in (start, parent)), atol=1e-6)

    cli(f"{line} plain --steps 1")
    np.testing.assert_array_equal(rg.load("plain").discriminator.weights[0], parent.discriminator.weights[0])
    run.rename(run.with_name("gone"))
    try:
        assert "Resuming at step 1" in cli(f"{line} plain --steps 2")
    finally:
        run.with_name("gone").rename(run)
    assert "--width 4" in cli(f"{line} other --width 8", status=2)
    assert "same size" in cli(f"{line} other --image_size 16", status=2)
    parent.truncated(0.5).export("tame")
    assert "does not say how" in cli(f"{line} other --init_from tame", status=2)


@pytest.mark.parametrize("pair", [rg.networks.dcgan, rg.networks.resnet])
def test_the_steepest_sample_keeps_its_label(pair):
    keras.utils.set_random_seed(0)
    gan = rg.RatioGAN(*pair((8, 8, 1), 4, 2, classes=5), classes=5)
    gan.compile(penalty=rg.penalties.MaxGradient(100.0))
    drawn = tf.nest.map_structure(tf.constant, draw(gan, (IMAGES, np.arange(40) % 5), 0))

    def gradients():
        with tf.GradientTape() as tape:
            judge = gan._judge(drawn, True)
            contest = Contest(gan._real(drawn), gan._generated(drawn, judge).samples, drawn.mix)
            total = sum(gan._update().terms(judge, contest)[:2])
        return np.concatenate([np.ravel(one) for one in tape.gradient(total, gan.discriminator.trainable_weights)])

    assert gan.samplewise
    tuned = gradients()
    gan.samplewise = False
    np.testing.assert_allclose(tuned, gradients(), atol=1e-5 * np.abs(tuned).max())


def test_a_users_own_networks_with_embeddings():
    def network(size, outputs):
        x, label = keras.Input((size,)), keras.Input((), dtype="int32")
        hidden = keras.layers.Concatenate()([x, keras.layers.Embedding(2, 4)(label)])
        return keras.Model([x, label], keras.layers.Dense(outputs)(keras.layers.Dense(16, "tanh")(hidden)))

    keras.utils.set_random_seed(0)
    gan, labels = rg.RatioGAN(network(1, 1), network(1, 1), classes=2), np.arange(200) % 2
    gan.compile(penalty=rg.penalties.R1(1.0), generator_optimizer=keras.optimizers.Adam(3e-3, 0.0))
    values = np.random.RandomState(0).randn(200, 1) / 2 + 2 * labels[:, None] - 1
    gan.fit(values, labels, steps_per_epoch=1500, verbose=0)
    assert [gan.sample(500, label=label).mean() for label in (0, 1)] == pytest.approx([-1, 1], abs=0.4)
    for given, message in [
        (values, "is conditional"),
        ((values, labels + 1), "from 0 to 1"),
        ((values, values), "whole"),
    ]:
        with pytest.raises(ValueError, match=message):
            gan.fit(given, verbose=0)
    with pytest.raises(ValueError, match="built for 2 classes"):
        rg.RatioGAN(*rg.networks.dense((1,), classes=2), classes=np.int64(3))
    with pytest.raises(ValueError, match="has 2 inputs"):
        rg.RatioGAN(network(1, 1), network(1, 1))
