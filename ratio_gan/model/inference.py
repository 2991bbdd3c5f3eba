"""The space of a model that was given none, from its generator and its first data."""

from collections.abc import Callable

import keras
import numpy as np

from ratio_gan import noise, samples, spaces
from ratio_gan.errors import InputError
from ratio_gan.networks import inspection
from ratio_gan.spaces import Numbers, Pixels, Space

_LOUD = 1000  # noise so many times too large drives a bounded output to its bounds, and any other past them


class Guess:
    """`made` maps noise to the generator's outputs, for a generator whose last layer cannot be seen."""

    def __init__(
        self, generator: keras.Model, latent_shape: tuple[int, ...], made: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.generator, self._noise, self._made = generator, noise.normal((8, *latent_shape), 0), made

    def floor(self) -> int | None:
        """0 if the generator ends as sigmoid does, −1 if as tanh does, and None if it is not bounded so."""
        if (name := str(inspection.final_activation(self.generator)).lower()) in ("sigmoid", "tanh"):
            return -(name == "tanh")
        outputs = self._made(_LOUD * self._noise)
        return -int(outputs.min() < 0) if 0 < np.abs(outputs).max() <= 1 else None

    def before_data(self, shape: tuple[int, ...]) -> Space:
        return Pixels(shape, self.floor() or 0) if len(shape) == 3 else Numbers(shape)

    def from_data(self, shape: tuple[int, ...], values: np.ndarray) -> Space:
        values = Numbers(shape).checked(values)
        low, high = samples.span(values)
        looks_so = spaces.looks_like_images(values, low, high)
        if len(shape) == 3:
            # Floats from 0 to 255 are images that want rescaling, and get that message.
            could_be = (low >= -1 and high <= 1) or (low >= 0 and high <= 255 and not (values[:1] % 1).any())
            is_image = could_be or self.floor() is not None
        else:
            is_image = looks_so and self.floor() is not None
        if is_image:
            # Integers suit either range, and take the generator's. Floats show their own.
            is_signed = self.floor() == -1 if values.dtype.kind in "iu" else low < 0 and self.floor() != 0
            return Pixels(shape, -is_signed)
        if values.dtype == np.uint8:
            return Numbers(shape, bytes_are_pixels=self.floor() == 0 and values.max() > 1)
        space = spaces.of(values, "numbers")
        self._require_centred(np.array(getattr(space, "offset", None) or 0))
        return space

    def _require_centred(self, offset: np.ndarray) -> None:
        if offset.any() and ((np.abs(self._made(self._noise)) > np.abs(offset) / 2) & (offset != 0)).any():
            raise InputError(
                f"The data lies too far from 0 for float32, so {np.abs(offset).max():.10g} is taken off it first. "
                "The generator adds that itself: build both networks for values about 0."
            )
