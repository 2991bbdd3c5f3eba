"""RatioEstimator's mean absolute error in log r, on problems with a closed-form answer.

    python tools/benchmark_ratio.py [--peers] [--tasks beta,ring-2d]

--peers also runs three other estimators, and needs scikit-learn and densratio.
"""

import time
from collections.abc import Callable

import numpy as np
from absl import app, flags
from scipy import special, stats

import ratio_gan as rg

PEERS = flags.DEFINE_bool("peers", False, "Run the other estimators too.")
ONLY = flags.DEFINE_list("tasks", None, "By default, all.")
SEEDS = flags.DEFINE_list("seeds", "0,1,2", "Of the data.")


class Ring:
    """Eight equal Gaussians on a circle of radius 2."""

    angles = np.arange(8) * np.pi / 4
    centres = 2 * np.stack([np.cos(angles), np.sin(angles)], axis=1)

    def __init__(self, deviation: float) -> None:
        self.blur = stats.norm(0, deviation)

    def rvs(self, size: int, random_state: np.random.Generator) -> np.ndarray:
        return random_state.choice(self.centres, size) + self.blur.rvs((size, 2), random_state)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return special.logsumexp([self.blur.logpdf(x - centre).sum(1) for centre in self.centres], 0, b=1 / 8)


class Independent:
    """One column from each law, continuous or discrete."""

    def __init__(self, *laws) -> None:
        self.laws = laws

    def rvs(self, size: int, random_state: np.random.Generator) -> np.ndarray:
        return np.stack([law.rvs(size, random_state=random_state) for law in self.laws], axis=1)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        functions = [law.logpmf if hasattr(law, "pmf") else law.logpdf for law in self.laws]
        return sum(function(column) for function, column in zip(functions, x.T, strict=True))


def gaussian(columns: int, mean=0.0, covariance=1.0):
    return stats.multivariate_normal(np.broadcast_to(mean, columns), covariance)


# The numerator, the denominator, and the rows drawn from each.
STANDARD = {
    "shift-1d": (stats.norm(1), stats.norm(0), 5000, 5000),
    "unequal-1d": (stats.norm(1), stats.norm(0), 500, 10_000),
    "beta": (stats.beta(3, 2), stats.beta(2, 3), 5000, 5000),
    "scale-2d": (gaussian(2, 0, 1 / 8), gaussian(2, 0, 1 / 2), 3000, 3000),
    "ring-2d": (Ring(0.4), Ring(0.7), 5000, 5000),
    "shift-20d": (gaussian(20, np.arange(20) < 2), gaussian(20), 10_000, 10_000),
    "paired-40d": (gaussian(40, 0, np.kron([[1, 0.4258], [0.4258, 1]], np.eye(20))), gaussian(40), 10_000, 10_000),
    "null-50d": (gaussian(50), gaussian(50), 300, 300),
}
AWKWARD = {
    "skewed": (stats.lognorm(2, scale=np.e), stats.lognorm(2), 5000, 5000),
    "heavy-tailed": (stats.cauchy(1), stats.cauchy(0), 5000, 5000),
    "counts": (stats.poisson(6), stats.poisson(4), 5000, 5000),
    "mixed-4d": (
        Independent(stats.gamma(2), stats.t(2, 0.5), stats.binom(4, 0.6), stats.bernoulli(0.2)),
        Independent(stats.gamma(1.2), stats.t(2), stats.binom(4, 0.5), stats.bernoulli(0.1)),
        5000,
        5000,
    ),
}
TASKS = STANDARD | AWKWARD


def draw(law, count: int, random: np.random.Generator) -> np.ndarray:
    return np.reshape(law.rvs(size=count, random_state=random), (count, -1))


def error(task: str, fit: Callable, seed: int) -> float:
    """On 2,000 fresh rows from each side."""
    g, f, *counts = TASKS[task]
    random = np.random.default_rng(seed)
    top, bottom, *fresh = (
        draw(law, count, random) for law, count in zip((g, f, g, f), (*counts, 2000, 2000), strict=True)
    )
    x = np.concatenate(fresh)
    on_top, below = (law.logpmf(x) if hasattr(law, "pmf") else law.logpdf(x) for law in (g, f))
    return float(np.abs(np.ravel(fit(top, bottom)(x)) - np.ravel(on_top - below)).mean())


def ours(top: np.ndarray, bottom: np.ndarray) -> Callable:
    return rg.RatioEstimator().fit(top, bottom).log_ratio


def peers() -> dict[str, Callable]:
    from densratio import densratio
    from sklearn import base, ensemble, neural_network

    def kernels(top: np.ndarray, bottom: np.ndarray) -> Callable:
        choices = [0.01, 0.1, 0.3, 1, 3, 10]
        fitted = densratio(top[:3000], bottom[:3000], sigma_range=choices, lambda_range=choices, verbose=False)
        return lambda x: np.log(np.maximum(fitted.compute_density_ratio(x), 1e-6))

    def by_odds(classifier) -> Callable:
        def fit(top: np.ndarray, bottom: np.ndarray) -> Callable:
            rows = np.concatenate([top, bottom])
            fitted = base.clone(classifier).fit(rows, np.arange(len(rows)) < len(top))
            sizes = np.log(len(top) / len(bottom))
            return lambda x: special.logit(np.clip(fitted.predict_proba(x)[:, 1], 1e-6, 1 - 1e-6)) - sizes

        return fit

    return {
        "densratio": kernels,
        "boosted trees": by_odds(ensemble.HistGradientBoostingClassifier(early_stopping=True, random_state=0)),
        "MLP": by_odds(neural_network.MLPClassifier((64, 64), early_stopping=True, random_state=0)),
    }


def main(_: list[str]) -> None:
    others, relative = peers() if PEERS.value else {}, []
    print(f"{'':14}{'slowest fit':>14}", *(f"{name:>14}" for name in ("RatioEstimator", *others)))
    for task in ONLY.value or TASKS:
        errors, seconds, seeds = [], [], [int(seed) for seed in SEEDS.value]
        for seed in seeds:
            start = time.perf_counter()
            errors.append(error(task, ours, seed))
            seconds.append(time.perf_counter() - start)
        means = [np.mean(errors), *(np.mean([error(task, fit, seed) for seed in seeds]) for fit in others.values())]
        print(f"{task:14}{max(seconds):12.1f} s", *(f"{mean:14.3f}" for mean in means), flush=True)
        if others and task in list(STANDARD)[:7]:
            relative.append(means[0] / min(means[1:]))
    if relative:
        print(f"Geometric mean of the error over the best peer's, first seven tasks: {stats.gmean(relative):.2f}")


if __name__ == "__main__":
    app.run(main)
