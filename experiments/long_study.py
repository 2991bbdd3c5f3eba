"""The paper's 180,000 steps on a small set of photos. docs/study.md reads its results.

    python -m experiments.long_study --data flowers/train [-- more flags of sweep]

The same command again goes on from where it stopped. `--jobs 0` only gathers what there is so far.
"""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

from ratio_gan.reports.table import Table
from ratio_gan.storage.folder import SweepFolder
from ratio_gan.storage.logs import read_metrics

FLAG_FILE = Path(__file__).with_name("flags") / "long.flags"
MEASURES = ("kid", "fid", "precision", "recall", "audit_js", "ratio_error", "discriminator_gap", "penalty")


def run(data: str, out: Path, more: Sequence[str], jobs: int) -> None:
    line = [
        sys.executable,
        "-m",
        "ratio_gan",
        "sweep",
        f"--flagfile={FLAG_FILE}",
        f"--data={data}",
        f"--sweep_dir={out}",
    ]
    shards = [subprocess.Popen([*line, *more, f"--shard={job}/{jobs}"]) for job in range(jobs)]
    has_failed = any([shard.wait() for shard in shards])  # noqa: C419 (all are waited for)
    gather(SweepFolder(out), out / "scores.csv")
    if has_failed:
        raise SystemExit(f"The sweep in {out} failed.")


def gather(sweep: SweepFolder, path: Path) -> None:
    """Every logged row, at four digits, which is small enough to keep."""
    rows = []
    for run in sweep.runs():
        game, outcome = (run.read_fit() or {}).get("game"), run.read_outcome()
        status = "unfinished" if outcome is None else "diverged" if outcome.diverged else "finished"
        for row in read_metrics(run.metrics) if game else ():
            values = [row.get(name) and float(f"{row[name]:.4g}") for name in MEASURES]
            rows.append([game["loss"], game["effective"], game["seed"], status, row["step"], *values])
    path.write_text(Table("scores", "", "", ["loss", "effective", "seed", "status", "step", *MEASURES], rows).csv())


if __name__ == "__main__":
    data = flags.DEFINE_string("data", None, "The photos, as train takes them.", required=True)
    out = flags.DEFINE_string("out", "runs/long", "The folder for the sweep.")
    jobs = flags.DEFINE_integer("jobs", 1, "Runs at a time. Several fill a GPU better.", lower_bound=0)
    app.run(lambda arguments: run(data.value, Path(out.value), arguments[1:], jobs.value))
