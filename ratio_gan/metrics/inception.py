"""Inception-v3 up to its pooled features, as a Keras network with torchvision's weights or those of 2015."""

from collections.abc import Mapping

import keras
import numpy as np
from keras import ops

from ratio_gan.backend import Tensor
from ratio_gan.networks.alpha import over
from ratio_gan.networks.pretrained import convolved, folded

SIDE = 299
_EPSILON = 1e-3  # of batch normalisation


def inception_v3(weights: Mapping[str, np.ndarray], of_2015: bool = False) -> keras.Model:
    """From (299, 299, 3) images in [−1, 1] to 2,048 features, in float32 under any global policy.

    `weights` is a state dict with torchvision's names. Kernel sizes and widths are read from it.
    The network `of_2015` pools otherwise: its averages leave out the padding, and its last block takes a maximum.
    """

    def conv(x: Tensor, name: str, strides: int = 1, padding: str = "same") -> Tensor:
        kernel, bias = folded(weights, f"{name}.conv", f"{name}.bn", _EPSILON)
        return convolved(x, kernel, bias, strides=strides, padding=padding, activation="relu", dtype="float32")

    def chain(x: Tensor, stem: str, length: int, halve: bool = False) -> Tensor:
        for index in range(1, length + 1):
            x = conv(x, f"{stem}_{index}", *((2, "valid") if halve and index == length else ()))
        return x

    def fork(x: Tensor, stem: str) -> list[Tensor]:
        return [conv(x, f"{stem}a"), conv(x, f"{stem}b")]

    def max_pool(x: Tensor) -> Tensor:
        return ops.max_pool(x, 3, 2)

    def pooled(x: Tensor, block: str) -> Tensor:
        if not of_2015:
            return ops.average_pool(ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), 3, 1)
        return (ops.max_pool if block.startswith("Mixed_7c") else ops.average_pool)(x, 3, 1, "same")

    def mixed(x: Tensor, block: str, *branches: Tensor) -> Tensor:
        return ops.concatenate([conv(x, f"{block}1x1"), *branches, conv(pooled(x, block), f"{block}_pool")], -1)

    images = keras.Input((SIDE, SIDE, 3), dtype="float32")
    x = conv(conv(images, "Conv2d_1a_3x3", 2, "valid"), "Conv2d_2a_3x3", 1, "valid")
    x = max_pool(conv(x, "Conv2d_2b_3x3"))
    x = max_pool(conv(conv(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3", 1, "valid"))
    for block in (f"Mixed_5{letter}.branch" for letter in "bcd"):
        x = mixed(x, block, chain(x, f"{block}5x5", 2), chain(x, f"{block}3x3dbl", 3))
    halved = [conv(x, "Mixed_6a.branch3x3", 2, "valid"), chain(x, "Mixed_6a.branch3x3dbl", 3, halve=True)]
    x = ops.concatenate([*halved, max_pool(x)], -1)
    for block in (f"Mixed_6{letter}.branch" for letter in "bcde"):
        x = mixed(x, block, chain(x, f"{block}7x7", 3), chain(x, f"{block}7x7dbl", 5))
    halved = [chain(x, "Mixed_7a.branch3x3", 2, halve=True), chain(x, "Mixed_7a.branch7x7x3", 4, halve=True)]
    x = ops.concatenate([*halved, max_pool(x)], -1)
    for block in (f"Mixed_7{letter}.branch" for letter in "bc"):
        short, long = chain(x, f"{block}3x3", 1), chain(x, f"{block}3x3dbl", 2)
        x = mixed(x, block, *fork(short, f"{block}3x3_2"), *fork(long, f"{block}3x3dbl_3"))
    network = keras.Model(images, ops.mean(x, axis=(1, 2)), name="inception_v3")
    network.dtype_policy = "float32"
    return network


def preprocess(images: Tensor) -> Tensor:
    """From images in [0, 1] to what both Inception networks take."""
    images = ops.image.resize(over(images, 1.0) * 2 - 1, (SIDE, SIDE), "bilinear", antialias=False)
    return ops.repeat(images, 3, axis=-1) if images.shape[-1] == 1 else images
