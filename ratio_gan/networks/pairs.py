"""The paper's convolutional pair, and a dense pair for vectors."""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import layers
from numpy.typing import ArrayLike

from ratio_gan.errors import InputError

LEAK = 0.2
MAX_SIDE = 128


def dcgan(
    shape: Sequence[int], latent_dim: int = 64, width: int = 32, *, batch_norm: bool = False
) -> tuple[keras.Model, keras.Model]:
    """The paper's generator and discriminator: three 4×4 convolutions of stride 2 and one dense layer each.

    Args:
        shape: An image's (height, width, channels), up to 128 px a side. Pixels are in [0, 1].
        latent_dim: The length of the generator's input.
        width: The channels next to the image. They double at each halving.
        batch_norm: Whether to normalise before each of the generator's ReLUs. The paper does not.
    """
    if len(shape) != 3 or max(shape[:2]) > MAX_SIDE:
        raise InputError(
            f"The convolutional networks take (height, width, channels) of up to {MAX_SIDE} px a side, "
            f"not {tuple(shape)}. Give a smaller image size."
        )
    sizes = [[math.ceil(side / scale) for side in shape[:2]] for scale in (8, 4, 2, 1)]

    x = latent = keras.Input((latent_dim,), name="latent")
    x = layers.Dense(math.prod(sizes[0]) * 4 * width)(x)
    x = layers.Reshape((*sizes[0], 4 * width))(x)
    for (rows, columns), channels in zip(sizes[1:], (2 * width, width, shape[2]), strict=True):
        x = layers.BatchNormalization(momentum=0.9)(x) if batch_norm else x
        x = layers.Conv2DTranspose(channels, 4, strides=2, padding="same")(layers.ReLU()(x))
        if rows % 2 or columns % 2:
            x = layers.Cropping2D(((0, rows % 2), (0, columns % 2)))(x)
    generator = keras.Model(latent, layers.Activation("sigmoid", dtype="float32")(x), name="generator")

    x = image = keras.Input(tuple(shape), name="image")
    x = layers.Rescaling(2.0, -1.0)(x)
    for channels in (width, 2 * width, 4 * width):
        x = layers.LeakyReLU(LEAK)(layers.Conv2D(channels, 4, strides=2, padding="same")(x))
    raw = layers.Dense(1, dtype="float32")(layers.Flatten()(x))
    return generator, keras.Model(image, raw, name="discriminator")


def dense(
    shape: Sequence[int],
    latent_dim: int = 16,
    width: int = 128,
    *,
    depth: int = 3,
    center: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
) -> tuple[keras.Model, keras.Model]:
    """A generator and a discriminator for vectors, of `depth` hidden layers of `width` units each.

    Args:
        shape: A vector's shape, (columns,).
        latent_dim: The length of the generator's input.
        center, scale: The data's, for each column or for all. Both networks work in standard units
            inside, and in the data's own units outside.
    """
    if len(shape) != 1:
        raise InputError(f"The dense networks take vectors, not samples of shape {tuple(shape)}.")
    center, scale = np.broadcast_to(center, shape).astype(float), np.broadcast_to(scale, shape).astype(float)

    def stack(x: keras.KerasTensor, outputs: int) -> keras.KerasTensor:
        for _ in range(depth):
            x = layers.LeakyReLU(LEAK)(layers.Dense(width)(x))
        return layers.Dense(outputs, dtype="float32")(x)

    latent = keras.Input((latent_dim,), name="latent")
    to_data = layers.Rescaling(scale.tolist(), center.tolist(), dtype="float32")
    generator = keras.Model(latent, to_data(stack(latent, shape[0])), name="generator")

    vector = keras.Input(tuple(shape), name="vector")
    inverse = np.divide(1, scale, out=np.zeros(shape), where=scale > 0)  # a constant column tells nothing
    centred = layers.Rescaling(1.0, (-center).tolist(), dtype="float32")(vector)
    standard = layers.Rescaling(inverse.tolist(), dtype="float32")(centred)
    return generator, keras.Model(vector, stack(standard, 1), name="discriminator")
