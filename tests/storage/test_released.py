"""What each format version stored must go on opening. The files in version_1 are never made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import ratio_gan as rg
from ratio_gan.storage.logs import read_rows


@pytest.fixture
def expected():
    shutil.copytree(Path(__file__).with_name("version_1"), ".", dirs_exist_ok=True)
    return np.load("expected.npz")


@pytest.mark.parametrize("path", ["run", "run/checkpoints/step-000000004.keras", "run/saved_model"])
def test_a_model_gives_its_samples(path, expected):
    np.testing.assert_allclose(rg.load(path).sample(3, seed=1), expected["samples"], atol=1e-5)


def test_a_run_resumes(expected, cli):
    assert "Resuming at step 4" in cli("train --data images.npy --run_dir run --flagfile flags.txt --steps 6")
    assert [row["step"] for row in read_rows(Path("run/metrics.jsonl"))] == [2, 4, 6]
    np.testing.assert_allclose(rg.load("run").sample(3, seed=1), expected["resumed"], atol=1e-2)


def test_an_estimator_gives_its_ratios(expected):
    estimator = rg.load("estimator")
    np.testing.assert_allclose(estimator.log_ratio(expected["rows"]), expected["log_ratio"], atol=1e-4)
    assert estimator.columns == ["size", "kind"] and len(estimator.plot().axes) == 3
