import re

import pytest

import ratio_gan as rg
from ratio_gan import presets
from ratio_gan.runs import narration


@pytest.mark.parametrize(
    ("shape", "given", "expected"),
    [
        ((60_000, 28, 28, 1), {}, ("dcgan", "none", 0.1)),
        ((500, 32, 32, 3), {}, ("dcgan", "adaptive", 0.003)),
        ((500, 20, 64, 1), {"augment": "full"}, ("resnet", "full", 0.003)),
        ((500, 64, 64, 3), {"preset": "paper"}, ("dcgan", "none", 10)),
    ],
)
def test_defaults_follow_the_data_and_yield_to_flags(shape, given, expected):
    settings = presets.NAMED[given.get("preset", "default")](rg.spaces.Pixels(shape[1:]), shape[0]) | given
    assert (settings["network"], settings["augment"], settings["penalty_weight"]) == expected


def test_a_run_says_its_choices_and_its_expected_time(cli, monkeypatch):
    monkeypatch.setattr(narration, "_TIMED_SECONDS", 0)
    printed = cli("train --data ring --run_dir run --steps 600 --width 4 --eval_samples 0")
    assert "dense of width 4" in printed and "600 steps of batch 256" in printed
    assert re.search(r"Expected time: \d+ s of training", printed)
    assert [narration.duration(seconds) for seconds in (0.1, 89, 600, 36_000)] == ["1 s", "89 s", "10 min", "10 h"]
