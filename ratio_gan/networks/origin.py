"""A generator that transforms a data set."""

import keras
import numpy as np
from keras import layers

from ratio_gan.data.samples import as_float, is_image
from ratio_gan.networks.images import encode
from ratio_gan.networks.vectors import standardise


def from_origin(generator: keras.Model, origin: np.ndarray, width: int = 32) -> keras.Model:
    """`generator` behind an encoder, so that it takes samples like `origin` in place of noise.

    Images pass through convolutions of this `width`. Vectors are standardised and mapped linearly.
    """
    shape, (latent_dim,) = origin.shape[1:], generator.input_shape[1:]
    x = keras.Input(shape, name="origin")
    if is_image(shape):
        features = encode(x, width)
        code = layers.BatchNormalization(momentum=0.9)(layers.Dense(latent_dim, dtype="float32")(features))
    else:
        values = as_float(origin, shape)
        standard = standardise(x, values.mean(0, np.float64), values.std(0, np.float64))
        code = layers.Dense(latent_dim, kernel_initializer="lecun_normal")(standard)
    return keras.Model(x, generator(code), name="transformation")
