import errno
import os
import signal
from pathlib import Path

import keras
import numpy as np
import pytest

import ratio_gan as rg
from ratio_gan.storage.logs import read_rows
from tests.helpers import IMAGES, pooled, small_gan, state


def fit(folder, *extra, epochs=3, gan=None, images=IMAGES, features=pooled, every=2, **options):
    gan = gan or small_gan(dropout=True, discriminator_steps=2)
    callbacks = [rg.callbacks.Checkpoint(folder, every), rg.callbacks.Log(folder), *extra]
    callbacks.append(rg.callbacks.Quality(IMAGES, 16, features))
    gan.fit(rg.data.batches(images, 16), epochs=epochs, steps_per_epoch=3, verbose=0, callbacks=callbacks, **options)
    return gan


class At(keras.callbacks.Callback):
    """Calls `action(model)` just before a given step."""

    def __init__(self, step, action):
        super().__init__()
        self.step, self.action = step, action

    def on_train_batch_begin(self, batch, logs=None):
        if self.model.step + 1 == self.step:
            self.action(self.model)


def crash(_):
    raise MemoryError


def steps_kept(folder):
    return sorted(int(path.stem[5:]) for path in Path(folder, "checkpoints").glob("step-*"))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    return state(fit(folder)), (folder / "metrics.jsonl").read_text(), rg.load(folder / "checkpoints/best.keras").step


def assert_resumes(unbroken):
    np.testing.assert_array_equal(state(fit("run")), unbroken[0])
    assert Path("run/metrics.jsonl").read_text() == unbroken[1]
    assert rg.load("run/checkpoints/best.keras").step == unbroken[2]


@pytest.mark.parametrize("step", [1, 4, 6, 8])
def test_a_crash_loses_nothing(step, unbroken):
    with pytest.raises(MemoryError):
        fit("run", At(step, crash))
    with Path("run/metrics.jsonl").open("a") as log:
        log.write('{"step": 99, "lo')
    assert_resumes(unbroken)


@pytest.mark.parametrize(("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)])
@pytest.mark.parametrize("step", [5, 9])
def test_a_signal_saves_the_very_step(step, number, raised, unbroken):
    handler, sender = signal.getsignal(number), At(step, lambda _: os.kill(os.getpid(), number))
    sender.order = 2  # within the step
    with pytest.raises(raised):
        fit("run", sender)
    assert steps_kept("run")[-1] == step and signal.getsignal(number) is handler
    assert_resumes(unbroken)


def test_a_signal_during_a_score_does_not_wait_for_it(unbroken):
    def interrupted(images):
        if len(images) == 1:  # the trial before training
            return images
        os.kill(os.getpid(), signal.SIGINT)
        raise AssertionError

    with pytest.raises(KeyboardInterrupt):
        fit("run", features=interrupted)
    assert steps_kept("run")[-1] == 3
    assert_resumes(unbroken)


def test_more_epochs_extend_and_the_same_number_does_nothing(unbroken):
    fit("run", epochs=1)
    assert_resumes(unbroken)
    assert_resumes(unbroken)
    scores = {row["step"]: row["kid"] for row in read_rows(Path("run/metrics.jsonl"))}
    assert unbroken[2] == min(scores, key=scores.get) and len(steps_kept("run")) == 3


def test_a_run_that_ended_inside_an_epoch_extends(unbroken):
    fit("run", max_steps=4)
    np.testing.assert_array_equal(state(fit("run")), unbroken[0])
    assert [row["step"] for row in read_rows(Path("run/metrics.jsonl"))] == [3, 4, 6, 9]


@pytest.mark.parametrize(
    "damage", [lambda old: b"", lambda old: old[:-100], lambda old: old[:9000] + b"?!" + old[9002:]]
)
def test_a_damaged_newest_checkpoint_is_passed_over(damage, unbroken):
    fit("run", epochs=2)
    newest = Path("run/checkpoints/step-000000006.keras")
    newest.write_bytes(damage(newest.read_bytes()))
    with pytest.warns(rg.errors.DamagedCheckpointWarning, match="step-000000006"):
        assert_resumes(unbroken)


def test_a_full_disk_leaves_the_earlier_checkpoints(unbroken, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"step 4 could not be written.*No space"):
        fit("run", At(4, lambda _: patch.setattr(os, "fsync", no_space)))
    assert steps_kept("run")[-1] == 3 and not list(Path("run").rglob(".writing*"))
    assert_resumes(unbroken)


@pytest.mark.parametrize("network", ["generator", "discriminator"])
def test_a_nan_stops_training_and_is_never_saved(network, unbroken):
    with pytest.raises(rg.errors.DivergedError, match="step 5"):
        fit("run", At(5, lambda gan: getattr(gan, network).weights[-1].assign_add(np.nan)))
    assert steps_kept("run")[-1] == 4
    assert_resumes(unbroken)


def test_changes_are_refused_by_name():
    fit("run", epochs=1, gan=small_gan())
    for change, name in [
        ({"gan": small_gan(loss="A1a")}, "loss: was .'B2'"),
        ({"gan": small_gan(penalty=rg.penalties.MaxGradient(3.0))}, "penalty: was"),
        ({"gan": small_gan(generator_optimizer="sgd")}, "optimizers: was"),
        ({"gan": small_gan(), "images": IMAGES[::-1]}, "data: was"),
    ]:
        with pytest.raises(ValueError, match=name):
            fit("run", **change)
    assert steps_kept("run")[-1] == 3


def test_two_fits_cannot_share_a_folder():
    with pytest.raises(ValueError, match="Another process is training"):
        fit("run", At(2, lambda _: fit("run")))
