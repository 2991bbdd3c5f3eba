"""FID and KID of images, kept together with how they were measured."""

import dataclasses
import math

import numpy as np

from ratio_gan import sampling
from ratio_gan.data import samples
from ratio_gan.errors import InputError
from ratio_gan.metrics.distances import fid, kid
from ratio_gan.metrics.features import Features, feature_network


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
        error = "" if math.isnan(self.values["kid_error"]) else f" ± {self.values['kid_error']:.4f}"
        return (
            f"FID {self.values['fid']:.2f}, KID {self.values['kid']:.4f}{error} "
            f"({self.features}, {self.real_count:,} real against {self.generated_count:,} generated)"
        )


class Scorer:
    """Scores generators, or sets of images, against one set of real images.

    Args:
        real: The images. `count` of them are drawn, the same ones each time.
        count: The most images taken from either side.
        features: See `feature_network`.
    """

    def __init__(self, real: np.ndarray, count: int = 1000, features: Features = "inception-v3") -> None:
        if min(count, len(real)) < 2:
            raise InputError(f"A score needs at least 2 samples a side, not {min(count, len(real))}.")
        self.count, self.real = count, samples.as_pixels(samples.subset(real, count))
        self.network = feature_network(features)
        self._real_features: np.ndarray | None = None

    def __call__(self, generated: sampling.Sampler | np.ndarray, seed: int = 0) -> Scores:
        if isinstance(generated, sampling.Sampler):
            generated = sampling.as_stored(generated, generated.latent(self.count, seed))
        pixels = samples.as_pixels(samples.subset(generated, self.count))
        if pixels.shape[1:3] != self.real.shape[1:3]:
            raise InputError(
                f"The real images are {self.real.shape[1:3]} px and the generated ones {pixels.shape[1:3]}, "
                "so a score would measure the resizing. Read both at one image size."
            )
        if self._real_features is None:
            self._real_features = self.network.cached(self.real)
        x, y = self._real_features, self.network(pixels)
        estimate, error = kid(x, y)
        return Scores({"fid": fid(x, y), "kid": estimate, "kid_error": error}, self.network.name, len(x), len(y))
