"""The pair for photos, and what it is made of."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers, ops

import ratio_gan as rg
from ratio_gan import backend, published
from ratio_gan.errors import InputError
from ratio_gan.networks import backbone, staged
from ratio_gan.networks.doubling import Doubling
from ratio_gan.networks.drawing import Grain, LiveSigmoid
from tests.helpers import python

PHOTOS = np.random.RandomState(0).randint(0, 256, (12, 36, 34, 3), np.uint8)
LABELS = np.arange(12) % 2
TRAIN = "train --data x.npy --width 2 --batch_size 2 --eval_samples 0 --precision float32"


def small(images=PHOTOS, classes=0, **options):
    keras.utils.set_random_seed(0)
    return rg.networks.projected(images.shape[1:], 4, 2, examples=images, classes=classes, head_width=2, **options)


def weights(*networks):
    return np.concatenate([np.ravel(weight) for network in networks for weight in network.trainable_weights])


def test_the_backbone_equals_timm_s():
    reference = np.load(Path(__file__).with_name("resnet18_features.npz"))
    image = reference["image"][None] / np.float32(255)
    x = keras.Input(image.shape[1:])
    for stage, found in enumerate(keras.Model(x, backbone.maps(x)[1:])(image), 1):
        np.testing.assert_allclose(found, reference[f"stage_{stage}"].reshape(found.shape), atol=1e-4)


def test_doubling_repeats_and_convolves_and_so_draws_no_grid():
    layer, x = Doubling(2), np.random.RandomState(0).randn(1, 5, 4, 3).astype(np.float32)
    found, taps = layer(x), layer.taps.numpy()[::-1, ::-1].swapaxes(2, 3)
    np.testing.assert_allclose(found, ops.conv(layers.UpSampling2D()(x), taps, padding="same"), atol=1e-5)
    assert np.ptp(np.asarray(layer(np.ones_like(x)))[0, 1:-1, 1:-1], axis=(0, 1)).max() < 1e-5


def test_each_latent_has_a_grain_of_its_own_that_changes_smoothly():
    keras.utils.set_random_seed(0)
    latent = np.random.RandomState(0).randn(40, 64).astype(np.float32)
    latent[1] = latent[0] + 0.02 * latent[1]
    grains = np.asarray(Grain()([np.zeros((40, 64, 64, 1), np.float32), latent])).reshape(40, -1)
    correlations = np.corrcoef(grains)
    assert correlations[0, 1] > 0.99 and np.abs(correlations[1:, 1:][np.triu_indices(39, 1)]).mean() < 0.05


def test_a_saturated_pixel_still_learns_and_is_drawn_as_by_a_sigmoid():
    layer, logits = LiveSigmoid(), np.float32([[-30, 0, 30]])
    found, slopes = backend.input_gradient(lambda x: layer(x, training=True), logits)
    np.testing.assert_allclose([found, layer(logits)], [[[0, 0.5, 1]]] * 2, atol=1e-6)
    assert np.min(slopes) > 0.01
    for values, pays in ((logits, True), (logits / 6, False)):
        layer(values, training=True)
        assert (float(sum(layer.losses)) > 0) == pays


def test_the_latent_and_the_class_learn_to_steer_every_level_and_not_only_the_first_grid():
    gan = rg.RatioGAN(*small(classes=2), classes=2)
    gan.compile(penalty=None)
    gan.fit((PHOTOS, LABELS), batch_size=4, steps_per_epoch=3, verbose=0)
    for name in ("first_grid", "by_class"):
        gan.generator.get_layer(name).kernel.assign(0 * gan.generator.get_layer(name).kernel)
    latents = np.float32([[1, 0, 0, 0], [0, 1, 0, 0], [1, 0, 0, 0]])
    first, *others = np.asarray(gan.generator((latents, np.int32([0, 0, 1]))))
    assert all(np.abs(other - first).max() > 1e-6 for other in others)


@pytest.mark.parametrize(
    ("loss", "penalty", "relativistic", "classes"), [("A1a", "max", False, 2), ("B2", ["r1", "r2"], True, 0)]
)
def test_one_pass_of_the_backbone_gives_the_plain_step(loss, penalty, relativistic, classes, monkeypatch):
    def change():
        gan = rg.RatioGAN(*small(classes=classes, thumbnail_gain=1), classes=classes)
        gan.compile(loss, penalty, keras.optimizers.SGD(1.0), keras.optimizers.SGD(0.1), relativistic=relativistic)
        frozen, before = gan.discriminator.get_layer("frozen"), weights(gan.generator, gan.discriminator)
        pretrained = frozen.get_weights()
        gan.fit((PHOTOS, LABELS), batch_size=4, steps_per_epoch=1, verbose=0)
        assert all(map(np.array_equal, pretrained, frozen.get_weights()))
        return weights(gan.generator, gan.discriminator) - before

    assert staged.split(small()[1])[1].name == "heads"
    found = change()
    monkeypatch.setattr(staged, "split", lambda whole: (lambda samples: samples, whole))
    assert np.abs(found).max() > 1e-3
    np.testing.assert_allclose(found, change(), atol=1e-3 * np.abs(found).max())


def test_compile_has_the_command_s_defaults_for_these_networks():
    gan = rg.RatioGAN(*small())
    gan.compile()
    rates = [float(optimizer.learning_rate) for optimizer in gan.optimizer.optimizers]
    assert isinstance(gan.penalty, rg.penalties.NoPenalty) and rates == pytest.approx([1e-3, 2e-3])
    gan.compile(penalty="max")
    assert gan.penalty.weight == 0.003


def test_it_is_the_default_for_photos_resumes_under_jax_and_grows(cli):
    np.save("x.npy", PHOTOS[..., :1])
    assert "projected of width 2" in cli(f"{TRAIN} --run_dir run --steps 1")
    line = f"{TRAIN} --run_dir run --steps 2".split()
    assert "Resuming at step 1" in python(f"from ratio_gan.cli import main; main({line})", KERAS_BACKEND="jax")
    parent = rg.load("run")
    assert parent.step == 2 and parent.discriminate(PHOTOS[..., :1]).shape == (12, 4 * 3 * 3)
    assert np.isfinite(json.loads(Path("run/metrics.jsonl").read_text().splitlines()[-1])["ratio_error"])
    np.testing.assert_allclose(rg.load("run/saved_model").sample(3), rg.load("run").sample(3), atol=0.02)

    np.save("x.npy", PHOTOS[..., :1].repeat(2, 1).repeat(2, 2))
    cli(f"{TRAIN} --run_dir large --steps 1 --init_from run --image_size 72x68")
    child = rg.load("large/checkpoints/step-000000000.keras")
    logits = [np.log(x) - np.log1p(-x) for x in (parent.sample(3), child.sample(3))]
    np.testing.assert_allclose(logits[1], layers.UpSampling2D(interpolation="bilinear")(logits[0]), atol=1e-5)
    assert all(map(np.array_equal, child.discriminator.get_weights(), parent.discriminator.get_weights()))
    assert "2, 4 or 8 times" in cli(f"{TRAIN} --run_dir other --init_from run --image_size 48", status=2)


def test_without_the_weights_a_run_names_both_remedies_and_a_file_serves(tmp_path):
    np.save("x.npy", PHOTOS)
    code = f"import sys; from ratio_gan.cli import main; sys.stderr = sys.stdout; print(main({TRAIN.split()} + {{}}))"
    said = python(code.format(["--run_dir=run"]), HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path / "empty"))
    assert "--backbone FILE" in said and "--network resnet" in said and said.endswith("\n2\n")
    assert not list(Path("run").glob("[!.]*"))

    named, local = small()[1], small(backbone=published.BACKBONE.download())[1]
    assert all(map(np.array_equal, named.get_weights(), local.get_weights()))
    Path("page.safetensors").write_text("<html>")
    for path, message in (("page.safetensors", "is not the model"), ("resnet50", "no file of weights")):
        with pytest.raises(InputError, match=message):
            small(backbone=path)
