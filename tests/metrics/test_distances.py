import json
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg

import ratio_gan as rg
from tools.compare_tfgan import features

CASES = json.loads((Path(__file__).parent / "tfgan_scores.json").read_text())


@pytest.mark.parametrize("case", CASES)
def test_scores_equal_tensorflow_gan_s(case):
    real, generated = features(case)
    assert rg.metrics.fid(real, generated) == pytest.approx(case["fid"], rel=1e-6)
    expected = (case["kid"], case["kid_stderr"] or np.nan)
    assert rg.metrics.kid(real, generated, shuffle=False) == pytest.approx(expected, rel=1e-6, nan_ok=True)


def test_kid_does_not_depend_on_the_order_of_the_rows():
    random = np.random.RandomState(0)
    real, generated = random.randn(2, 5000, 16) + np.repeat(2 * random.randn(10, 16), 500, axis=0)  # sorted by class
    generated = random.permutation(generated)
    estimate, error = rg.metrics.kid(real, generated)
    assert abs(estimate) < 3 * error < rg.metrics.kid(real, generated, shuffle=False)[0] / 10
    assert rg.metrics.kid(random.permutation(real), generated[::-1]) == pytest.approx((estimate, error))


def test_fid_equals_its_definition():
    x, y = np.random.RandomState(0).randn(2, 200, 5) * [[[1]], [[2]]] + [[[0]], [[1]]]
    a, b = np.cov(x.T), np.cov(y.T)
    expected = np.sum((x.mean(0) - y.mean(0)) ** 2) + np.trace(a + b - 2 * linalg.sqrtm(a @ b))
    assert rg.metrics.fid(x, y) == pytest.approx(expected)


def test_degenerate_sets():
    wide, constant = np.random.RandomState(0).rand(50, 2048), np.ones((50, 2048))
    assert rg.metrics.fid(wide, wide) == pytest.approx(0, abs=1e-8) and np.isfinite(rg.metrics.kid(wide, wide)[0])
    assert rg.metrics.fid(constant, constant + 1) == pytest.approx(2048)
    assert rg.metrics.kid(constant, constant)[0] == 0
    for score in (rg.metrics.fid, rg.metrics.kid):
        with pytest.raises(ValueError, match="at least 2 samples"):
            score(wide[:1], wide)


@pytest.mark.parametrize("counts", [(6, 6), (876, 876), (6, 5000)])
def test_kid_is_unbiased_at_any_count(counts):
    random = np.random.RandomState(0)
    values = np.array([rg.metrics.kid(*(random.rand(count, 3) for count in counts))[0] for _ in range(12)])
    assert values.min() < 0 < values.max()
