"""The networks that turn images into features, and the cache of what they gave."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.numpy

from ratio_gan import backend, files, formats, progress, samples, spaces
from ratio_gan.errors import InputError, unknown
from ratio_gan.metrics import inception
from ratio_gan.networks.stored import open_model

REPOSITORY = "timm/inception_v3.tv_in1k"
REVISION = "393d84cc85c467d8fbc0dc81a65c04e87a32572c"
WEIGHTS_SHA256 = "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb"
TFGAN_MODULE = "https://tfhub.dev/tensorflow/tfgan/eval/inception/1"


@dataclasses.dataclass(frozen=True)
class FeatureNetwork:
    """A named map from float32 images in [0, 1], channels last, to features.

    Attributes:
        name: What is printed and stored beside each score.
        function: The map, for one batch.
        fingerprint: Identifies the weights. Without one, features are not cached on disk.
    """

    name: str
    function: Callable[[np.ndarray], Any]
    fingerprint: str | None = None

    def __call__(self, images: np.ndarray, batch_size: int = 16) -> np.ndarray:
        """One row for each image, taken after rounding to 8 bits."""
        pixels, rows = _as_pixels(images), []
        with progress.bar(self.name, len(pixels), "image") as bar:
            for start in range(0, len(pixels), batch_size):
                batch = pixels[start : start + batch_size].astype(np.float32) / 255
                rows.append(np.asarray(self.function(batch), np.float32).reshape(len(batch), -1))
                bar.update(len(batch))
        return np.concatenate(rows)

    def cached(self, images: np.ndarray) -> np.ndarray:
        """The same rows, kept on disk under a hash of the pixels and the weights."""
        if self.fingerprint is None:
            return self(images)
        pixels = _as_pixels(images)
        path = (
            files.cache_folder(f"features-v{formats.FEATURE_CACHE}")
            / f"{self.fingerprint[:16]}-{samples.digest(pixels)[:32]}.npy"
        )
        try:
            return np.load(path)
        except (OSError, ValueError, EOFError):  # missing or damaged
            rows = self(pixels)
        with files.atomic(path) as draft:
            np.save(draft, rows)
        return rows


def _as_pixels(images: np.ndarray) -> np.ndarray:
    return spaces.of(images, "pixels").stored(images)


Features: TypeAlias = str | FeatureNetwork | Callable[[np.ndarray], Any]


def feature_network(features: Features = "inception-v3") -> FeatureNetwork:
    """`inception-v3`, `inception-2015`, either with `:PATH` to local weights, `keras:FILE`, or any callable."""
    if isinstance(features, FeatureNetwork):
        return features
    if callable(features):
        name = getattr(features, "name", None) or getattr(features, "__name__", type(features).__name__)
        return FeatureNetwork(f"custom:{name}", features)
    name, _, path = features.partition(":")
    if name not in _LOADERS:
        raise unknown("feature network", name, ["inception-v3", "inception-2015", "keras:FILE"])
    if path and not Path(path).expanduser().exists():
        raise InputError(f"The weights for {name} are not at {path}.")
    return _LOADERS[name](Path(path).expanduser() if path else None)


def _inception_v3(path: Path | None) -> FeatureNetwork:
    path = path or _download_inception_v3()
    return _build_inception_v3(path, files.file_digest(path))


@functools.lru_cache(maxsize=1)
def _build_inception_v3(path: Path, fingerprint: str) -> FeatureNetwork:
    try:
        network = inception.inception_v3(safetensors.numpy.load_file(path))
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not the model.safetensors of {REPOSITORY}: {error}") from error

    def features(images: backend.Tensor) -> backend.Tensor:
        return network(inception.preprocess(images))

    # Other weights give other scores, so they get another name.
    name = "inception-v3" if fingerprint == WEIGHTS_SHA256 else f"inception-v3@{fingerprint[:8]}"
    return FeatureNetwork(name, backend.compiled(features, network.variables), fingerprint)


def _download_inception_v3() -> Path:
    import huggingface_hub

    try:
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, "model.safetensors", revision=REVISION))
    except Exception as error:  # each HTTP client has errors of its own
        raise InputError(
            f"The inception-v3 weights are not cached and could not be downloaded ({type(error).__name__}). "
            f"Fetch https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/model.safetensors elsewhere and pass "
            "--features inception-v3:PATH, or train without scores: --eval_samples 0."
        ) from error


def _inception_2015(folder: Path | None) -> FeatureNetwork:
    from ratio_gan.metrics import tfhub

    folder = folder or tfhub.download(TFGAN_MODULE)
    pool_3 = tfhub.load_output(folder, "pool_3")
    digests = [files.file_digest(path) for path in sorted(folder.rglob("*")) if path.is_file()]

    def features(images: np.ndarray) -> backend.Tensor:
        return pool_3(inception.preprocess(images))

    return FeatureNetwork("inception-2015", features, hashlib.sha256("".join(digests).encode()).hexdigest())


def _keras(path: Path | None) -> FeatureNetwork:
    advice = "Give --features keras:FILE, for a model from images in [0, 1] to their features."
    if path is None:
        raise InputError(advice)
    network, fingerprint = open_model(path, advice), files.file_digest(path)
    if any(len(getattr(network, side, None) or ()) != 1 for side in ("inputs", "outputs")):
        raise InputError(f"{path} must hold a Functional or Sequential model with one input and one output. {advice}")
    taken, compiled = network.inputs[0].shape[1:], backend.compiled(network, network.variables)

    def features(images: np.ndarray) -> backend.Tensor:
        given = images.shape[1:]
        if len(taken) != len(given) or any(side not in (None, own) for side, own in zip(taken, given, strict=True)):
            raise InputError(f"{path} takes images of shape {taken}, but these have shape {given}.")
        return compiled(images)

    return FeatureNetwork(f"keras:{network.name}@{fingerprint[:8]}", features, fingerprint)


_LOADERS = {"inception-v3": _inception_v3, "inception-2015": _inception_2015, "keras": _keras}
