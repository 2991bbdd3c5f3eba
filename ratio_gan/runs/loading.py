"""Opening what was stored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ratio_gan import data
from ratio_gan.data.samples import digest
from ratio_gan.errors import InputError
from ratio_gan.estimation import estimator
from ratio_gan.estimation.refining import refine
from ratio_gan.model import RatioGAN
from ratio_gan.networks.stored import open_model
from ratio_gan.runs.settings import RefiningOptions
from ratio_gan.sampling import Sampler, exports
from ratio_gan.storage.checkpoints import Checkpoints
from ratio_gan.storage.folder import RunFolder

_KINDS = "Give a run folder, a .keras file or a SavedModel."


def is_model(path: str | Path) -> bool:
    run = RunFolder(path)
    parts = (run.checkpoints, run.path / "saved_model.pb")
    return run.path.suffix == ".keras" or any(part.exists() for part in parts)


def load(path: str | Path) -> Any:
    """A `RatioGAN` from a run's latest checkpoint or a .keras file, a sampler from a SavedModel, or an estimator."""
    run = RunFolder(path)
    if not run.path.exists():
        raise InputError(f"There is no model at {path}. {_KINDS}")
    if (run.path / "saved_model.pb").is_file():
        return exports().SavedSampler(run.path)
    if (run.path / estimator.RECORD).is_file():
        return estimator.RatioEstimator.load(run.path)
    if run.path.is_file():
        return _load_keras(run.path)
    run.read_config()  # refuses a later format
    if latest := Checkpoints(run.checkpoints).latest():
        return _load_keras(latest[0])
    raise InputError(f"{path} holds no checkpoint. {_KINDS}")


def load_sampler(path: str | Path, origin: str | None = None) -> Any:
    """The model at `path`, with its origin samples read from the data source `origin`."""
    model = load(path)
    if isinstance(model, estimator.RatioEstimator):
        raise InputError(f"{path} is a ratio estimator, not a generator. Use it with apply-ratio.")
    if origin is not None:
        if not model.takes_origin:
            raise InputError(f"{path} was trained on noise. Leave out --origin.")
        model.origin = data.read_like(origin, model.latent_shape).samples
    return model


def refined(model: Sampler, path: str | Path, options: RefiningOptions) -> Sampler:
    """The model from `path`, refined if the options ask for that."""
    if options.refine is None:
        return model
    real = training_data(path, model.sample_shape, options.data).labelled(model.classes)
    return refine(model, real, options.refine, mirror=is_mirrored(path))


def is_mirrored(path: str | Path) -> bool:
    config = run_config(path)
    return bool(config and config["settings"]["mirror"])


def run_config(path: str | Path) -> dict[str, Any] | None:
    """That of the run at `path`, or of the run whose checkpoint or export this is."""
    path = Path(path).expanduser().absolute()
    runs = [RunFolder(folder) for folder in (path, *path.parents[:2])]
    return next((run.read_config() for run in runs if run.checkpoints.is_dir()), None)


def identity(values: np.ndarray) -> str:
    """How a run's configuration records an array that it read."""
    return f"{values.shape} with hash {digest(values)[:16]}"


def training_data(path: str | Path, shape: Sequence[int], source: str | None = None) -> data.Dataset:
    """The data at `source`, at the size of a model's samples. By default, what the run around `path` trained on."""
    if source is not None:
        return data.read_like(source, shape)
    if (config := run_config(path)) is None:
        raise InputError(f"{path} does not record its training data. Give it with --data.")
    source = config["settings"]["data"]
    try:
        dataset = data.read_like(source, shape, skip_bad=config["settings"]["skip_bad"])
    except InputError as error:
        raise InputError(f"The run trained on {source}. Say where that is now with --data.\n{error}") from error
    if config["inputs"]["data"] != identity(dataset.samples):
        raise InputError(f"{source} has changed since the run trained on it. To use it as it is, give it with --data.")
    return dataset


def _load_keras(path: Path) -> RatioGAN:
    model = open_model(path, _KINDS)
    if not isinstance(model, RatioGAN):
        raise InputError(f"{path} holds a {type(model).__name__}, not a RatioGAN.")
    return model
