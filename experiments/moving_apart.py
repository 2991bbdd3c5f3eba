"""What a trained discriminator tells the generator as N(θ, 1) moves away from the data, N(0, 1).

python -m experiments.moving_apart
"""

from pathlib import Path

import numpy as np
from absl import app, flags
from matplotlib.figure import Figure

import ratio_gan as rg
from experiments import critic
from ratio_gan import pictures
from ratio_gan.losses import analysis

OUT = flags.DEFINE_string("out", "docs/images/moving_apart.png", "The figure.")
SHIFTS = (0.5, 1, 2, 3, 4, 6, 8, 10, 12)


def measure(shift: float) -> dict[str, float]:
    real, generated, fresh_real, fresh = np.random.RandomState(0).randn(4, 50_000, 1)
    generated, fresh = generated + shift, fresh + shift
    classic = critic.train(real, generated, "CrossEntropy")
    wasserstein = critic.train(real, generated, "Wasserstein", rg.penalties.MaxGradient(1.0))
    lipschitz = wasserstein.steepest_slope(fresh_real, fresh)

    def gradient(trained: critic.Trained, objective: str) -> float:
        """Of the generator's loss, with respect to θ."""
        return analysis.slopes(lambda x: getattr(trained.loss, objective)(trained.network(x)), fresh).mean()

    return {
        "JS": classic.divergence(fresh_real, fresh) / 2,
        "W₁": wasserstein.divergence(fresh_real, fresh) / lipschitz,
        "JS, minimax": gradient(classic, "minimax"),
        "JS, log D trick": gradient(classic, "non_saturating"),
        "Wasserstein": gradient(wasserstein, "minimax") / lipschitz,
    }


def main(_: list[str]) -> None:
    rows = [measure(shift) for shift in SHIFTS]
    series = {name: [row[name] for row in rows] for name in rows[0]}
    for name, values in series.items():
        print(f"{name:26}", *(f"{value:9.3g}" for value in values))
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    js, w1, gradients = figure.subplots(1, 3)
    js.axhline(np.log(2), color="0.5", linestyle="--", label="log 2")
    w1.plot(SHIFTS, SHIFTS, color="0.5", linestyle="--", label="exact")
    for axes, name in ((js, "JS"), (w1, "W₁")):
        axes.plot(SHIFTS, series.pop(name), "o-", label="estimated")
        axes.set_title(name)
    for name, values in series.items():
        gradients.semilogy(SHIFTS, values, "o-", label=name)
    gradients.set_title("The generator's gradient")
    for axes in figure.axes:
        axes.set_xlabel("θ")
        axes.legend(frameon=False, loc="lower left" if axes is gradients else "best")
        axes.grid(alpha=0.3)
    Path(OUT.value).write_bytes(pictures.png(figure))


if __name__ == "__main__":
    app.run(main)
