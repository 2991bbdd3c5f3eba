"""Kills a training run again and again, and checks that it ends exactly as an unbroken one does.

    python tools/kill_training.py --kills 20

Every other kill lands while a checkpoint is being written. The rest land at a random moment.
"""

import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path

import h5py
from absl import app, flags

KILLS = flags.DEFINE_integer("kills", 20, "How many times to send SIGKILL.")
SEED = flags.DEFINE_integer("seed", 0, "The seed of the moments.")
SETTINGS = "--data=fashion-mini --width=4 --batch_size=16 --eval_samples=0 --log_every=10 --checkpoint_every=15"
STEPS_PER_KILL = 60


def start(run: Path, steps: int, stderr: int = subprocess.DEVNULL) -> subprocess.Popen:
    command = [sys.executable, "-m", "ratio_gan", "train", *SETTINGS.split(), f"--steps={steps}", f"--run_dir={run}"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr)


def wait_for(condition: Callable[[], object], process: subprocess.Popen) -> None:
    while not condition():
        if process.poll() is not None:
            raise RuntimeError(f"Training exited with status {process.returncode} before it could be killed.")
        time.sleep(0.002)


def checkpoints(run: Path) -> list[Path]:
    return sorted(run.glob("checkpoints/step-*.keras"))


def is_saving(run: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):  # the save has just ended
        return any(run.glob("checkpoints/.writing-*/*/*.keras"))
    return False


def kill_once(run: Path, steps: int, in_save: bool, delay: float) -> bool:
    """Lets the run pass a checkpoint, then kills it. Returns whether it left a half-written one."""
    before, process = checkpoints(run)[-1:], start(run, steps)

    def is_frozen_in_save() -> bool:
        """A save is brief, so the process is frozen to make sure that the kill falls inside one."""
        if not is_saving(run):
            return False
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        if not (is_inside := is_saving(run)):
            process.send_signal(signal.SIGCONT)
        return is_inside

    try:
        wait_for(lambda: checkpoints(run)[-1:] != before and checkpoints(run)[-1].stem != f"step-{0:09}", process)
        if in_save:
            wait_for(is_frozen_in_save, process)
        else:
            time.sleep(delay)
    finally:
        process.kill()
        process.wait()
    return is_saving(run)


def final_state(run: Path) -> dict[str, bytes]:
    """The log, and every array of the last checkpoint: networks, average, optimizers and step."""
    state = {"metrics.jsonl": (run / "metrics.jsonl").read_bytes()}
    with zipfile.ZipFile(checkpoints(run)[-1]) as archive, h5py.File(archive.open("model.weights.h5")) as weights:
        weights.visititems(
            lambda name, item: state.update({name: item[()].tobytes()}) if isinstance(item, h5py.Dataset) else None
        )
    return state


def check(folder: Path, kills: int, seed: int = 0) -> tuple[int, int]:
    """Returns how many kills landed in mid-save and how many arrays were compared."""
    steps, moments = STEPS_PER_KILL * (kills + 1), random.Random(seed)
    broken, whole = folder / "broken", folder / "whole"
    in_save = sum(kill_once(broken, steps, kill % 2 == 0, moments.uniform(0, 0.5)) for kill in range(kills))
    for process in [start(run, steps) for run in (broken, whole)]:
        if process.wait():
            raise RuntimeError(f"Training exited with status {process.returncode}.")
    found, expected = final_state(broken), final_state(whole)
    if found != expected:
        raise AssertionError(f"These differ: {[name for name in expected if found.get(name) != expected[name]]}")
    return in_save, len(expected) - 1


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        in_save, arrays = check(Path(folder), KILLS.value, SEED.value)
    print(f"{KILLS.value} kills, {in_save} in mid-save: all {arrays} arrays and the log equal an unbroken run's.")


if __name__ == "__main__":
    app.run(main)
