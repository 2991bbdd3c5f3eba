"""What was stored in version 2 of the formats must go on opening. version_2.tar.xz is never made again.

Commit 73a011b wrote it. Each NAME.flags in it holds the flags of the run or sweep NAME, which has 4 steps. `python` was
written by callbacks, `model.keras` is of `dim`, and the exports are of `photos`, whose backbone is a small random one.
"""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from PIL import Image

import ratio_gan as rg
from ratio_gan.storage.logs import read_rows
from tests.helpers import unpack_release

RUNS = ["photos", "dim", "times"]


@pytest.fixture(autouse=True)
def expected(scratch):
    unpack_release(version=2)
    return np.load("expected.npz")


def samples(path):
    model = rg.load(path)
    return model.generate(np.load("origin.npy")[:3]) if model.takes_origin else model.sample(3, seed=1)


@pytest.mark.parametrize("run", RUNS)
def test_a_run_gives_its_samples_and_knows_how_its_data_was_read(run, expected):
    for part in ("", "checkpoints/step-000000004.keras", "saved_model"):
        np.testing.assert_allclose(samples(Path(run, part)), expected[run], atol=1e-4, rtol=0)
        reading = rg.load(Path(run, part)).reading
        assert (reading.mirror, bool(reading.levels)) == (run != "times", run == "dim")


def test_models_and_exports_give_their_samples(expected):
    np.testing.assert_allclose(samples("model.keras"), expected["dim"], atol=1e-4)
    np.testing.assert_allclose(samples("export"), expected["photos"], atol=1e-4)
    inputs = dict(zip(("latent", "label"), rg.load("export").latent(3, 1), strict=True))
    np.testing.assert_allclose(
        onnxruntime.InferenceSession("export.onnx").run(None, inputs)[0], expected["photos"], atol=1e-4
    )
    assert rg.load("export").classes.names == ["cat", "dog"]


@pytest.mark.parametrize("run", RUNS)
def test_a_run_resumes(run, expected, cli):
    Path("backbone.safetensors").unlink()  # the checkpoint holds it
    assert "Resuming at step 4" in cli(f"train --flagfile {run}.flags --run_dir {run} --steps 6")
    assert [row["step"] for row in read_rows(Path(run, "metrics.jsonl"))] == [2, 4, 6]
    # Adam's first steps are as large for a gradient that is mere rounding, so CPUs differ.
    np.testing.assert_allclose(samples(run), expected[f"{run}_resumed"], atol=0.2 if run == "times" else 1e-2, rtol=0)


def test_a_generator_without_grain_is_fine_tuned_from_its_own_pictures(expected, cli):
    cli("train --flagfile photos.flags --init_from photos --run_dir child --steps 1")
    np.testing.assert_allclose(samples("child/checkpoints/step-000000000.keras"), expected["photos"], atol=1e-4)


def test_a_run_on_images_with_alpha_goes_on_over_white(cli):
    """That version read them so. The archive has no such run, so one is given that version's configuration."""
    Path("sprites").mkdir()
    for index, image in enumerate(np.random.RandomState(0).randint(0, 256, (4, 8, 8, 4), np.uint8)):
        Image.fromarray(image).save(f"sprites/{index}.png")
    line = "train --data sprites --width 2 --eval_samples 0 --run_dir run"
    cli(f"{line} --steps 1 --background white")
    config, names = (
        json.loads(Path("run/config.json").read_bytes()),
        json.loads(Path("dim/config.json").read_bytes())["settings"],
    )
    config |= {"format_version": 2, "settings": {name: config["settings"][name] for name in names}}
    config["given"].remove("background")
    Path("run/config.json").write_text(json.dumps(config))
    assert "Resuming at step 1" in cli(f"{line} --steps 2")


def test_a_fit_in_python_resumes(expected):
    keras.utils.set_random_seed(1)
    gan = rg.RatioGAN(*rg.networks.dcgan((8, 8, 1), 4, 2), seed=0)
    gan.compile()
    batches = rg.data.batches(rg.data.load("scans"), 4, mirror=True)
    gan.fit(batches, epochs=3, steps_per_epoch=2, verbose=0, callbacks=[rg.callbacks.Checkpoint("python")])
    np.testing.assert_allclose(gan.sample(3, seed=1), expected["python_resumed"], atol=1e-3)


def test_a_sweep_gives_its_tables_and_extends(cli):
    shutil.copytree("sweep/report", "before")
    cli("report --sweep_dir sweep")
    for path in Path("before").glob("*.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(f"sweep/report/{path.name}"), pd.read_csv(path))
    assert "Run 3 of 3" in cli("sweep --flagfile sweep.flags --sweep_dir sweep --steps 4 --losses A1a --seeds 0-2")
    assert "5 finished" in cli("report --sweep_dir sweep")


def test_an_audit_is_reported_and_made_again_from_another_folder(cli, monkeypatch):
    cli("report --run_dir dim")
    before = json.loads(Path("dim/audit/audit.json").read_text())
    assert repr(before["js"]) in Path("dim/report/audit.csv").read_text()
    monkeypatch.chdir("sweep")
    now = json.loads(cli("audit --model ../dim --count 12 --steps 2 --json"))
    assert (now["critic"], now["data"]) == (before["critic"], before["data"])


def test_estimators_give_their_ratios(expected, cli):
    cli("apply-ratio --model estimator --data rows.csv --weight_column weight --out applied.csv")
    for name in ("log_ratio", "ratio_weight"):
        np.testing.assert_allclose(pd.read_csv("applied.csv")[name], expected[name], atol=1e-6)
    estimator = rg.load("estimator")
    assert [len(side) for side in estimator.out_of_fold] == [1500, 1500] and len(estimator.plot().axes) >= 3
    assert "Jensen-Shannon     0.1855" in str(estimator.report)
    found = rg.load("network_estimator").log_ratio(expected["rows"])
    np.testing.assert_allclose(found, expected["network_log_ratio"], atol=1e-4)
