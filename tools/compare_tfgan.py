"""Compares FID and KID with tensorflow-gan's own, which runs in a virtual environment made here.

    python tools/compare_tfgan.py [FOLDER_FOR_THE_ENVIRONMENT]

It needs Python 3.11, the last that TensorFlow 2.15 supports.
"""

import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np

CASES = Path(__file__).parents[1] / "tests/metrics/tfgan_scores.json"
REQUIREMENTS = [
    "tensorflow-gan==2.1.0",
    "tensorflow-cpu==2.15.*",
    "tensorflow-probability==0.23",
    "tensorflow-hub==0.15",
    "setuptools<80",
]
TOLERANCE = 1e-6


def features(case: dict) -> tuple[np.ndarray, np.ndarray]:
    """Correlated, rectified features, as a network's are."""
    random, dim = np.random.RandomState(case["seed"]), case["dim"]
    mix = random.randn(dim, dim) / np.sqrt(dim)
    real = random.randn(case["n_real"], dim) @ mix
    generated = 1.1 * random.randn(case["n_generated"], dim) @ mix + case["shift"]
    return np.maximum(real, 0), np.maximum(generated, 0)


def print_theirs(cases: list[dict]) -> None:
    import tensorflow as tf
    from tensorflow_gan import eval as tfgan

    rows = []
    for case in cases:
        pair = [tf.constant(side) for side in features(case)]
        kid = tfgan.kernel_classifier_distance_and_std_from_activations(*pair)
        rows.append([float(value) for value in (tfgan.frechet_classifier_distance_from_activations(*pair), *kid)])
    print(json.dumps(rows))


def compare(cases: list[dict], folder: Path) -> None:
    from ratio_gan.metrics import fid, kid

    venv.create(folder, with_pip=True)
    python = folder / "bin/python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS], check=True)
    theirs = np.array(json.loads(subprocess.check_output([python, __file__, "--theirs"])))
    ours = np.array([[fid(*features(case)), *kid(*features(case), shuffle=False)] for case in cases])
    print("Relative differences in FID, KID and its error, one row for each case:", abs(ours / theirs - 1), sep="\n")
    np.testing.assert_allclose(ours, theirs, rtol=TOLERANCE)


if __name__ == "__main__":
    cases = json.loads(CASES.read_text())
    if sys.argv[1:] == ["--theirs"]:
        print_theirs(cases)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(cases, Path(sys.argv[1] if sys.argv[1:] else scratch))
