"""The generator behind each preview: its averaged weights, in a file beside the picture."""

from pathlib import Path
from typing import Any

import safetensors.numpy

from ratio_gan import files, formats
from ratio_gan.errors import InputError


def weights_of(preview: Path) -> Path:
    return preview.with_suffix(".safetensors")


def keep(gan: Any, preview: Path) -> None:
    weights = {str(index): average.numpy() for index, (_, average) in enumerate(gan.average.mapping)}
    with files.atomic(weights_of(preview)) as draft:
        draft.write_bytes(
            safetensors.numpy.save(weights, {"format_version": str(formats.PREVIEW), "step": str(gan.step)})
        )


def restore(gan: Any, preview: Path) -> None:
    """Gives a model of the same run that generator."""
    path = weights_of(preview)
    if not path.is_file():
        raise InputError(f"The generator of {preview} was not kept, or {path.name} was deleted. Give the run's folder.")
    try:
        with safetensors.safe_open(path, "numpy") as stored:
            record = {name: int(value) for name, value in stored.metadata().items()}
            formats.check(record["format_version"], formats.PREVIEW, str(path))
            gan.rewind([stored.get_tensor(str(index)) for index in range(len(stored.keys()))], record["step"])
    except InputError:
        raise
    except (safetensors.SafetensorError, ValueError, KeyError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or belongs to another run.") from error
