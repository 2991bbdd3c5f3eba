"""Training a run from its settings, or resuming it."""

import contextlib
import dataclasses
import importlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
from tqdm.auto import tqdm

import ratio_gan
from ratio_gan import backend, callbacks, data, files, progress, sampling
from ratio_gan.backend.common import check_divisible
from ratio_gan.callbacks.periodic import Logs
from ratio_gan.data.samples import digest
from ratio_gan.data.sources import DEFAULT_SIDE
from ratio_gan.errors import InputError
from ratio_gan.model import RatioGAN
from ratio_gan.model.loop import Loop
from ratio_gan.runs import curves, precision
from ratio_gan.runs.building import build
from ratio_gan.runs.settings import PAPER_SIDE, Settings, resolve
from ratio_gan.storage.checkpoints import Checkpoints
from ratio_gan.storage.folder import RunFolder, locked, refuse_changes

# These may change between two starts of one run, as long as what they lead to does not.
_FREE = ("steps", "run_dir", "data", "origin", "image_size", "skip_bad", "features", "strategy")


def train(given: Mapping[str, Any]) -> RatioGAN:
    """Trains with the `given` fields of `Settings`, and leaves a whole run folder."""
    asked = Settings(**given)
    run = RunFolder(asked.run_dir)
    with backend.strategy_scope(asked.strategy):
        replicas = backend.Replicas()
    if replicas.is_chief:
        _refuse_foreign(run)
    side = PAPER_SIDE if asked.preset == "paper" else DEFAULT_SIDE
    dataset = data.read(asked.data, asked.image_size, skip_bad=asked.skip_bad, default_side=side)
    print(f"Data: {dataset}")
    origin = None
    if asked.origin is not None:
        origin = data.read(asked.origin, skip_bad=asked.skip_bad, default_side=side)
        print(f"Origin: {origin}")

    with locked(run.path) if replicas.is_chief else contextlib.nullcontext():
        stored = run.read_config()
        settings = resolve({**_inherited(stored), **given}, dataset.samples.shape[1:])
        settings = _with_precision(settings, stored, dataset.samples.shape[1:])
        with replicas.scope():
            gan = build(settings, dataset.samples, origin.samples if origin else None)
        settings = dataclasses.replace(settings, loss=str(gan.loss))
        batches = data.batches(dataset.samples, settings.batch_size, settings.seed)
        quality = None
        if settings.eval_samples:
            quality = callbacks.Quality(
                dataset.samples, settings.eval_samples, settings.features, settings.eval_every, dataset.modes
            )
        inputs = {
            "data": f"{dataset.samples.shape} with hash {batches.digest[:16]}",
            "origin": f"{origin.samples.shape} with hash {digest(origin.samples)[:16]}" if origin else None,
            "features": quality.scorer.features if quality else None,
        }
        if stored:
            _refuse_other_run(run, stored, settings, inputs)
        check_divisible([settings.batch_size], replicas.count)
        if replicas.is_chief:
            files.remove_scratch(run.samples)
            config = {"settings": dataclasses.asdict(settings), "given": sorted(given), "inputs": inputs}
            run.write_config({**config, "versions": _versions()})
        shared = f" over {replicas.count} replicas" if replicas.count > 1 else ""
        print(
            f"Training: {settings.loss}, {settings.generator_objective}, {gan.penalty}, "
            f"width {settings.width}, batch {settings.batch_size}{shared}, {settings.precision}"
        )
        _fit(gan, batches, settings, quality)
        if replicas.is_chief:
            curves.draw(run)
            if sampling.can_export():
                gan.export(run.saved_model)
    return gan


def _fit(gan: RatioGAN, batches: data.Batches, settings: Settings, quality: callbacks.Quality | None) -> None:
    epoch = math.gcd(settings.log_every, settings.preview_every, settings.eval_every)
    gan.fit(
        batches,
        epochs=math.ceil(settings.steps / epoch),
        steps_per_epoch=epoch,
        max_steps=settings.steps,
        verbose=0,
        callbacks=[
            *([quality] if quality else []),
            callbacks.LikelihoodRatio(batches.samples),
            callbacks.Previews(settings.run_dir, batches.samples, settings.preview_every),
            callbacks.Log(settings.run_dir),
            callbacks.Checkpoint(settings.run_dir, settings.checkpoint_every),
            _Progress(settings.steps, quality),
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
    kept = {name: value for name, value in stored["settings"].items() if name not in stored["given"]}
    return {**kept, "steps": stored["settings"]["steps"]}


def _refuse_foreign(run: RunFolder) -> None:
    if run.path.is_file() or (not run.config.exists() and any(run.path.glob("[!.]*"))):
        raise InputError(f"{run.path} is not empty and holds no run of this command. Use a new run folder.")


def _refuse_other_run(run: RunFolder, stored: Mapping[str, Any], settings: Settings, inputs: Mapping[str, Any]) -> None:
    fixed = {f"--{name}": value for name, value in dataclasses.asdict(settings).items() if name not in _FREE}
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


class _Progress(keras.callbacks.Callback):
    """One bar for the whole run, with each score printed above it."""

    order, chief_only = 2, True

    def __init__(self, steps: int, quality: callbacks.Quality | None) -> None:
        super().__init__()
        self.steps, self.quality = steps, quality

    @contextlib.contextmanager
    def attach(self, loop: Loop) -> Iterator[None]:
        if step := self.model.step:
            print(f"Resuming at step {step:,}" if step < self.steps else f"Already at step {step:,}")
        with progress.bar("Training", self.steps, "step", step, leave=True) as self.bar:
            yield

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self.bar.set_postfix_str(f"D {logs['discriminator_loss']:.3f}, G {logs['generator_loss']:.3f}", refresh=False)
        self.bar.update(self.model.step - self.bar.n)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.quality and self.quality.scores and logs.keys() >= self.quality.scores.values.keys():
            tqdm.write(f"Step {self.model.step:,}: {self.quality.scores}")
