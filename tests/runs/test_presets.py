import re

import numpy as np
import pytest

import ratio_gan as rg
from ratio_gan.runs import narration
from ratio_gan.runs.preparation import resolve


@pytest.mark.parametrize(
    ("shape", "given", "expected"),
    [
        ((60_000, 28, 28, 1), {}, ("dcgan", "none", 0.1)),
        ((500, 32, 32, 3), {}, ("projected", "none", "none")),
        ((500, 16, 16, 3), {}, ("dcgan", "adaptive", 0.003)),
        ((500, 20, 64, 1), {"augment": "full"}, ("projected", "full", "none")),
        ((500, 64, 64, 3), {"penalty_weight": 1.0}, ("projected", "none", "max")),
        ((500, 32, 32, 3), {"network": "projected(blocks=2)"}, ("projected(blocks=2)", "none", "none")),
        ((500, 64, 64, 3), {"network": "resnet"}, ("resnet", "adaptive", 0.003)),
        ((500, 64, 64, 4), {}, ("projected", "none", "none")),
        ((500, 64, 64, 2), {}, ("resnet", "adaptive", 0.003)),
        ((500, 64, 64, 3), {"preset": "paper"}, ("dcgan", "none", 10)),
    ],
)
def test_defaults_follow_the_data_and_yield_to_flags(shape, given, expected):
    settings = resolve({"data": "", "run_dir": "", **given}, rg.data.Dataset(np.zeros(shape, np.uint8)))
    assert (settings.network, settings.augment) == expected[:2]
    assert expected[2] in (settings.penalty, settings.penalty == "max" and settings.penalty_weight)


def test_a_sweep_of_small_photos_judges_whole_images():
    sizes = {"steps": 1, "width": 2, "batch_size": 2, "eval_samples": 0, "audit_samples": 0}
    photos = np.random.RandomState(0).randint(0, 256, (4, 32, 32, 3), np.uint8)
    for seeds in ("0", "0-1"):
        *_, last = rg.sweep(data=photos, sweep_dir="sweep", losses="B2", seeds=seeds, jobs=1, **sizes)
        gan = rg.load(f"sweep/{last}")
        assert gan.output_count == 1 and gan.penalty.weight == 0.003


def test_a_run_says_its_choices_and_its_expected_time(cli, monkeypatch):
    monkeypatch.setattr(narration, "_TIMED_SECONDS", 0)
    printed = cli("train --data ring --run_dir run --steps 600 --width 4 --eval_samples 0")
    assert "dense of width 4" in printed and "600 steps of batch 256" in printed
    assert re.search(r"Expected time: \d+ s of training", printed)
    assert [narration.duration(seconds) for seconds in (0.1, 89, 600, 36_000)] == ["1 s", "89 s", "10 min", "10 h"]
