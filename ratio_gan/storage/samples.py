"""Writing samples where a user asks for them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ratio_gan import files, pictures
from ratio_gan.data.samples import is_image
from ratio_gan.errors import InputError


def check_destination(path: Path) -> Path:
    """Refuses a place that `write` cannot use, before any work is done."""
    path = path.expanduser()
    if path.suffix in (".png", ".npy"):
        return path
    if path.suffix[1:].isalpha() and not path.is_dir():
        raise InputError(f"Samples go to a .png, an .npy or a folder, not a {path.suffix} file.")
    # Files left from another draw would be scored or shipped together with the new ones.
    if path.is_file() or any(path.glob("[!.]*")):
        raise InputError(f"{path} is not empty. Give a new folder.")
    return path


def write(samples: np.ndarray, path: Path, names: Sequence[str] | None = None, columns: int | None = None) -> None:
    """One picture with so many `columns`, an array, or a folder of PNG files with these `names`."""
    images = is_image(samples.shape[1:])
    if path.suffix == ".npy":
        with files.atomic(path) as draft:
            np.save(draft, samples)
    elif path.suffix == ".png":
        with files.atomic(path) as draft:
            (pictures.grid(samples, columns) if images else pictures.scatter(samples)).save(draft)
    elif images:
        path.mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(samples):
            pictures.grid(image[None]).save(path / f"{names[index] if names else format(index, '07')}.png")
    else:
        raise InputError("Vectors go to an .npy or a .png, not a folder.")
