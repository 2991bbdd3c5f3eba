"""Truncation, animations and previews."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

import ratio_gan as rg
from ratio_gan import pictures
from tests.helpers import IMAGES

TRAIN = "train --data x.npy --width 2 --batch_size 4 --eval_samples 0 --steps 2 --preview_every 1 --learning_rate 0.1"


def frames(path):
    with Image.open(path) as animation:
        return np.array([frame.convert("L") for frame in ImageSequence.Iterator(animation)], int)


def test_truncation_scales_the_noise_in_samples_and_exports(cli):
    np.savez("x.npz", x=IMAGES, y=np.arange(40) % 2)
    cli(f"{TRAIN.replace('npy', 'npz')} --conditional --run_dir run")
    gan = rg.load("run")
    inputs = gan.inputs(5, 3)
    expected = gan.generate((0.5 * inputs.values, inputs.labels))
    assert np.abs(expected - gan.sample(5, 3)).max() > 0.01
    cli("export --model run --truncation 0.5 --out tamed")
    np.testing.assert_allclose(rg.load("tamed").sample(5, 3), expected, atol=1e-5)
    cli("sample --model run/saved_model --truncation 0.5 --count 5 --seed 3 --out tamed.npy")
    np.testing.assert_allclose(np.load("tamed.npy"), 255 * expected, atol=0.51)
    assert "above the limit" in cli("sample --model run --truncation 7", status=2)


def test_animations_start_at_the_samples_and_are_known_as_ours(cli):
    np.save("x.npy", IMAGES)
    cli(f"{TRAIN} --run_dir run")
    assert len(frames("run/training.gif")) == 3
    for _ in range(2):  # the second replaces the first
        cli("sample --model run --count 4 --interpolate 3 --out walk.gif")
    found, made = frames("walk.gif"), np.rint(255 * rg.load("run").sample(5, 0)).astype(np.uint8)
    assert len(found) == 12
    for frame, shown in ((0, made[:4]), (3, made[1:])):
        assert np.abs(found[frame] - np.array(pictures.grid(shown))).max() <= 16  # a GIF has few colours
    Image.new("L", (4, 4)).save("theirs.gif")
    assert "--overwrite" in cli("sample --model run --out theirs.gif", status=2)


def test_a_preview_puts_each_origin_beside_its_result(cli):
    np.save("x.npy", IMAGES)
    np.save("plain.npy", np.full((40, 8, 8, 1), 77, np.uint8))
    cli(f"{TRAIN} --origin plain.npy --run_dir run")
    sheet = np.array(Image.open(min(Path("run/samples").iterdir())))
    assert (sheet[:8, :8] == 77).all() and (sheet[:8, 20:28] == 77).all() and (sheet[:8, 10:18] != 77).any()
