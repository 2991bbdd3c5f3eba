"""How often the report's 95% interval for JS holds the truth, over repeated samples.

python -m tools.check_ratio_intervals [--repeats 40]
"""

import numpy as np
from absl import app, flags
from scipy import special, stats

import ratio_gan as rg
from tools.benchmark_ratio import TASKS, draw

REPEATS = flags.DEFINE_integer("repeats", 40, "Samples of each task.")
DISTANCES = {"shift-1d": 1.0, "shift-20d": np.sqrt(2)}  # between the two means


def exact_js(distance: float) -> float:
    """Under the numerator, log r is normal with mean d²/2 and deviation d."""
    return np.log(2) + stats.norm(distance**2 / 2, distance).expect(special.log_expit)


def main(_: list[str]) -> None:
    for task, distance in DISTANCES.items():
        g, f, top, bottom = TASKS[task]
        errors = []
        for repeat in range(REPEATS.value):
            random = np.random.default_rng(repeat)
            js = rg.RatioEstimator().fit(draw(g, top, random), draw(f, bottom, random)).report.divergences.js
            errors.append((js.value - exact_js(distance)) / js.error)
        inside, above = np.sum(np.abs(errors) <= 1.96), np.sum(np.greater(errors, 1.96))
        print(f"{task}: of {len(errors)} intervals, {inside} hold the truth and {above} lie above it.", flush=True)


if __name__ == "__main__":
    app.run(main)
