"""Holds trained discriminators to exact divergences and to the exact W₁.

python -m experiments.known_answers
"""

import numpy as np
from absl import app
from scipy import integrate, stats

import ratio_gan as rg
from experiments import critic

_f, _g = stats.norm(0).pdf, stats.norm(1).pdf
_TO_MIXTURE = integrate.quad(lambda x: _f(x) * np.log(2 * _f(x) / (_f(x) + _g(x))), -12, 12)[0]  # here equal to JS
EXACT = {
    **dict.fromkeys(("A1a", "A1b", "B1a", "B1b"), 0.5),
    **dict.fromkeys(("A2", "Exponential"), 2 - 2 * np.exp(-1 / 8)),
    **dict.fromkeys(("A3", "B2", "CrossEntropy"), 2 * _TO_MIXTURE),
    "MSE": (np.e - 1) / 2,
    "C2": _TO_MIXTURE,
}


def estimated_divergence(loss: str) -> float:
    """Of N(1, 1) from N(0, 1), scored on 200,000 fresh samples a side."""
    real, generated, fresh_real, fresh_generated = np.random.RandomState(0).randn(4, 200_000, 1)
    return critic.train(real, generated + 1, loss).divergence(fresh_real, fresh_generated + 1)


def estimated_and_exact_w1() -> tuple[float, float]:
    """Between 1,000 points of the ring and 1,000 of a narrow Gaussian off its centre."""
    real, generated = rg.data.load("ring")[:1000], np.random.RandomState(0).normal((1, 0), 0.5, (1000, 2))
    trained = critic.train(real, generated, "Wasserstein", rg.penalties.MaxGradient(1.0), steps=1500)
    gap = trained.divergence(real, generated)
    return gap / trained.steepest_slope(real, generated), rg.metrics.wasserstein(real, generated).distance


def main(_: list[str]) -> None:
    rows = {name: (estimated_divergence(name), exact) for name, exact in EXACT.items()}
    for name, (found, exact) in {**rows, "W₁": estimated_and_exact_w1()}.items():
        print(f"{name:14}{found:.4f} against {exact:.4f} ({found / exact - 1:+.1%})")


if __name__ == "__main__":
    app.run(main)
