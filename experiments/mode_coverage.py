"""Modes covered on the 25-Gaussian grid, by loss, penalty and generator objective.

    python -m experiments.mode_coverage

Every other setting is the default for vectors. Runs that are in the results file are not repeated.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path

from absl import app, flags
from matplotlib.figure import Figure

from experiments.parallel import run_all
from ratio_gan import pictures

RESULTS = flags.DEFINE_string("results", "experiments/results/mode_coverage.jsonl", "One row for each run.")
OUT = flags.DEFINE_string("out", "docs/images/mode_coverage.png", "The figure.")
SEEDS = flags.DEFINE_integer("seeds", 1, "Runs of each setting.")

OBJECTIVES = ("minimax", "non_saturating")
LOSSES = ("A1a", "A2", "MSE", "B1b", "B2", "CrossEntropy", "C2", "Hinge", "Wasserstein")
PAIRS = [(loss, "max") for loss in LOSSES] + [
    ("B2", penalty) for penalty in ("gp", "gp_one_sided", "r1", "r2", "clip", "none")
]


def plan(seeds: int) -> Iterator[dict]:
    for seed, (loss, penalty), objective in itertools.product(range(seeds), PAIRS, OBJECTIVES):
        if loss != "Wasserstein" or objective == "minimax":  # its two objectives are one function
            yield {"loss": loss, "penalty": penalty, "generator_objective": objective, "seed": seed}


def run(given: dict) -> dict:
    import numpy as np

    import ratio_gan as rg
    from ratio_gan.runs.building import build
    from ratio_gan.runs.preparation import resolve

    grid = rg.data.read("grid")
    settings = resolve({"data": "grid", "run_dir": "", **given}, grid)
    gan = build(settings, grid)
    gan.fit(grid.samples, batch_size=settings.batch_size, steps_per_epoch=settings.steps, verbose=0)
    samples = gan.sample(10_000)
    modes, near = rg.metrics.mode_coverage(samples, grid.modes) if np.isfinite(samples).all() else (0, 0.0)
    return {"modes": modes, "near_mode": near}


def draw(rows: list[dict], path: Path) -> None:
    figure = Figure(figsize=(9, 5), layout="constrained")
    panels = dict(zip(("modes", "near_mode"), figure.subplots(1, 2, sharey=True), strict=True))
    for (name, axes), (index, objective) in itertools.product(panels.items(), enumerate(OBJECTIVES)):
        chosen = [row for row in rows if row["settings"]["generator_objective"] == objective]
        places = [
            PAIRS.index((row["settings"]["loss"], row["settings"]["penalty"])) + 0.3 * index - 0.15 for row in chosen
        ]
        axes.scatter([row[name] for row in chosen], places, marker="os"[index], label=objective, clip_on=False)
        axes.grid(alpha=0.3)
    panels["modes"].set(title="Modes covered, of 25", xlim=(0, 26), ylim=(len(PAIRS) - 0.5, -0.5))
    panels["modes"].set_yticks(range(len(PAIRS)), [", ".join(pair) for pair in PAIRS])
    panels["near_mode"].set(title="Share of samples within 3σ of a mode", xlim=(0, 1))
    figure.legend(*panels["modes"].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    path.write_bytes(pictures.png(figure))


def main(_: list[str]) -> None:
    draw(run_all(run, plan(SEEDS.value), Path(RESULTS.value)), Path(OUT.value))


if __name__ == "__main__":
    app.run(main)
