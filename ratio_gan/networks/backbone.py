"""A frozen ResNet-18, whose features a discriminator reads in place of pixels."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from keras import KerasTensor, layers

from ratio_gan.networks.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN, convolved, folded
from ratio_gan.published import BACKBONE

_EPSILON = 1e-5  # of batch normalisation


def maps(images: KerasTensor, source: str | Path = BACKBONE.name, blocks: int = 2) -> list[KerasTensor]:
    """The outputs of its stem and first three stages, at 1/4, 1/4, 1/8 and 1/16 of the side, for RGB in [0, 1]."""
    with BACKBONE.opened(BACKBONE.located(source)) as weights:
        x = layers.Rescaling((1 / IMAGENET_DEVIATION).tolist(), (-IMAGENET_MEAN / IMAGENET_DEVIATION).tolist())(images)
        x = _convolved(x, weights, "conv1", "bn1", 2, "relu")
        x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D()(x))  # after a ReLU, no value is below the zeros
        found = [x]
        for stage in (1, 2, 3):
            for block in range(blocks):
                x = _block(x, weights, f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1)
            found.append(x)
        if "layer1.2.conv1.weight" in weights:
            raise ValueError("It has more blocks.")
    return found


def _block(x: KerasTensor, weights: Mapping[str, np.ndarray], name: str, stride: int) -> KerasTensor:
    skip = x if stride == 1 else _convolved(x, weights, f"{name}.downsample.0", f"{name}.downsample.1", stride)
    x = _convolved(x, weights, f"{name}.conv1", f"{name}.bn1", stride, "relu")
    return layers.ReLU()(layers.Add()([_convolved(x, weights, f"{name}.conv2", f"{name}.bn2", 1), skip]))


def _convolved(
    x: KerasTensor, weights: Mapping[str, np.ndarray], name: str, norm: str, stride: int, activation: str | None = None
) -> KerasTensor:
    kernel, bias = folded(weights, name, norm, _EPSILON)
    if stride > 1 and len(kernel) > 1:  # PyTorch pads both sides alike, where "same" would pad the far one
        x = layers.ZeroPadding2D(len(kernel) // 2)(x)
    return convolved(x, kernel, bias, strides=stride, padding="valid" if stride > 1 else "same", activation=activation)
