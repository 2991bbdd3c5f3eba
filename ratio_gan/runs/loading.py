"""Opening what was stored."""

import zipfile
from pathlib import Path
from typing import Any

import keras

from ratio_gan import data
from ratio_gan.errors import InputError
from ratio_gan.export import SavedSampler
from ratio_gan.model import RatioGAN
from ratio_gan.storage.checkpoints import Checkpoints
from ratio_gan.storage.folder import RunFolder


def is_model(path: str | Path) -> bool:
    run = RunFolder(path)
    parts = (run.checkpoints, run.path / "saved_model.pb")
    return run.path.suffix == ".keras" or any(part.exists() for part in parts)


def load(path: str | Path) -> Any:
    """A `RatioGAN` from a run folder's latest checkpoint or a .keras file, or a sampler from a SavedModel."""
    run = RunFolder(path)
    if not run.path.exists():
        raise InputError(f"There is no model at {path}. Give a run folder, a .keras file or a SavedModel.")
    if (run.path / "saved_model.pb").is_file():
        return SavedSampler(run.path)
    if run.path.is_file():
        return _load_keras(run.path)
    run.read_config()  # refuses a later format
    if latest := Checkpoints(run.checkpoints).latest():
        return _load_keras(latest[0])
    raise InputError(f"{path} holds no checkpoint. Give a run folder, a .keras file or a SavedModel.")


def load_sampler(path: str | Path, origin: str | None = None) -> Any:
    """The model at `path`, with its origin samples read from the data source `origin`."""
    model = load(path)
    if origin is not None:
        if not model.takes_origin:
            raise InputError(f"{path} was trained on noise. Leave out --origin.")
        model.origin = data.load_like(origin, model.latent_shape)
    return model


def _load_keras(path: Path) -> RatioGAN:
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a whole .keras file. Give a run folder, a .keras file or a SavedModel.")
    try:
        model = keras.models.load_model(path, safe_mode=True)
    except (TypeError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} could not be opened: {_root_cause(error)}") from error
    if not isinstance(model, RatioGAN):
        raise InputError(f"{path} holds a {type(model).__name__}, not a RatioGAN.")
    return model


def _root_cause(error: BaseException) -> str:
    """Keras wraps an error once for each level of a model, each time with the whole configuration."""
    while error.__context__ and not isinstance(error, InputError):
        error = error.__context__
    return str(error)[:400]
