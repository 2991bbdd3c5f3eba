"""Scores of generated samples, kept together with how they were measured."""

import dataclasses
import functools
import math
import timeit

import numpy as np

from ratio_gan import limits, sampling
from ratio_gan.data import samples
from ratio_gan.data.dataset import Modes
from ratio_gan.errors import InputError
from ratio_gan.metrics import transport
from ratio_gan.metrics.distances import fid, kid
from ratio_gan.metrics.features import FeatureNetwork, Features, feature_network
from ratio_gan.metrics.modes import COUNT as MODE_COUNT
from ratio_gan.metrics.modes import mode_coverage
from ratio_gan.metrics.neighbours import NEIGHBOURS, prdc


@dataclasses.dataclass(frozen=True)
class Scores:
    """Scores are comparable only where the features and both counts are equal."""

    values: dict[str, float]
    features: str
    real_count: int
    generated_count: int

    @property
    def protocol(self) -> dict[str, str | int]:
        return {
            "features": self.features,
            "real_count": self.real_count,
            "generated_count": self.generated_count,
        }

    def __str__(self) -> str:
        values = self.values
        protocol = f"({self.features}, {self.real_count:,} real against {self.generated_count:,} generated)"
        if "w1" in values:
            found = "; modes covered: {modes}, with {near_mode:.1%} of samples near one" if "modes" in values else ""
            return f"W₁ {values['w1']:.4g} {protocol}{found.format(**values)}"
        error = "" if math.isnan(values["kid_error"]) else f" ± {values['kid_error']:.4f}"
        return f"FID {values['fid']:.2f}, KID {values['kid']:.4f}{error} {protocol}"

    def in_full(self) -> str:
        more = "\nPrecision {precision:.3f}, recall {recall:.3f}, density {density:.3f}, coverage {coverage:.3f}"
        return str(self) + (more.format(**self.values) if "precision" in self.values else "")


class Scorer:
    """Scores generators, or sets of samples, against real ones: images by FID and KID, vectors by W₁, both by `prdc`.

    Args:
        real: The samples. `count` of them are drawn, the same ones each time.
        count: The most samples taken from either side.
        features: For images. See `feature_network`.
        modes: For vectors from a known mixture. Their coverage is then scored too, on 10,000 samples.
        mirror: Whether to flip half of the real images, for a generator that was trained so.
    """

    def __init__(
        self,
        real: samples.Labelled,
        count: int = 1000,
        features: Features = "inception-v3",
        modes: Modes | None = None,
        mirror: bool = False,
    ) -> None:
        real = samples.unlabelled(real)
        if min(count, len(real)) < 2:
            raise InputError(f"A score needs at least 2 samples a side, not {min(count, len(real))}.")
        self.count, self.modes = limits.check_count(count, "The count of samples to score"), modes
        self.real, self.is_mirrored = samples.subset(real, count), False
        self.network = None if self.real.ndim == 2 else feature_network(features)
        if self.network:
            self.real = samples.as_pixels(self.real)
            self.network(self.real[:1])  # one that cannot take these images should fail before any training
        else:
            transport.check_size(len(self.real), count)
        self.features = self.network.name if self.network else "euclidean"
        self._real_features: np.ndarray | None = None
        if mirror:
            self.mirror()

    def mirror(self) -> None:
        """From now on, half of the real images are flipped."""
        if not self.is_mirrored:
            self.real, self.is_mirrored, self._real_features = samples.half_mirrored(self.real), True, None

    def __call__(self, generated: sampling.Sampler | np.ndarray, seed: int = 0) -> Scores:
        count = max(self.count, MODE_COUNT) if self.modes else self.count
        if isinstance(generated, sampling.Sampler):
            generated = sampling.as_stored(generated, generated.latent(count, seed))
        generated = samples.subset(generated, count)
        values = self._of_images(generated, self.network) if self.network else self._of_vectors(generated)
        features = self.features + " on mirrored data" * self.is_mirrored
        return Scores(values, features, len(self.real), min(len(generated), self.count))

    def expected_seconds(self, scores: int) -> float:
        """What the feature network will take for so many scores, if the real side is not cached. It times a few."""
        if self.network is None:
            return 0
        images = self.real[:8]
        seconds = min(timeit.repeat(functools.partial(self.network, images), number=1, repeat=2))  # the first is slow
        return seconds / len(images) * (scores * self.count + len(self.real))

    def _of_images(self, generated: np.ndarray, network: FeatureNetwork) -> dict[str, float]:
        pixels = samples.as_pixels(generated)
        if pixels.shape[1:3] != self.real.shape[1:3]:
            raise InputError(
                f"The real images are {self.real.shape[1:3]} px and the generated ones {pixels.shape[1:3]}, "
                "so a score would measure the resizing. Read both at one image size."
            )
        if self._real_features is None:
            self._real_features = network.cached(self.real)
        x, y = self._real_features, network(pixels)
        estimate, error = kid(x, y)
        return {"fid": fid(x, y), "kid": estimate, "kid_error": error, **_of_neighbours(x, y)}

    def _of_vectors(self, generated: np.ndarray) -> dict[str, float]:
        real, generated = (samples.as_float(side, generated.shape[1:]) for side in (self.real, generated))
        values = {"w1": transport.wasserstein(real, generated[: self.count]).distance}
        values |= _of_neighbours(real, generated[: self.count])
        if self.modes:
            values["modes"], values["near_mode"] = mode_coverage(generated, self.modes)
        return values


def _of_neighbours(real: np.ndarray, generated: np.ndarray) -> dict[str, float]:
    return prdc(real, generated) if min(len(real), len(generated)) > NEIGHBOURS else {}
