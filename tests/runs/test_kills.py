import signal
import time

import ratio_gan as rg
from tools import kill_training


def test_a_killed_run_ends_as_an_unbroken_one(tmp_path):
    _, arrays = kill_training.check(tmp_path, kills=2)
    assert arrays > 50


def test_sigterm_saves_and_exits(tmp_path):
    process = kill_training.start(tmp_path / "run", steps=10**6)
    try:
        kill_training.wait_for((tmp_path / "run/metrics.jsonl").exists, process)
        time.sleep(0.1)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    finally:
        process.kill()
    assert rg.load("run").step >= 10
    assert abs(rg.load("run/saved_model").sample(2) - rg.load("run").sample(2)).max() < 1e-5
