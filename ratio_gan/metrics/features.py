"""The networks that turn images into features, and the cache of what they gave."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ratio_gan import backend, files, formats, progress, samples, spaces
from ratio_gan.errors import InputError, unknown
from ratio_gan.metrics import dinov2, inception
from ratio_gan.networks import alpha, state_dict
from ratio_gan.networks.stored import open_model
from ratio_gan.published import FOR_SCORES

TFGAN_MODULE = "https://tfhub.dev/tensorflow/tfgan/eval/inception/1"
_DIGEST_OF_2015 = "6726825d"  # how the SHA-256 of pytorch-fid's weights starts, as their file's name says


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

    def __call__(self, images: np.ndarray, batch_size: int | None = None) -> np.ndarray:
        """One row for each image, taken after rounding to 8 bits."""
        pixels, rows = _as_pixels(images), []
        batch_size = batch_size or (4 if backend.accelerator().kind == "cpu" else 64)  # 4 stay in a CPU's cache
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
        with files.caching(is_optional=True), files.atomic(path) as draft:
            np.save(draft, rows)
        return rows


def _as_pixels(images: np.ndarray) -> np.ndarray:
    return spaces.of(images, "pixels").stored(images)


type Features = str | FeatureNetwork | Callable[[np.ndarray], Any]


def feature_network(features: Features = "inception-v3") -> FeatureNetwork:
    """`inception-v3`, `dinov2` or `inception-2015`, with any `:PATH` to local weights; `keras:FILE`; or a callable."""
    if isinstance(features, FeatureNetwork):
        return features
    if callable(features):
        name = getattr(features, "name", None) or getattr(features, "__name__", type(features).__name__)
        return FeatureNetwork(f"custom:{name}", features)
    name, _, path = features.partition(":")
    if name not in _LOADERS:
        raise unknown("feature network", name, [*FOR_SCORES, "inception-2015", "keras:FILE"])
    if path and not Path(path).expanduser().exists():
        raise InputError(f"The weights for {name} are not at {path}.")
    return _LOADERS[name](Path(path).expanduser() if path else None)


def _published(name: str, path: Path | None) -> FeatureNetwork:
    path = FOR_SCORES[name].located(path)
    return _built(name, path, files.file_digest(path), backend.device())


@functools.lru_cache(maxsize=len(FOR_SCORES))
def _built(name: str, path: Path, fingerprint: str, device: str) -> FeatureNetwork:
    """A network stays on the device that it was built on, so that is a part of the key."""
    with FOR_SCORES[name].opened(path) as weights:
        function = (_dinov2 if name == "dinov2" else _inception)(weights)
    return FeatureNetwork(FOR_SCORES[name].name_of(fingerprint), function, fingerprint)


def _inception(weights: Mapping[str, np.ndarray], of_2015: bool = False) -> Callable[[np.ndarray], Any]:
    network = inception.inception_v3(weights, of_2015)
    return backend.compiled(lambda images: network(inception.preprocess(images)), network.variables)


def _dinov2(weights: Mapping[str, np.ndarray]) -> Callable[[np.ndarray], Any]:
    network = dinov2.dinov2(weights)
    compiled = backend.compiled(network, network.variables)
    return lambda images: compiled(dinov2.preprocess(images))


def _inception_2015(path: Path | None) -> FeatureNetwork:
    return _from_state_dict(path) if path and path.is_file() else _from_module(path)


def _from_state_dict(path: Path) -> FeatureNetwork:
    try:
        function, fingerprint = _inception(state_dict.read(path), of_2015=True), files.file_digest(path)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path} is not pt_inception-2015-12-05-{_DIGEST_OF_2015}.pth: {error}") from error
    name = "inception-2015" + f"@{fingerprint[:8]}" * (not fingerprint.startswith(_DIGEST_OF_2015))
    return FeatureNetwork(name, function, fingerprint)


def _from_module(folder: Path | None) -> FeatureNetwork:
    from ratio_gan.metrics import tfhub

    folder = folder or tfhub.download(TFGAN_MODULE)
    pool_3 = tfhub.load_output(folder, "pool_3")
    digests = [files.file_digest(path) for path in sorted(folder.rglob("*")) if path.is_file()]

    def features(images: np.ndarray) -> backend.Tensor:
        with backend.true_float32():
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
        images = alpha.over(images, 1.0) if taken[-1] == 3 else images
        given = images.shape[1:]
        if len(taken) != len(given) or any(side not in (None, own) for side, own in zip(taken, given, strict=True)):
            raise InputError(f"{path} takes images of shape {taken}, but these have shape {given}.")
        return compiled(images)

    return FeatureNetwork(f"keras:{network.name}@{fingerprint[:8]}", features, fingerprint)


_LOADERS: dict[str, Callable[[Path | None], FeatureNetwork]] = {
    **{name: functools.partial(_published, name) for name in FOR_SCORES},
    "inception-2015": _inception_2015,
    "keras": _keras,
}
