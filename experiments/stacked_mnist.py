"""Mode coverage on Stacked MNIST: a random digit in each colour channel makes 1,000 modes.

python -m experiments.stacked_mnist --mnist mnist.npz --out runs/stacked [-- more flags of train]
"""

from pathlib import Path

import numpy as np
from absl import app, flags
from scipy.stats import entropy

import ratio_gan as rg
from ratio_gan import cli, files

IMAGES, SAMPLES, MODES = 240_000, 25_600, 1000


def stacked(digits: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate(digits[np.random.RandomState(0).randint(len(digits), size=(3, count))], axis=-1)


def coverage(digits: np.ndarray) -> tuple[int, float]:
    """For rows of three digits: the modes that occur, and KL(their frequencies ‖ uniform) in nats."""
    counts = np.bincount(digits @ [100, 10, 1], minlength=MODES)
    return int(np.count_nonzero(counts)), float(entropy(counts, np.ones(MODES)))


def main(arguments: list[str]) -> None:
    from experiments.digits import Digits

    mnist, out = flags.FLAGS.mnist, Path(flags.FLAGS.out)
    digits, data, run = Digits(mnist), out / "stacked.npy", out / "run"
    if not data.exists():
        with files.atomic(data) as draft:
            np.save(draft, stacked(rg.data.load(mnist), IMAGES))
    if status := cli.main(["train", f"--data={data}", f"--run_dir={run}", "--eval_samples=0", *arguments[1:]]):
        raise SystemExit(status)
    gan = rg.load(run)
    print(f"The classifier's test accuracy is {digits.accuracy:.2%}. Of {SAMPLES:,} samples:")
    sides = {"real": rg.data.load(data)[:SAMPLES], "generated": gan.stored(gan.inputs(SAMPLES, 0))}
    for name, images in sides.items():
        modes, kl = coverage(np.stack([digits(images[..., channel]) for channel in range(3)], axis=1))
        print(f"  {name:10}{modes:6,} modes, KL {kl:.3f}")


if __name__ == "__main__":
    flags.DEFINE_string("mnist", None, "An .npz with x_train, y_train, x_test and y_test.", required=True)
    flags.DEFINE_string("out", "runs/stacked", "A folder for the stacked images and the run.")
    app.run(main)
