import numpy as np
import pytest
from prdc import compute_prdc

import ratio_gan as rg
from ratio_gan.metrics import neighbours


@pytest.mark.parametrize(("counts", "shift", "k"), [((300, 300), 0, 5), ((101, 503), 0.4, 3), ((8, 7), 1, 5)])
def test_the_prdc_package_agrees(counts, shift, k, monkeypatch):
    monkeypatch.setattr(neighbours, "_CELLS", 5000)  # several blocks
    random = np.random.RandomState(0)
    real, generated = random.randn(counts[0], 12), 1.2 * random.randn(counts[1], 12) + shift
    assert rg.metrics.prdc(real, generated, k) == pytest.approx(compute_prdc(real, generated, k), abs=1e-12)


def test_a_dropped_mode_costs_recall_and_a_stray_one_precision():
    random = np.random.RandomState(0)
    both, one = random.randn(1000, 2) + 20 * (np.arange(1000) % 2)[:, None], random.randn(1000, 2)
    dropped, stray = rg.metrics.prdc(both + 1e9, one + 1e9), rg.metrics.prdc(one, both)
    assert dropped == pytest.approx({"precision": 1, "recall": 0.5, "density": 1, "coverage": 0.5}, abs=0.06)
    assert stray == pytest.approx({"precision": 0.5, "recall": 1, "density": 0.5, "coverage": 0.87}, abs=0.06)


def test_a_collapsed_generator_recalls_nothing():
    real = np.random.RandomState(0).randn(50, 2048)
    found = rg.metrics.prdc(real, np.repeat(real[:1], 50, axis=0))
    assert found["precision"] == 1 and found["recall"] == 0


def test_evaluate_prints_them(cli):
    assert "Precision 1.000, recall 1.000" in cli("evaluate --real ring --generated ring --count 50")
