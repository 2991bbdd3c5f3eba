"""Opening what was stored."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ratio_gan import data, files, marks
from ratio_gan.audits.refining import refine
from ratio_gan.data.levels import Levels
from ratio_gan.errors import InputError, UnfinishedRunWarning
from ratio_gan.model import RatioGAN
from ratio_gan.model.saved import SavedSampler
from ratio_gan.networks.stored import open_model
from ratio_gan.runs.settings import IN_MEMORY, SamplerOptions
from ratio_gan.runs.stored import StoredRun
from ratio_gan.samples import digest
from ratio_gan.sampling import Sampler
from ratio_gan.spaces import Space
from ratio_gan.storage.checkpoints import Checkpoints
from ratio_gan.storage.folder import RunFolder

_KINDS = "Give a run folder, a .keras file or a SavedModel."


def is_model(path: str | Path) -> bool:
    run = RunFolder(path)
    parts = (run.checkpoints, run.path / "saved_model.pb")
    return run.path.suffix == ".keras" or any(part.exists() for part in parts)


def load(path: str | Path, custom_objects: dict[str, Any] | None = None) -> Any:
    """A generator, as `rg.load` gives it."""
    run = RunFolder(path)
    if not run.path.exists():
        raise InputError(f"There is no model at {path}. {_KINDS}")
    if (run.path / marks.ESTIMATOR.record).is_file():
        raise InputError(f"{path} is a ratio estimator, not a generator. Use it with apply-ratio.")
    model: Sampler
    if (run.path / "saved_model.pb").is_file():
        model = SavedSampler(run.path)
    elif run.path.is_file():
        model = _load_keras(run.path, custom_objects)
    else:
        model = _load_keras(_latest(run), custom_objects)
    _warn_if_unfinished(run.path, model.step)
    return model


def load_sampler(path: str | Path, origin: str | None = None) -> Any:
    """The model at `path`, with its origin samples read from the data source `origin`."""
    model = load(path)
    if origin is not None:
        if not model.takes_origin:
            raise InputError(f"{path} was trained on noise. Leave out --origin.")
        model.origin = data.read_like(origin, model.origin_space, levels=levels(path, "origin")).samples
    return model


def adjusted(model: Sampler, path: str | Path, options: SamplerOptions) -> Sampler:
    """The model from `path`, truncated and then refined, as far as the options ask for that."""
    model = model if options.truncation is None else model.truncated(options.truncation)
    if options.refine is None:
        return model
    real = training_data(path, model.space, options.data).labelled(model.classes)
    return refine(model, real, options.refine, mirror=is_mirrored(path))


def is_mirrored(path: str | Path) -> bool:
    """Whether the run around `path` flipped half of its images, be it a run of the command or of callbacks."""
    run = RunFolder.around(path)
    latest = run and Checkpoints(run.checkpoints).latest()
    return bool(latest and latest[1]["settings"].get("mirror"))  # data that cannot seek has no such entry


def levels(path: str | Path, source: str = "data") -> Levels | None:
    """Those by which the run around `path` scaled its data or its origin, if it did."""
    stored = StoredRun.around(path)
    return (stored and stored.levels[source]) or None


def sources(path: str | Path) -> list[str | None]:
    """The model at `path` and all that it was trained on: the inputs of any work with it."""
    stored = StoredRun.around(path)
    return [str(path), *([stored.settings.data, stored.settings.origin] if stored else [])]


def identity(values: np.ndarray) -> str:
    """How a run's configuration records an array that it read."""
    return f"{values.shape} with hash {digest(values)[:16]}"


def training_data(path: str | Path, space: Space, source: str | None = None) -> data.Dataset:
    """The data at `source`, at the size of a model's samples. By default, what the run around `path` trained on."""
    if source is not None:
        return data.read_like(source, space, levels=levels(path))
    if (stored := StoredRun.around(path)) is None or stored.settings.data == IN_MEMORY:
        raise InputError(f"{path} does not record its training data. Give it with --data.")
    source = stored.settings.data
    try:
        dataset = data.read_like(source, space, skip_bad=stored.settings.skip_bad)
    except InputError as error:
        raise InputError(f"The run trained on {source}. Say where that is now with --data.\n{error}") from error
    if stored.inputs["data"] != identity(dataset.samples):
        raise InputError(
            f"{source} has changed since the run trained on it. To use it as it is, give it with --data."
            + stored.on_other_reading(dataset)
        )
    return dataset


def _latest(run: RunFolder) -> Path:
    StoredRun.around(run.path)  # refuses a later format
    if (latest := Checkpoints(run.checkpoints).latest()) is None:
        raise InputError(f"{run.path} holds no checkpoint. {_KINDS}")
    if latest[1]["step"] == 0:
        raise InputError(
            f"{run.path} {_fate(run) or 'lost its later checkpoints'}, and its only checkpoint is the untrained one of "
            "step 0. Train it first."
        )
    return latest[0]


def _load_keras(path: Path, custom_objects: dict[str, Any] | None) -> RatioGAN:
    model = open_model(path, _KINDS, custom_objects)
    if not isinstance(model, RatioGAN):
        raise InputError(f"{path} holds a {type(model).__name__}, not a RatioGAN.")
    return model


def _fate(run: RunFolder) -> str | None:
    """None if it finished."""
    if (outcome := run.read_outcome()) is None:
        return "has not finished"
    return f"diverged at step {outcome.step:,}" if outcome.diverged else None


def _warn_if_unfinished(path: Path, step: int | None) -> None:
    run, path = RunFolder.around(path), files.local(path).absolute()
    if run and (path in (run.path, run.saved_model) or path.parent == run.checkpoints) and (fate := _fate(run)):
        model = "an earlier step's" if step is None else f"that of step {step:,}"
        warnings.warn(f"The run in {run.path} {fate}. This model is {model}.", UnfinishedRunWarning, stacklevel=4)
