"""The pair for photos: small heads on a frozen backbone (Sauer et al., 2021), and a generator without a grid."""

import math
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np
from keras import layers

from ratio_gan import backend, limits, spaces
from ratio_gan.backend.common import in_float32
from ratio_gan.errors import InputError
from ratio_gan.networks import backbone as resnet_18
from ratio_gan.networks import images, staged
from ratio_gan.networks.conditioning import Inputs
from ratio_gan.networks.doubling import Doubling
from ratio_gan.networks.pretrained import convolved
from ratio_gan.networks.spectral import normed
from ratio_gan.samples import Batch

_LEAST_SIDE, _EXAMPLE_PIXELS = 64, 1 << 20


def projected(
    shape: Sequence[int],
    latent_dim: int = 64,
    width: int = 32,
    *,
    examples: np.ndarray,
    classes: int = 0,
    batch_norm: bool = True,
    spectral_norm: bool = True,
    backbone: str | Path = resnet_18.NAME,
    pixel_head: bool = False,
    head_width: int = 64,
    whiten: bool = True,
    modulated: bool = False,
    stages: int = 3,
    pooled: bool = False,
    deep: bool = False,
) -> tuple[keras.Model, keras.Model]:
    images.check_shape(shape, images.RESNET_SIDE, "projected")
    if shape[2] not in (1, 3):
        raise InputError(f"The projected networks take 1 or 3 channels, not {shape[2]}. Use resnet.")
    generator = _generator(shape, latent_dim, width, classes, batch_norm, modulated, deep)
    frozen = _frozen(shape, examples, backbone, pixel_head, whiten, stages)
    features = Inputs([output.shape[1:] for output in frozen.outputs], "features", classes)
    side = frozen.outputs[2].shape[1]
    outputs = []
    for index, x in enumerate(features.x):
        channels = 16 if x.shape[-1] <= 3 else min(2 * head_width, head_width * x.shape[-1] // 64)
        if x.shape[1] <= side:
            x = layers.LeakyReLU(images.LEAK)(normed(layers.Conv2D(channels, 3, padding="same"), spectral_norm)(x))
        while x.shape[1] > side:
            x = layers.LeakyReLU(images.LEAK)(images.halving(channels, spectral_norm)(x))
            channels = min(2 * channels, 2 * head_width)
        x = layers.GlobalAveragePooling2D()(x) if pooled else x
        outputs.append(layers.Flatten(dtype="float32")(features.score(x, spectral_norm, f"_{index}")))
    heads = features.model(layers.Concatenate(dtype="float32")(outputs), staged.HEADS)
    image = Inputs(shape, "image", classes)
    return generator, image.discriminator(heads(image.with_label(frozen(image.x))))


def _generator(shape, latent_dim, width, classes, batch_norm, modulated, deep) -> keras.Model:
    levels = images.halvings(shape)
    widths = [max(width // 2, min(8 * width, 16 * width >> level), 1) for level in range(levels)]
    limits.check_weights((latent_dim + classes) * 16 * widths[0] + 9 * sum(wide**2 for wide in widths))
    latent = Inputs((latent_dim,), "latent", classes)
    x, logits = images.first_grid(latent, images.size(shape, levels), widths[0]), None
    style = layers.Dense(128, activation="relu")(latent.x) if modulated else None

    def activated(x):
        if batch_norm and x.shape[1] <= 16:
            x = layers.BatchNormalization(momentum=0.9)(x)
        if modulated:
            gain = layers.Dense(x.shape[-1], kernel_initializer="zeros", bias_initializer="ones")(style)
            x = x * layers.Reshape((1, 1, -1))(gain)
        return layers.LeakyReLU(images.LEAK)(x)

    for level in range(levels):
        size = images.size(shape, levels - 1 - level)
        x = activated(x)
        if deep and level < 2:
            x = activated(layers.Conv2D(x.shape[-1], 3, padding="same")(x))
        if level >= min(2, levels - 1):
            detail = Doubling(shape[2], kernel_initializer="glorot_uniform" if logits is None else "zeros")(x)
            if logits is not None:
                detail = layers.Add()([detail, layers.UpSampling2D(interpolation="bilinear")(logits)])
            logits = images.cropped(detail, size)
        if level + 1 < levels:
            x = images.cropped(Doubling(widths[level + 1])(x), size)
    return latent.model(images.pixels(logits), "generator")


def _frozen(shape, examples, source, pixel_head, whiten, stages) -> keras.Model:
    image = keras.Input(tuple(shape))
    x = layers.Concatenate()([image] * 3) if shape[2] == 1 else image
    if (times := _LEAST_SIDE // max(shape[:2])) > 1:
        x = layers.UpSampling2D(times)(x)
    plain = keras.Model(image, resnet_18.stages(x, source, stages))
    chosen = Batch(examples).subset(_EXAMPLE_PIXELS // max(math.prod(shape[:2]), 4096)).values
    with in_float32(plain):
        found = backend.compiled(plain, plain.variables)(spaces.Pixels(tuple(shape)).encode(chosen))
    outputs = [
        convolved(x, *_whitening(np.asarray(seen), whiten)) for x, seen in zip(plain.outputs, found, strict=True)
    ]
    if pixel_head:
        outputs.append(layers.Rescaling(2.0, -1.0)(image))
    return keras.Model(image, outputs, name=staged.FROZEN)


def _whitening(features, whiten):
    rows = features.reshape(-1, features.shape[-1]).astype(np.float64)
    deviation = np.sqrt(rows.var(axis=0) + 0.01 * rows.var(axis=0).mean() + 1e-12)
    matrix = np.diag(1 / deviation)
    if whiten:
        standard = (rows - rows.mean(axis=0)) / deviation
        values, vectors = np.linalg.eigh(standard.T @ standard / len(rows))
        matrix = matrix @ vectors / np.sqrt(values + 0.1) @ vectors.T
    return matrix[None, None], -rows.mean(axis=0) @ matrix
