"""Runs that did not finish, or were edited."""

import json
import shutil
from pathlib import Path

import pytest

import ratio_gan as rg
from ratio_gan.cli import main
from tests.helpers import unpack_release

USES = ["sample --out a.png --model", "evaluate --real vectors.npy --count 9 --generated", "export --out e --model"]
USES += ["audit --count 10 --steps 1 --model", "train --data vectors.npy --steps 1 --run_dir new --init_from"]


@pytest.fixture(autouse=True)
def stored(scratch):
    unpack_release()


@pytest.mark.parametrize(("outcome", "message"), [(None, "has not finished"), (1, "diverged at step 1")])
def test_untrained_weights_are_refused(outcome, message, cli):
    for name in ("checkpoints/step-000000004.keras", "outcome.json"):
        Path("recipe", name).unlink()
    if outcome:
        Path("recipe/outcome.json").write_text('{"step": 1, "diverged": true}')
    for use in USES:
        assert message in cli(f"{use} recipe", status=2)


@pytest.mark.parametrize("use", USES)
def test_every_use_of_an_unfinished_run_names_its_step(use, capsys):
    Path("recipe/outcome.json").unlink()
    assert main(f"{use} recipe".split()) == 0
    assert "has not finished. This model is that of step 4." in capsys.readouterr().err


def test_so_do_its_parts_in_python_and_a_finished_run_is_silent(cli, recwarn):
    cli("train --flagfile recipe.flags --run_dir recipe --steps 6")
    rg.load("recipe"), rg.load("recipe/saved_model")
    assert not [warning for warning in recwarn if warning.category is rg.errors.UnfinishedRunWarning]
    Path("recipe/outcome.json").write_text('{"step": 9, "diverged": true}')
    for part in ("saved_model", "checkpoints/step-000000006.keras"):
        with pytest.warns(rg.errors.UnfinishedRunWarning, match="diverged at step 9. This model is that of step 6"):
            rg.load(f"recipe/{part}")


def test_a_copied_checkpoint_is_neither_the_newest_nor_pruned(cli):
    shutil.copy("recipe/checkpoints/step-000000000.keras", "recipe/checkpoints/step-keep.keras")
    assert rg.load("recipe").step == 4
    for steps in (5, 6, 7):
        cli(f"train --flagfile recipe.flags --run_dir recipe --steps {steps}")
    assert Path("recipe/checkpoints/step-keep.keras").exists()


@pytest.mark.parametrize(
    "edit",
    [
        lambda config: config["settings"].update(colour="red"),
        lambda config: config["settings"].pop("mirror"),
        lambda config: config["settings"].update(width="wide"),
        lambda config: config["inputs"].pop("data"),
        lambda config: config.pop("given"),
        lambda config: config.update(format_version="one"),
    ],
)
def test_an_edited_configuration_is_named(edit, cli):
    config = json.loads(Path("recipe/config.json").read_text())
    edit(config)
    Path("recipe/config.json").write_text(json.dumps(config))
    for line in (
        "train --flagfile recipe.flags --run_dir",
        "report --run_dir",
        "audit --model",
        "sample --out a --model",
    ):
        assert "recipe/config.json" in cli(f"{line} recipe", status=2)


def test_a_row_without_a_step_is_named(cli):
    with Path("recipe/metrics.jsonl").open("a") as log:
        log.write('{"note": "mine"}\n')
    for line in ("train --flagfile recipe.flags --steps 6 --run_dir", "report --run_dir"):
        assert "Row 3 of recipe/metrics.jsonl" in cli(f"{line} recipe", status=2)
    assert Path("recipe/outcome.json").exists()


def test_a_released_run_is_told_that_its_data_reads_differently(cli):
    for line in ("train --flagfile dark.flags --steps 6 --run_dir dark", "audit --model dark"):
        message = cli(line, status=2)
        assert "may now read differently" in message and "6 is black and 4075 is white" in message
    cli("train --flagfile dark.flags --steps 1 --init_from dark --run_dir bright")
