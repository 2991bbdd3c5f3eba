import io
import tarfile
from pathlib import Path

import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

import ratio_gan as rg
from ratio_gan import published
from ratio_gan.metrics import features, inception
from tests.helpers import pooled, python
from tests.server import serving

REFERENCE = np.load(Path(__file__).parent / "inception_v3_features.npz")
REAL, GENERATED = np.split(np.random.RandomState(0).randint(0, 256, (604, 8, 8, 1), np.uint8), [101])


@pytest.mark.parametrize("name", ["float32", "mixed_bfloat16"])
def test_inception_v3_equals_timm_s_at_any_batch_size_and_policy(name, policy):
    policy(name)
    features._built.cache_clear()
    network = rg.metrics.feature_network("inception-v3")
    assert network.name == "inception-v3"
    for batch_size in (1, 3):
        np.testing.assert_allclose(network(REFERENCE["images"], batch_size), REFERENCE["features"], atol=1e-3)
    grey = REFERENCE["images"][:1, ..., :1]
    np.testing.assert_allclose(network(grey), network(grey.repeat(3, -1)), atol=1e-5)


def test_the_network_of_2015_equals_pytorch_fid_s_on_the_same_weights():
    weights = safetensors.numpy.load_file(published.INCEPTION.download())
    found = inception.inception_v3(weights, of_2015=True)(
        inception.preprocess(REFERENCE["images"][:2] / np.float32(255))
    )
    expected = np.load(Path(__file__).with_name("pytorch_fid_features.npz"))["features"]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert np.abs(expected - REFERENCE["features"][:2]).max() > 0.1


def test_dinov2_equals_that_of_transformers():
    expected = np.load(Path(__file__).with_name("dinov2_features.npz"))["features"]
    np.testing.assert_allclose(rg.metrics.feature_network("dinov2")(REFERENCE["images"], 3), expected, atol=1e-3)


def test_local_weights():
    path = published.INCEPTION.download()
    assert rg.metrics.feature_network(f"inception-v3:{path}").name == "inception-v3"
    Path("page.safetensors").write_text("<html>")
    with pytest.raises(ValueError, match=r"is not the model\.safetensors"):
        rg.metrics.feature_network("inception-v3:page.safetensors")


def test_without_weights_training_fails_before_step_one_and_says_what_to_do(tmp_path):
    code = (
        "import sys; from ratio_gan.cli import main; sys.stderr = sys.stdout\n"
        "print(main(['train', '--data=fashion-mini', '--run_dir=run']))"
    )
    output = python(code, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "empty"))
    assert "--features inception-v3:PATH" in output and output.endswith("\n2\n")
    assert not list(Path("run").glob("[!.]*"))


def test_every_image_counts_at_any_batch_size():
    network = rg.metrics.feature_network(pooled)
    for batch_size in (1, 7, 64):
        np.testing.assert_allclose(network(GENERATED, batch_size), pooled(GENERATED / 255).reshape(503, 4), atol=1e-6)
    scores = rg.metrics.Scorer(REAL, 1000, pooled)(GENERATED)
    assert scores.protocol == {"features": "custom:pooled", "real_count": 101, "generated_count": 503}
    assert "custom:pooled, 101 real against 503 generated" in str(scores)


def test_a_keras_file_of_one_s_own(policy):
    def saved(name, shape, scale=1.0):
        pooling = [keras.layers.AveragePooling2D(4), keras.layers.Dropout(0.5), keras.layers.Rescaling(scale)]
        keras.Sequential([keras.Input(shape), *pooling], name="pooling").save(name)
        return f"keras:{name}"

    names = [saved("one.keras", (None, None, 1)), saved("twice.keras", (8, 8, 1), 2), saved("rgb.keras", (8, 8, 3))]
    policy("mixed_bfloat16")
    one, twice, colour = map(rg.metrics.feature_network, names)
    expected = pooled(REAL / 255).reshape(101, 4)
    np.testing.assert_allclose(one.cached(REAL), expected, atol=1e-6)
    np.testing.assert_allclose(twice.cached(REAL), 2 * expected, atol=1e-6)
    assert one.name.startswith("keras:pooling@") and one.name != twice.name
    with pytest.raises(ValueError, match=r"takes images of shape \(8, 8, 3\), but these have shape \(8, 8, 1\)"):
        rg.metrics.Scorer(REAL, features=colour)


def test_a_keras_file_that_cannot_serve():
    images = keras.Input((8, 8, 1))
    keras.Model(images, [images + 1, images + 2]).save("two.keras")
    Path("page.keras").write_text("<html>")
    for name, complaint in {
        "keras": "keras:FILE",
        "keras:two.keras": "one output",
        "keras:page.keras": "whole",
    }.items():
        with pytest.raises(ValueError, match=complaint):
            rg.metrics.feature_network(name)


def test_the_range_of_the_pixels():
    scorer = rg.metrics.Scorer(REAL, 1000, pooled)
    assert scorer(GENERATED / 255).values["fid"] == scorer(GENERATED).values["fid"]
    with pytest.raises(ValueError, match=r"in \[-1, 1\]"):
        scorer(GENERATED / 127.5 - 1)


def test_images_sorted_by_class_are_shuffled():
    images = np.repeat(np.array([0, 255], np.uint8), 1500)[:, None, None, None] * np.ones((2, 2, 1), np.uint8)
    assert abs(rg.metrics.Scorer(images, 3000, pooled)(images[::-1]).values["kid"]) < 0.02


def test_the_cache_follows_content():
    seen = []
    network = rg.metrics.FeatureNetwork("counting", lambda batch: seen.append(len(batch)) or pooled(batch), "weights")
    first = network.cached(REAL)
    np.testing.assert_array_equal(network.cached(REAL.copy()), first)
    assert sum(seen) == 101
    edited = REAL.copy()
    edited[50] = 0
    assert not network.cached(edited)[50].any()


@pytest.fixture
def module():
    """A SavedModel with the interface of TF-GAN's, whose pool_3 holds each channel's mean."""

    class Module(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec((None, 299, 299, 3))])
        def __call__(self, images):
            return {"pool_3": tf.reduce_mean(images, (1, 2), keepdims=True), "logits": images[:, 0, 0]}

    tf.saved_model.save(Module(), "module")
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.add("module", ".")
    return archive.getvalue()


def test_inception_2015_from_a_folder_and_from_a_hub(module, monkeypatch):
    images = np.array([0, 255], np.uint8)[:, None, None, None] * np.ones((8, 8, 1), np.uint8)
    expected = [[-1] * 3, [1] * 3]
    np.testing.assert_allclose(rg.metrics.feature_network("inception-2015:module")(images), expected)
    pages = {}
    with serving(pages) as url:
        monkeypatch.setattr(features, "TFGAN_MODULE", f"{url}/inception/1")
        for bad in (None, b"<html>Sign in</html>", module[: len(module) // 2]):
            pages["/inception/1?tf-hub-format=compressed"] = bad
            with pytest.raises(ValueError, match="inception-2015:FOLDER"):
                rg.metrics.feature_network("inception-2015")
        pages["/inception/1?tf-hub-format=compressed"] = module
        rg.metrics.feature_network("inception-2015")
    np.testing.assert_allclose(rg.metrics.feature_network("inception-2015")(images), expected)
