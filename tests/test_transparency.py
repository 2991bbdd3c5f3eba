from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageSequence

import ratio_gan as rg
from ratio_gan import pictures
from ratio_gan.errors import InputError
from ratio_gan.metrics import dinov2, inception
from tests.helpers import pooled
from tools import random_backbone

SPRITES = np.random.RandomState(0).randint(1, 256, (24, 20, 20, 4), np.uint8)
SPRITES[:, :6] = 0
REPAINTED = np.where(SPRITES[..., 3:] == 0, np.uint8([200, 30, 90, 0]), SPRITES)


def write(images, folder="sprites"):
    Path(folder).mkdir(exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(f"{folder}/{index:02}.png")
    return folder


def test_alpha_is_kept_and_hidden_colours_are_not():
    assert np.array_equal(rg.data.load(write(REPAINTED)), SPRITES)
    assert np.array_equal(rg.data.read(SPRITES).samples, SPRITES)


@pytest.mark.parametrize("colour", ["white", "#336699"])
def test_a_background_gives_what_pillow_does_for_files_and_arrays(colour):
    behind = Image.new("RGBA", (20, 20), colour)
    expected = np.array([Image.alpha_composite(behind, Image.fromarray(one)).convert("RGB") for one in SPRITES])
    for source in (write(SPRITES), SPRITES):
        assert np.abs(rg.data.read(source, background=colour).samples.astype(int) - expected).max() <= 1


def test_a_stray_transparent_file_or_an_idle_alpha_adds_no_channel():
    opaque = SPRITES | np.uint8([0, 0, 0, 255])
    assert rg.data.load(write(opaque)).shape[3] == 3
    data = rg.data.read(write(SPRITES[:1]))
    assert data.samples.shape[3] == 3 and "transparency over white" in data.notes
    assert rg.data.load("sprites", background="none").shape[3] == 4
    with pytest.raises(InputError, match="opaque colour"):
        rg.data.load("sprites", background="whte")


def test_transparency_that_resizing_loses_is_read_the_same_way_again():
    large = np.random.RandomState(0).randint(0, 256, (1, 600, 600, 4), np.uint8) | np.uint8([0, 0, 0, 255])
    large[0, :3, :3, 3] = 240
    data = rg.data.read(write(large), 8)
    assert data.samples.shape[3] == 4 and np.array_equal(rg.data.read_like("sprites", data.space).samples, data.samples)


@pytest.mark.parametrize("name", ["dcgan", "resnet", "projected"])
def test_discriminators_see_alpha_and_not_what_it_hides(name):
    options = {}
    if name == "projected":
        options = {"examples": SPRITES, "backbone": random_backbone.write(Path("b.safetensors"), 4)}
    gan = rg.RatioGAN(*getattr(rg.networks, name)((20, 20, 4), 4, 4, **options))
    np.testing.assert_allclose(gan.discriminate(SPRITES), gan.discriminate(REPAINTED), atol=1e-5)
    clear, painted = np.zeros((1, 20, 20, 4), np.float32), np.full((1, 20, 20, 4), (0.5, 0.5, 0.5, 1), np.float32)
    assert np.abs(gan.discriminate(clear) - gan.discriminate(painted)).max() > 1e-3


def test_augmentation_leaves_clear_pixels_clear_and_opaque_ones_whole():
    images = np.where(SPRITES[..., 3:] > 128, SPRITES | np.uint8([0, 0, 0, 255]), 0).astype(np.float32) / 255
    changed = np.asarray(rg.Augmentation(1.0)(images, np.random.RandomState(0).rand(24, 12).astype(np.float32)))
    assert set(np.unique(changed[..., 3])) == {0, 1}


@pytest.mark.parametrize("network", [inception, dinov2])
def test_scores_are_taken_over_white(network):
    found, expected = (network.preprocess(x[:2].astype(np.float32) / 255) for x in (REPAINTED, pictures.over(SPRITES)))
    np.testing.assert_allclose(found, expected, atol=0.005)


def test_a_gif_is_clear_where_its_own_frame_is():
    frames = [SPRITES[0], SPRITES[1, ::-1]]
    Path("a.gif").write_bytes(pictures.gif([Image.fromarray(frame) for frame in frames], 0.1))
    for frame, found in zip(frames, ImageSequence.Iterator(Image.open("a.gif")), strict=True):
        assert np.array_equal(np.asarray(found.convert("RGBA"))[..., 3] > 0, frame[..., 3] >= 128)


def test_alpha_reaches_every_output(cli):
    backbone = random_backbone.write(Path("b.safetensors"), 4)
    sizes = {"steps": 2, "width": 4, "batch_size": 4, "eval_samples": 8}
    gan = rg.train(data=write(SPRITES), run_dir="run", backbone=backbone, features=pooled, **sizes)
    expected, latent = gan.sample(4), gan.latent(4, 0)
    cli("sample --model run/saved_model --count 4 --out pictures")
    assert np.abs(np.asarray(Image.open("pictures/0000003.png")) / 255 - expected[3]).max() < 0.003
    assert Image.open("run/samples/step-000000002.png").mode == "RGBA"
    assert Image.open("run/training.gif").has_transparency_data
    gan.export("a.onnx")
    np.testing.assert_allclose(
        onnxruntime.InferenceSession("a.onnx").run(["samples"], {"latent": latent})[0], expected, atol=1e-4
    )
    gan.export("a.tflite")
    [found] = Interpreter("a.tflite").get_signature_runner()(latent=latent).values()
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert "resnet18" in cli(f"audit --model run --count 24 --steps 1 --backbone {backbone}")


def test_a_model_reads_other_images_over_its_own_background(cli):
    cli(f"train --data {write(SPRITES)} --background black --network dcgan --steps 1 --eval_samples 0 --run_dir run")
    model = rg.load("run/saved_model")
    found = rg.data.read_like("sprites", model.space, background=model.reading.background).samples
    assert found.shape[3] == 3 and not found[:, :6].any()
    assert "near-copies" in cli("audit --model run --count 24 --steps 1 --backbone none")
