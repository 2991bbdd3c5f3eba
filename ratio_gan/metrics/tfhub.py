"""Modules from TensorFlow Hub. The `tensorflow_hub` package would bring in Keras 2, so it is not used."""

import hashlib
import tarfile
import urllib.request
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from ratio_gan import files
from ratio_gan.backend import Tensor
from ratio_gan.errors import InputError


def download(url: str) -> Path:
    """The cached folder of the module at `url`."""
    folder = files.cache_folder("tfhub") / hashlib.sha256(url.encode()).hexdigest()[:16]
    if folder.exists():
        return folder
    archive_url = f"{url}?tf-hub-format=compressed"
    try:
        with (
            files.atomic(folder) as draft,
            urllib.request.urlopen(archive_url, timeout=60) as response,
            tarfile.open(fileobj=response, mode="r|*") as archive,
        ):
            archive.extractall(draft, filter="data")
            (draft / "saved_model.pb").stat()
    except (OSError, tarfile.TarError) as error:
        raise InputError(
            f"The inception-2015 module could not be downloaded ({error}). Fetch {archive_url} elsewhere, "
            "unpack it, and pass --features inception-2015:FOLDER."
        ) from error
    return folder


def load_output(folder: Path, output: str) -> Callable[[Tensor], Tensor]:
    """One named output of a module that maps images to a dict."""
    if not (folder / "saved_model.pb").is_file():
        raise InputError(f"{folder} holds no saved_model.pb. Give the folder of the unpacked module.")
    module = tf.saved_model.load(str(folder))

    def call(images: Tensor) -> Tensor:
        return module(images)[output]

    return call
