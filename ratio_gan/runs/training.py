"""Training a run from its settings, or resuming it."""

import contextlib
import dataclasses
import importlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

import ratio_gan
from ratio_gan import backend, callbacks, data, files, sampling
from ratio_gan.backend.common import check_divisible
from ratio_gan.data.samples import Labelled
from ratio_gan.data.sources import DEFAULT_SIDE
from ratio_gan.errors import DivergedError, InputError
from ratio_gan.estimation.critic import Critic
from ratio_gan.model import RatioGAN
from ratio_gan.runs import curves, precision, presets
from ratio_gan.runs.building import build
from ratio_gan.runs.fine_tuning import Parent
from ratio_gan.runs.loading import identity
from ratio_gan.runs.narration import Progress, describe
from ratio_gan.runs.settings import FREE, Settings
from ratio_gan.storage.checkpoints import Checkpoints
from ratio_gan.storage.folder import Outcome, RunFolder, locked, refuse_changes


def train(given: Mapping[str, Any]) -> RatioGAN:
    """Trains with the `given` fields of `Settings`, and leaves a whole run folder."""
    asked = Settings(**given)
    run = RunFolder(asked.run_dir)
    with backend.strategy_scope(asked.strategy):
        replicas = backend.Replicas()
    if replicas.is_chief:
        _refuse_foreign(run)
    stored = run.read_config()
    # Once there is a checkpoint, the run no longer needs its parent.
    parent = (
        Parent.load(asked.init_from, given) if asked.init_from and not Checkpoints(run.checkpoints).paths() else None
    )
    given_or_kept = {**_inherited(stored), **(parent.settings if parent else {}), **given}
    dataset, origin = _read(Settings(**given_or_kept))

    with locked(run.path) if replicas.is_chief else contextlib.nullcontext():
        stored = run.read_config()  # another process may have begun meanwhile
        settings = _with_precision(
            presets.resolve(given_or_kept, dataset.samples.shape), stored, dataset.samples.shape[1:]
        )
        with replicas.scope():
            gan = build(settings, dataset, origin)
            if parent:
                parent.pass_on(gan)
        settings = dataclasses.replace(settings, loss=str(gan.loss))
        real = dataset.labelled(gan.classes)
        batches = data.batches(real, settings.batch_size, settings.seed, mirror=settings.mirror)
        quality = None
        if settings.eval_samples:
            quality = callbacks.Quality(
                real, settings.eval_samples, settings.features, settings.eval_every, dataset.modes
            )
        inputs = {
            "data": identity(dataset.samples),
            "origin": None if origin is None else identity(origin),
            "classes": gan.classes and f"{identity(real[1])} of {list(gan.classes.names)}",
            "features": quality.scorer.features if quality else None,
        }
        if stored:
            _refuse_other_run(run, stored, settings, inputs)
        check_divisible([settings.batch_size], replicas.count)
        if replicas.is_chief:
            files.remove_scratch(run.samples)
            run.outcome.unlink(missing_ok=True)
            config = {"settings": dataclasses.asdict(settings), "given": sorted(given), "inputs": inputs}
            run.write_config({**config, "versions": _versions()})
        print(describe(settings, gan))
        try:
            _fit(gan, batches, real, settings, quality)
        except DivergedError as error:
            if replicas.is_chief:
                run.write_outcome(Outcome(error.step, diverged=True))
            raise
        if replicas.is_chief:
            curves.draw(run)
            if sampling.can_export():
                gan.export(run.saved_model)
            run.write_outcome(Outcome(gan.step))
    return gan


def _read(settings: Settings) -> tuple[data.Dataset, np.ndarray | None]:
    side = presets.PAPER_SIDE if settings.preset == "paper" else DEFAULT_SIDE
    dataset = data.read(settings.data, settings.image_size, skip_bad=settings.skip_bad, default_side=side)
    print(f"Data: {dataset}")
    if settings.origin is None:
        return dataset, None
    origin = data.read(settings.origin, skip_bad=settings.skip_bad, default_side=side)
    print(f"Origin: {origin}")
    return dataset, origin.samples


def _fit(
    gan: RatioGAN, batches: data.Batches, real: Labelled, settings: Settings, quality: callbacks.Quality | None
) -> None:
    epoch = math.gcd(settings.log_every, settings.preview_every, settings.eval_every)
    measures: list[keras.callbacks.Callback] = [quality] if quality else []
    if settings.audit_samples:
        measures.append(
            callbacks.Audit(real, Critic(settings.audit_samples, settings.audit_steps), settings.eval_every)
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
        ],
    )


def _with_precision(settings: Settings, stored: Mapping[str, Any] | None, shape: Sequence[int]) -> Settings:
    """`auto` is settled once, so that a run keeps its precision when it resumes on other hardware."""
    asked = stored["settings"]["precision"] if stored and settings.precision == "auto" else settings.precision
    return dataclasses.replace(settings, precision=precision.resolve(asked, shape))


def _inherited(stored: Mapping[str, Any] | None) -> dict[str, Any]:
    """What a run once took from its preset, which a later release's preset must not change."""
    if stored is None:
        return {}
    settings = dataclasses.asdict(Settings(**stored["settings"]))
    kept = {name: value for name, value in settings.items() if name not in stored["given"]}
    return {**kept, "steps": stored["settings"]["steps"]}


def _refuse_foreign(run: RunFolder) -> None:
    if run.path.is_file() or (not run.config.exists() and any(run.path.glob("[!.]*"))):
        raise InputError(f"{run.path} is not empty and holds no run of this command. Use a new run folder.")


def _refuse_other_run(run: RunFolder, stored: Mapping[str, Any], settings: Settings, inputs: Mapping[str, Any]) -> None:
    fixed = {f"--{name}": value for name, value in dataclasses.asdict(settings).items() if name not in FREE}
    before = {f"--{name}": value for name, value in stored["settings"].items()}
    refuse_changes(run.path, {**before, **stored["inputs"]}, {**fixed, **inputs})
    latest = Checkpoints(run.checkpoints).latest()
    if latest and latest[1]["step"] > settings.steps:
        raise InputError(f"{run.path} is already at step {latest[1]['step']}, past --steps {settings.steps}.")


def _versions() -> dict[str, str]:
    libraries = {
        name: importlib.import_module(name).__version__ for name in ("keras", keras.backend.backend(), "numpy")
    }
    return {"ratio_gan": ratio_gan.__version__, **libraries}
