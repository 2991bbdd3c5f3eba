"""Training a run from its settings, or resuming it."""

import contextlib
import dataclasses
import importlib
import math
from collections.abc import Iterator, Mapping
from typing import Any

import keras

import ratio_gan
from ratio_gan import backend, callbacks, data, marks, progress, sampling
from ratio_gan.backend.common import check_divisible
from ratio_gan.data.samples import Labelled
from ratio_gan.errors import InputError
from ratio_gan.estimation.critic import Critic
from ratio_gan.model import RatioGAN
from ratio_gan.runs import curves
from ratio_gan.runs.building import build
from ratio_gan.runs.narration import Progress, describe
from ratio_gan.runs.preparation import Preparation
from ratio_gan.runs.settings import FREE, Settings
from ratio_gan.runs.stored import StoredRun
from ratio_gan.storage.checkpoints import Checkpoints
from ratio_gan.storage.destinations import Destination
from ratio_gan.storage.folder import RunFolder, locked, refuse_changes


def train(given: Mapping[str, Any]) -> RatioGAN:
    """Trains with the `given` fields of `Settings`, and leaves a whole run folder."""
    asked = Settings(**given)
    run = RunFolder(asked.run_dir)
    with backend.strategy_scope(asked.strategy):
        replicas = backend.Replicas()
    if replicas.is_chief:
        _check_destination(run, asked)
    checkpoints = Checkpoints(run.checkpoints)
    found = Preparation.of(given, StoredRun.read(run), has_begun=bool(checkpoints.paths()))

    with locked(run.path) if replicas.is_chief else contextlib.nullcontext():
        with replicas.scope():
            gan = build(found.settings, found.dataset, found.origin.samples if found.origin else None)
            if found.parent:
                found.parent.pass_on(gan)
        settings, real = dataclasses.replace(found.settings, loss=str(gan.loss)), found.dataset.labelled(gan.classes)
        batches = data.batches(real, settings.batch_size, settings.seed, mirror=settings.mirror)
        quality = None
        if count := settings.eval_samples:
            quality = callbacks.Quality(real, count, settings.features, settings.eval_every, found.dataset.modes)
        inputs = {**found.inputs, "features": quality.scorer.features if quality else None}
        if stored := StoredRun.read(run):
            found.refuse_other_inputs(run.path, stored)
            _refuse_other_run(run, stored, settings, inputs)
        check_divisible([settings.batch_size], replicas.count)
        if replicas.is_chief:
            config = {"settings": dataclasses.asdict(settings), "given": sorted(given), "inputs": inputs}
            levels = {"data": found.dataset.levels, "origin": found.origin and found.origin.levels}
            run.write_config({**config, "levels": levels, "versions": _versions()})
        progress.say(describe(settings, gan))
        with _publishing_if_stopped(run, gan) if replicas.is_chief else contextlib.nullcontext():
            _fit(gan, batches, real, settings, quality)
    return gan


class _Publish(keras.callbacks.Callback):
    """Draws the curves and exports the generator, before `Checkpoint` records that the run has finished."""

    chief_only = True

    def __init__(self, run: RunFolder) -> None:
        super().__init__()
        self.run = run

    def on_train_end(self, logs: Any = None) -> None:
        _publish(self.run, self.model)


def _publish(run: RunFolder, gan: RatioGAN) -> None:
    curves.draw(run)
    if sampling.can_export():
        gan.export(run.saved_model)


@contextlib.contextmanager
def _publishing_if_stopped(run: RunFolder, gan: RatioGAN) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        latest = Checkpoints(run.checkpoints).latest()
        if latest and 0 < gan.step == latest[1]["step"]:  # otherwise it was stopped while it was loading
            _publish(run, gan)
        raise


def _fit(
    gan: RatioGAN, batches: data.Batches, real: Labelled, settings: Settings, quality: callbacks.Quality | None
) -> None:
    epoch = math.gcd(settings.log_every, settings.preview_every, settings.eval_every)
    measures: list[keras.callbacks.Callback] = [quality] if quality else []
    if settings.audit_samples:
        measures.append(
            callbacks.Audit(
                real, Critic(settings.audit_samples, settings.audit_steps, mirror=settings.mirror), settings.eval_every
            )
        )
    gan.fit(
        batches,
        epochs=math.ceil(settings.steps / epoch),
        steps_per_epoch=epoch,
        max_steps=settings.steps,
        verbose=0,
        callbacks=[
            *measures,
            callbacks.LikelihoodRatio(real),
            callbacks.Previews(settings.run_dir, real, settings.preview_every),
            callbacks.Log(settings.run_dir),
            callbacks.Checkpoint(settings.run_dir, settings.checkpoint_every),
            Progress(settings.steps, quality),
            _Publish(RunFolder(settings.run_dir)),
        ],
    )


def _check_destination(run: RunFolder, asked: Settings) -> None:
    StoredRun.read(run)  # names what is wrong with a damaged one
    Destination(run.path, marks.RUN, inputs=[asked.data, asked.origin])
    Destination(run.saved_model, marks.EXPORT)


def _refuse_other_run(run: RunFolder, stored: StoredRun, settings: Settings, inputs: Mapping[str, Any]) -> None:
    fixed = {f"--{name}": value for name, value in dataclasses.asdict(settings).items() if name not in FREE}
    before = {f"--{name}": value for name, value in dataclasses.asdict(stored.settings).items()}
    refuse_changes(run.path, {**before, **stored.inputs}, {**fixed, **inputs})
    latest = Checkpoints(run.checkpoints).latest()
    if latest and latest[1]["step"] > settings.steps:
        raise InputError(f"{run.path} is already at step {latest[1]['step']}, past --steps {settings.steps}.")


def _versions() -> dict[str, str]:
    libraries = {
        name: importlib.import_module(name).__version__ for name in ("keras", keras.backend.backend(), "numpy")
    }
    return {"ratio_gan": ratio_gan.__version__, **libraries}
