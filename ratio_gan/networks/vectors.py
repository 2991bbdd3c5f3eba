"""A dense pair for vectors."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers
from numpy.typing import ArrayLike

from ratio_gan import limits
from ratio_gan.errors import InputError
from ratio_gan.networks.conditioning import Inputs
from ratio_gan.networks.spectral import normed

_INPUT_GAIN = 2  # lets the discriminator resolve narrow modes sooner


def dense(
    shape: Sequence[int],
    latent_dim: int = 16,
    width: int = 128,
    *,
    classes: int = 0,
    depth: int = 3,
    center: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    spectral_norm: bool = False,
) -> tuple[keras.Model, keras.Model]:
    """A generator and a discriminator for vectors, of `depth` hidden layers of `width` units each.

    Args:
        shape: A vector's shape, (columns,).
        latent_dim: The length of the generator's input.
        classes: How many there are. If any, both networks take a label as their second input.
        center, scale: The data's, for each column or for all. Both networks work in standard units
            inside, and in the data's own units outside.
        spectral_norm: Whether to put each of the discriminator's layers in `SpectralNorm`.
    """
    if len(shape) != 1:
        raise InputError(f"The dense networks take vectors, not samples of shape {tuple(shape)}.")
    limits.check_weights(width * (latent_dim + 2 * (shape[0] + classes + (depth - 1) * width)))
    center, scale = np.broadcast_to(center, shape).astype(float), np.broadcast_to(scale, shape).astype(float)

    def stack(x: keras.KerasTensor, spectral: bool = False, inputs: Inputs | None = None) -> keras.KerasTensor:
        for index in range(depth):
            # With zero biases, every kink of the first layer would start at the centre of the data.
            biases = "zeros" if index else keras.initializers.RandomNormal(stddev=1)
            x = normed(layers.Dense(width, bias_initializer=biases), spectral)(x)
            x = layers.ReLU()(inputs.shifted(x) if inputs and not index else x)
        return x

    latent, vector = Inputs((latent_dim,), "latent", classes), Inputs(shape, "vector", classes)
    hidden = stack(latent.x, inputs=latent)
    generated = layers.Rescaling(scale.tolist(), center.tolist(), dtype="float32")(
        layers.Dense(shape[0], dtype="float32")(hidden)
    )
    raw = vector.score(stack(standardise(vector.x, center, scale / _INPUT_GAIN), spectral_norm), spectral_norm)
    return latent.model(generated, "generator"), vector.model(raw, "discriminator")


def standardise(vector: keras.KerasTensor, center: np.ndarray, scale: np.ndarray) -> keras.KerasTensor:
    inverse = np.divide(1, scale, out=np.zeros(scale.shape), where=scale > 0)  # a constant column tells nothing
    centred = layers.Rescaling(1.0, (-center).tolist(), dtype="float32")(vector)
    return layers.Rescaling(inverse.tolist(), dtype="float32")(centred)
