"""The paper's convolutional pair, and a dense pair for vectors."""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import layers
from numpy.typing import ArrayLike

from ratio_gan.data.samples import as_float, is_image
from ratio_gan.errors import InputError
from ratio_gan.networks.spectral import SpectralNorm

LEAK = 0.2
MAX_SIDE = 128
_INPUT_GAIN = 2  # lets the dense discriminator resolve narrow modes sooner


def dcgan(
    shape: Sequence[int],
    latent_dim: int = 64,
    width: int = 32,
    *,
    batch_norm: bool = False,
    spectral_norm: bool = False,
) -> tuple[keras.Model, keras.Model]:
    """The paper's generator and discriminator: three 4×4 convolutions of stride 2 and one dense layer each.

    Args:
        shape: An image's (height, width, channels), up to 128 px a side. Pixels are in [0, 1].
        latent_dim: The length of the generator's input.
        width: The channels next to the image. They double at each halving.
        batch_norm: Whether to normalise before each of the generator's ReLUs. The paper does not.
        spectral_norm: Whether to put each of the discriminator's layers in `SpectralNorm`.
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

    image = keras.Input(tuple(shape), name="image")
    raw = _encode(image, width, 1, spectral_norm)
    return generator, keras.Model(image, raw, name="discriminator")


def dense(
    shape: Sequence[int],
    latent_dim: int = 16,
    width: int = 128,
    *,
    depth: int = 3,
    center: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    spectral_norm: bool = False,
) -> tuple[keras.Model, keras.Model]:
    """A generator and a discriminator for vectors, of `depth` hidden layers of `width` units each.

    Args:
        shape: A vector's shape, (columns,).
        latent_dim: The length of the generator's input.
        center, scale: The data's, for each column or for all. Both networks work in standard units
            inside, and in the data's own units outside.
        spectral_norm: Whether to put each of the discriminator's layers in `SpectralNorm`.
    """
    if len(shape) != 1:
        raise InputError(f"The dense networks take vectors, not samples of shape {tuple(shape)}.")
    center, scale = np.broadcast_to(center, shape).astype(float), np.broadcast_to(scale, shape).astype(float)

    def stack(x: keras.KerasTensor, outputs: int, spectral: bool = False) -> keras.KerasTensor:
        for index in range(depth):
            # With zero biases, every kink of the first layer would start at the centre of the data.
            biases = "zeros" if index else keras.initializers.RandomNormal(stddev=1)
            x = layers.ReLU()(_normed(layers.Dense(width, bias_initializer=biases), spectral)(x))
        return _normed(layers.Dense(outputs, dtype="float32"), spectral)(x)

    latent = keras.Input((latent_dim,), name="latent")
    to_data = layers.Rescaling(scale.tolist(), center.tolist(), dtype="float32")
    generator = keras.Model(latent, to_data(stack(latent, shape[0])), name="generator")

    vector = keras.Input(tuple(shape), name="vector")
    raw = stack(_standardise(vector, center, scale / _INPUT_GAIN), 1, spectral_norm)
    return generator, keras.Model(vector, raw, name="discriminator")


def from_origin(generator: keras.Model, origin: np.ndarray, width: int = 32) -> keras.Model:
    """`generator` behind an encoder, so that it takes samples like `origin` in place of noise.

    Images pass through convolutions of this `width`. Vectors are standardised and mapped linearly.
    """
    shape, (latent_dim,) = origin.shape[1:], generator.input_shape[1:]
    x = keras.Input(shape, name="origin")
    if is_image(shape):
        code = layers.BatchNormalization(momentum=0.9)(_encode(x, width, latent_dim))
    else:
        values = as_float(origin, shape)
        standard = _standardise(x, values.mean(0, np.float64), values.std(0, np.float64))
        code = layers.Dense(latent_dim, kernel_initializer="lecun_normal")(standard)
    return keras.Model(x, generator(code), name="transformation")


def _encode(image: keras.KerasTensor, width: int, outputs: int, spectral: bool = False) -> keras.KerasTensor:
    x = layers.Rescaling(2.0, -1.0)(image)
    for channels in (width, 2 * width, 4 * width):
        x = layers.LeakyReLU(LEAK)(_normed(layers.Conv2D(channels, 4, strides=2, padding="same"), spectral)(x))
    return _normed(layers.Dense(outputs, dtype="float32"), spectral)(layers.Flatten()(x))


def _standardise(vector: keras.KerasTensor, center: np.ndarray, scale: np.ndarray) -> keras.KerasTensor:
    inverse = np.divide(1, scale, out=np.zeros(scale.shape), where=scale > 0)  # a constant column tells nothing
    centred = layers.Rescaling(1.0, (-center).tolist(), dtype="float32")(vector)
    return layers.Rescaling(inverse.tolist(), dtype="float32")(centred)


def _normed(layer: keras.Layer, spectral: bool) -> keras.Layer:
    return SpectralNorm(layer, dtype=layer.dtype_policy) if spectral else layer
