import signal
import subprocess
import time
from pathlib import Path

import ratio_gan as rg
from tools import kill_training


def test_a_killed_run_ends_as_an_unbroken_one(tmp_path):
    in_save, arrays = kill_training.check(tmp_path, kills=2)
    assert in_save >= 1 and arrays > 50


def test_sigterm_saves_and_exits(tmp_path):
    process = kill_training.start(tmp_path / "run", steps=10**6, stderr=subprocess.PIPE)
    try:
        kill_training.wait_for((tmp_path / "run/metrics.jsonl").exists, process)
        time.sleep(0.1)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    finally:
        process.kill()
    step = rg.load("run").step
    assert (
        step >= 10
        and f"Stopped at step {step:,}, and wrote its checkpoint, a preview" in process.stderr.read().decode()
    )
    assert {f"step-{0:09}.png", f"step-{step:09}.png"} <= {path.name for path in Path("run/samples").iterdir()}
    assert abs(rg.load("run/saved_model").sample(2) - rg.load("run").sample(2)).max() < 1e-5
