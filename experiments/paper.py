"""The paper's full study on one data set: a sweep, and then its report.

    python -m experiments.paper --dataset mnist|cifar10|celeba|cars [-- more flags of sweep]

Later flags win, so `-- --data FOLDER` reads a local copy, and `-- --shard I/N` takes one job's share.
"""

from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

from ratio_gan import cli
from ratio_gan.cli.flags import parse
from ratio_gan.runs.settings import SweepSettings

DATASETS = ("mnist", "cifar10", "celeba", "cars")
FLAG_FILES = Path(__file__).with_name("flags")


def run(dataset: str, more: Sequence[str]) -> int:
    line = [*(f"--flagfile={FLAG_FILES / name}.flags" for name in ("paper", f"paper_{dataset}")), *more]
    if status := cli.main(["sweep", *line]):
        return status
    given = parse(SweepSettings, line)
    return 0 if "shard" in given else cli.main(["report", f"--sweep_dir={given['sweep_dir']}"])


if __name__ == "__main__":
    chosen = flags.DEFINE_enum("dataset", None, DATASETS, "Which of the paper's four.", required=True)
    app.run(lambda arguments: run(chosen.value, arguments[1:]))
