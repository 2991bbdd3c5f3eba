"""Getting a sample, a generator or an input back."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import ratio_gan as rg
from tests.helpers import ROOT

FLOWERS, DIGITS = ROOT / "saved_models/flowers", ROOT / "saved_models/mnist"


def test_project_finds_a_conditional_generators_own_samples_and_sample_draws_them(cli):
    cli(f"sample --model {DIGITS} --count 8 --seed 5 --out own")
    told = cli(f"project --model {DIGITS} --data own --out latents.npy")
    cli(f"sample --model {DIGITS} --latents latents.npy --out again.npy")
    error = np.abs(np.load("again.npy").astype(int) - rg.data.load("own")).mean() / 255
    assert error < 0.01 and f"mean error is {error:.3f}" in told and Image.open("latents.png").width == 8 * 30 - 2
    assert np.mean(np.load("latents.npy")["label"] == rg.load(DIGITS).latent(8, 5)[1]) >= 0.75
    cli(f"sample --model {DIGITS} --seeds 5:3 --out tile.png")
    assert "Wrote 1 latents" in cli(f"project --model {DIGITS} --data tile.png --steps 1")


def test_project_finds_flowers():
    model = rg.load(FLOWERS)
    images = model.sample(3, 9)
    found = rg.project(model, images)
    assert np.median(found.errors) < 0.03 and np.array_equal(
        model.space.stored(model.generate(found.latents)), found.drawn
    )


@pytest.mark.parametrize(
    ("latents", "message"),
    [
        (np.zeros((2, 63)), "shape"),
        (np.full((2, 64), np.nan), "NaN"),
        (np.zeros((2, 64)), "Give --label"),
        (np.array([{}]), "of numbers"),
    ],
)
def test_bad_latents_are_refused(cli, latents, message):
    np.save("latents.npy", latents)
    assert message in cli(f"sample --model {DIGITS} --latents latents.npy", status=2)


def test_each_tile_of_a_grid_can_be_had_again(cli):
    assert "--seeds 3:N" in cli(f"sample --model {DIGITS} --count 9 --seed 3 --out grid.png")
    cli(f"sample --model {DIGITS} --seeds 3,3:4-5 --out tiles")
    grid = np.asarray(Image.open("grid.png")).astype(int)
    for name, row, column in (("seed-000003", 0, 0), ("seed-000003-5", 30, 60)):
        assert np.abs(grid[row : row + 28, column : column + 28] - Image.open(f"tiles/{name}.png")).max() <= 1
    assert "--seeds takes" in cli(f"sample --model {DIGITS} --seeds 3:", status=2)


def test_a_preview_stands_for_its_generator(cli):
    train = "train --data fashion-mini --width 4 --eval_samples 0 --precision float32"
    cli(f"{train} --steps 6 --preview_every 3 --run_dir run")
    preview = "run/samples/step-000000003.png"
    cli(f"sample --model {preview} --out again.png")
    assert np.array_equal(Image.open("again.png"), Image.open(preview))
    assert not np.array_equal(Image.open("again.png"), Image.open("run/samples/step-000000006.png"))
    assert "of step 3 " in cli(f"export --model {preview} --out early")
    for index, parent in enumerate((preview, "early")):
        cli(f"{train} --steps 1 --init_from {parent} --run_dir child{index}")
        assert np.array_equal(Image.open(f"child{index}/samples/step-000000000.png"), Image.open(preview))
    assert "was not kept" in cli("sample --model run/samples/step-000000000.png", status=2)
    Path(preview).with_suffix(".safetensors").write_text("cut short")
    assert "damaged" in cli(f"sample --model {preview}", status=2)


def test_the_shipped_flowers_can_be_exported_and_fine_tuned(cli):
    model = rg.load(FLOWERS)
    cli(f"export --model {FLOWERS} --truncation 0.5 --out flowers.onnx")
    [found] = onnxruntime.InferenceSession("flowers.onnx").run(["samples"], {"latent": model.latent(2, 0)})
    np.testing.assert_allclose(found, model.truncated(0.5).sample(2), atol=1e-3)
    np.save("few.npy", model.stored(model.inputs(8, 1)))
    cli(f"train --data few.npy --init_from {FLOWERS} --steps 1 --batch_size 2 --eval_samples 0 --run_dir run")
    first = np.asarray(Image.open("run/samples/step-000000000.png")).astype(int)
    assert np.abs(first - model.space.picture(model.sample(64))).max() <= 1
