"""Opening a .keras file."""

import zipfile
from pathlib import Path

import keras

from ratio_gan.errors import InputError


def open_model(path: Path, advice: str) -> keras.Model:
    """Runs no code from the file. `advice` follows the complaint about a file of another kind."""
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a whole .keras file. {advice}")
    try:
        return keras.models.load_model(path, safe_mode=True)
    except (TypeError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} could not be opened: {_root_cause(error)}") from error


def _root_cause(error: BaseException) -> str:
    """Keras wraps an error once for each level of a model, each time with the whole configuration."""
    while error.__context__ and not isinstance(error, InputError):
        error = error.__context__
    return str(error)[:400]
