import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ratio_gan as rg
from ratio_gan import presets
from ratio_gan.cli import COMMANDS, main
from ratio_gan.storage.folder import locked
from tests.helpers import IMAGES, python, state

TRAIN = "train --data images.npy --width 2 --latent_dim 4 --batch_size 8 --eval_samples 0 --log_every 2"


@pytest.fixture(autouse=True)
def images(scratch):
    np.save("images.npy", IMAGES)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    np.save(folder / "images.npy", IMAGES)
    line = f"{TRAIN} --data {folder}/images.npy --steps 6 --run_dir {folder}/run"
    assert main(line.split()) == 0
    return folder / "run"


def test_help_does_not_import_tensorflow():
    lines = [["--help"], *([command, "--help"] for command in COMMANDS)]
    output = python(
        f"import sys; from ratio_gan.cli import main\nfor line in {lines}: main(line)\n"
        "print('tensorflow' in sys.modules)"
    )
    assert "--penalty_weight" in output and output.endswith("False\n")


def test_the_program_prints_its_own_lines_and_no_others():
    Path("flags").write_text("--steps=2\n--eval_samples=3\n")
    line = [sys.executable, "-m", "ratio_gan", *TRAIN.split(), "--run_dir=run", "--flagfile=flags"]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    assert {line.split(":")[0] for line in result.stderr.splitlines() if line.strip()} == {"Training"}
    assert "(inception-v3, 3 real against 3 generated)" in result.stdout
    made = {path.name for path in Path("run").glob("[!.]*")}
    assert made == {
        "config.json",
        "fit.json",
        "metrics.jsonl",
        "outcome.json",
        "curves.png",
        "training.gif",
        "checkpoints",
        "samples",
        "tensorboard",
        "saved_model",
    }
    config = json.loads(Path("run/config.json").read_text())
    assert config["format_version"] == 3 and "keras" in config["versions"] and config["settings"]["steps"] == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train --run_dir run", "--data is required"),
        ("train fashion-mini", "Unexpected 'fashion-mini'"),
        (f"{TRAIN} --run_dir run --step 3", "Did you mean '--steps'"),
        (f"{TRAIN} --run_dir run --steps many", "steps"),
        (f"{TRAIN} --run_dir run --batch_size 0", "at least 1"),
        (f"{TRAIN} --run_dir run --learning_rate nan", "at least 0"),
        (f"{TRAIN} --run_dir run --loss A9", "Unknown loss"),
        (f"{TRAIN} --run_dir run --image_size 200 --network dcgan", "up to 128 px"),
        (f"{TRAIN} --run_dir run --image_size 257", "up to 256 px"),
        (f"{TRAIN} --run_dir run --conditional", "needs labels"),
        (f"{TRAIN} --run_dir run --data ring --augment full", "Only images"),
        (f"{TRAIN} --run_dir run --data ring --mirror", "Only images"),
        (f"{TRAIN} --run_dir run --eval_samples 1", "at least 2 samples"),
        (f"{TRAIN} --run_dir run --flagfile none", "none"),
        (f"{TRAIN} --run_dir .", "not empty"),
        ("sample --model nowhere", "no model at nowhere"),
        ("sample --model images.npy", "not a whole .keras file"),
        ("sample --model images.npy --out a.jpg", "not a .jpg"),
        ("sample --model images.npy --out .", "not empty"),
        ("sample --model images.npy --seeds 5-1", "rising ranges"),
    ],
)
def test_a_mistake_gets_one_message(line, message, cli):
    error = cli(line, status=2)
    assert message in error and error.count("\n") == 1
    assert not Path("run/config.json").exists()


def test_the_paper_preset(cli):
    np.save("images.npy", np.zeros((2, 28, 28), np.uint8))
    cli("train --data images.npy --run_dir run --preset paper --steps 1 --eval_samples 0")
    gan = rg.load("run")
    assert (gan.loss.name, gan.penalty.weight, gan.generator_objective, gan.latent_shape) == (
        "A1a",
        10,
        "minimax",
        (64,),
    )
    assert gan.optimizer.generator.learning_rate.numpy() == np.float32(1e-4) and gan.optimizer.generator.beta_1 == 0.5
    colour = presets.paper(rg.spaces.Pixels((32, 32, 3)))
    assert [colour[name] for name in ("steps", "batch_size", "latent_dim")] == [180_000, 128, 128]


def test_the_same_command_extends_a_run_from_moved_data_under_changed_defaults(run, cli, monkeypatch):
    cli(f"{TRAIN} --run_dir run --steps 3")
    Path("images.npy").rename("moved.npy")
    monkeypatch.setitem(presets.NAMED, "default", lambda *_: {"learning_rate": 0.5, "beta_1": 0.5})
    assert "Resuming at step 3" in cli(f"{TRAIN} --data moved.npy --run_dir run --steps 6")
    np.testing.assert_array_equal(state(rg.load("run")), state(rg.load(run)))


def test_another_run_is_refused_and_nothing_changes(run, cli):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    np.save("other.npy", IMAGES[1:])
    for change, message in [
        ("--loss A1a", "--loss: was B2, is now A1a"),
        ("--data other.npy", "data: was (40, 8, 8, 1)"),
        ("--steps 4", "already at step 6"),
    ]:
        assert message in cli(f"{TRAIN} --run_dir {run} {change}", status=2)
    assert "--width: was 2" in cli(f"{TRAIN.replace('--width 2', '')} --run_dir {run}", status=2)
    with locked(run):
        assert "Another process" in cli(f"{TRAIN} --run_dir {run}", status=2)
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def test_divergence_names_the_step_and_keeps_a_checkpoint(cli):
    error = cli(f"{TRAIN} --run_dir run --loss B1a --learning_rate 1000 --checkpoint_every 1", status=1)
    with pytest.warns(rg.errors.UnfinishedRunWarning):
        gan = rg.load("run")
    assert f"diverged at step {gan.step + 1}:" in error and np.isfinite(gan.sample(2)).all()


def test_samples_are_the_same_in_every_form(run, cli):
    expected = np.rint(rg.load(run).sample(5, seed=2) * 255)
    cli(f"export --model {run} --out exported")
    for model, out in ((run, "a.npy"), ("exported", "b.npy"), (run, "folder")):
        cli(f"sample --model {model} --count 5 --seed 2 --out {out}")
        np.testing.assert_array_equal(rg.data.load(out), expected)
    cli(f"sample --model {run} --count 5 --seed 2")
    np.testing.assert_array_equal(np.asarray(Image.open("samples.png"))[10:18, 10:18], expected[4, ..., 0])

    cli(f"sample --model {run} --seeds 7,1-2 --out seeds")
    np.testing.assert_allclose(Image.open("seeds/seed-000002.png"), expected[0, ..., 0], atol=1)
    cli(f"sample --model {run} --count 3 --seed 2 --interpolate 4 --out walk.npy")
    np.testing.assert_allclose(np.load("walk.npy")[[0, 3, 4, 7]], expected[[0, 1, 1, 2]], atol=1)


def test_a_model_and_its_written_samples_score_the_same(run, cli):
    cli(f"sample --model {run} --count 4 --out folder")
    scores = [
        json.loads(cli(f"evaluate --real images.npy --generated {it} --count 4 --json")) for it in (run, "folder")
    ]
    assert scores[0] == scores[1] and scores[0]["fid"] > 0
    assert {"features": "inception-v3", "real_count": 4, "generated_count": 4}.items() <= scores[0].items()


def test_inspect(cli):
    Path("photos/cats").mkdir(parents=True)
    Image.new("RGBA", (30, 20), (0, 0, 0, 0)).save("photos/cats/a.png")
    Path("photos/cats/b.png").touch()
    output = cli("inspect --data photos --image_size 10 --background white --out seen.npy")
    assert all(text in output for text in ("1  20×30", "1  transparency over white", "cats/b.png: the file is empty"))
    np.testing.assert_array_equal(np.load("seen.npy"), np.full((1, 10, 10, 1), 255))
