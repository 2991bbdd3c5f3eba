"""Times every command and its Python form, start-up included, on a small and a large input.

    python -m tools.benchmark_commands [--sizes small,large] [--only train,sample] [--against OTHER_CHECKOUT]

`--against` also times another checkout's commands, each right after ours. Later cases read what earlier ones wrote.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from absl import app, flags
from PIL import Image

ROOT = Path(__file__).parents[1]
SIZES = {
    "small": {"photos": 100, "side": 24, "steps": 100, "count": 100, "rows": 2000},
    "large": {"photos": 1000, "side": 48, "steps": 200, "count": 300, "rows": 100_000},
}
# A command, and the same from Python.
CASES = {
    "inspect": ("--data photos --image_size {side}", "rg.data.read('photos', {side})"),
    "train": (
        "--data photos --image_size {side} --steps {steps} --eval_samples 0 --run_dir run",
        "rg.train(data='photos', image_size={side}, steps={steps}, eval_samples=0, run_dir='run_2')",
    ),
    "sample": ("--model run --count {count} --out x.npy", "rg.load('run').sample({count})"),
    "evaluate": (
        "--real photos --image_size {side} --generated run --count {count}",
        "rg.metrics.Scorer(rg.data.load('photos', {side}), {count})(rg.load('run'))",
    ),
    "audit": (
        "--model run --count {count}",
        "rg.audit(rg.load('run'), rg.data.load('photos', {side}), rg.Critic({count}))",
    ),
    "export": ("--model run --out exported", "rg.load('run').export('exported_2')"),
    "losses": ("", "rg.losses.get('A1a')"),
    "sweep": (
        "--data ring --losses A1a,B2 --seeds 0 --steps {steps}0 --sweep_dir sweep",
        "rg.sweep(data='ring', losses='A1a,B2', seeds=0, steps={steps}0, sweep_dir='sweep_2')",
    ),
    "report": ("--sweep_dir sweep", "rg.report('sweep')"),
    "fit-ratio": (
        "--numerator top.npy --denominator bottom.npy --out ratio",
        "rg.RatioEstimator().fit(np.load('top.npy'), np.load('bottom.npy')).save('ratio_2')",
    ),
    "apply-ratio": ("--model ratio --data bottom.npy --out r.csv", "rg.load('ratio').ratio(np.load('bottom.npy'))"),
}


def write_inputs(folder: Path, size: dict[str, int]) -> None:
    random = np.random.default_rng(0)
    (folder / "photos").mkdir(parents=True)
    for index in range(size["photos"]):
        blurred = Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8)).resize((640, 480))
        blurred.save(folder / "photos" / f"{index}.jpg")
    for name, shift in (("top", 0.2), ("bottom", 0)):
        np.save(folder / name, random.gamma(2 + shift, size=(size["rows"], 12)))


def seconds(arguments: list[str], folder: Path, checkout: Path) -> float:
    """NaN if it fails."""
    cache = tempfile.mkdtemp(dir=folder)  # so that none gains from features that another has stored
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "RATIO_GAN_CACHE": cache}
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, capture_output=True)
    if done.returncode:
        print(done.stderr.decode(errors="replace")[-300:], file=sys.stderr)
    return np.nan if done.returncode else time.perf_counter() - start


def main(_: list[str]) -> None:
    given = flags.FLAGS
    print(f"{'seconds':20}{'command':>10}{'Python':>10}{'other':>10}")
    for name in given.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            ours, theirs = Path(scratch, "ours"), Path(scratch, "theirs")
            for folder in (ours, theirs):
                write_inputs(folder, SIZES[name])
            for command in given.only:
                options, code = (text.format(**SIZES[name]) for text in CASES[command])
                line = ["-m", "ratio_gan", command, *options.split()]
                found = [
                    seconds(line, ours, ROOT),
                    seconds(["-c", f"import numpy as np, ratio_gan as rg; {code}"], ours, ROOT),
                ]
                found += [seconds(line, theirs, Path(given.against))] if given.against else []
                print(f"{command:13}{name:7}", *(f"{one:9.1f}" for one in found), flush=True)


if __name__ == "__main__":
    flags.DEFINE_list("sizes", list(SIZES), "Of the inputs.")
    flags.DEFINE_list("only", list(CASES), "The commands.")
    flags.DEFINE_string("against", None, "The folder of another checkout.")
    app.run(main)
