"""DINOv2 (Oquab et al., 2023) up to its class token. It was trained without labels, unlike Inception and ResNet."""

import math
from collections.abc import Mapping

import keras
import numpy as np
from keras import layers, ops
from PIL import Image

from ratio_gan import pictures
from ratio_gan.backend import Tensor
from ratio_gan.networks.pretrained import IMAGENET_DEVIATION, IMAGENET_MEAN, convolved

SIDE = 224
_HEAD_WIDTH, _EPSILON = 64, 1e-6
_CUBIC = -0.75  # the parameter of PyTorch's bicubic kernel


def dinov2(weights: Mapping[str, np.ndarray]) -> keras.Model:
    """From what `preprocess` gives to features, in float32 under any policy. `weights` has Transformers' names."""

    def loaded(layer: keras.Layer, x: Tensor, *values: np.ndarray) -> Tensor:
        x = layer(x)
        layer.set_weights(values)
        return x

    def dense(x: Tensor, name: str, gain: np.ndarray | float = 1.0) -> Tensor:
        kernel, bias = weights[f"{name}.weight"].T * gain, weights[f"{name}.bias"] * gain
        return loaded(layers.Dense(len(bias), kernel_initializer="zeros", dtype="float32"), x, kernel, bias)

    def norm(x: Tensor, name: str) -> Tensor:
        layer = layers.LayerNormalization(epsilon=_EPSILON, dtype="float32")
        return loaded(layer, x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def attention(x: Tensor, name: str) -> Tensor:
        query, key, value = (
            ops.transpose(ops.reshape(dense(x, f"{name}.{part}", gain), (-1, *by_head)), (0, 2, 1, 3))
            for part, gain in (("query", _HEAD_WIDTH**-0.5), ("key", 1.0), ("value", 1.0))
        )
        shares = ops.softmax(ops.einsum("nhid,nhjd->nhij", query, key))
        return ops.reshape(ops.transpose(ops.matmul(shares, value), (0, 2, 1, 3)), (-1, *x.shape[1:]))

    kernel, bias = (weights[f"embeddings.patch_embeddings.projection.{part}"] for part in ("weight", "bias"))
    width, patch = len(bias), kernel.shape[-1]
    images, side = keras.Input((SIDE, SIDE, 3), dtype="float32"), SIDE // patch
    by_head = (1 + side**2, width // _HEAD_WIDTH, _HEAD_WIDTH)
    patches = convolved(images, kernel.transpose(2, 3, 1, 0), bias, strides=patch, dtype="float32")
    x = ops.add(ops.pad(ops.reshape(patches, (-1, side**2, width)), ((0, 0), (1, 0), (0, 0))), _start(weights, side))
    for block in (f"encoder.layer.{index}" for index in range(sum(name.endswith("norm1.bias") for name in weights))):
        mixed = attention(norm(x, f"{block}.norm1"), f"{block}.attention.attention")
        x = x + dense(mixed, f"{block}.attention.output.dense", weights[f"{block}.layer_scale1.lambda1"])
        hidden = ops.gelu(dense(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1"), approximate=False)
        x = x + dense(hidden, f"{block}.mlp.fc2", weights[f"{block}.layer_scale2.lambda1"])
    network = keras.Model(images, norm(x[:, 0], "layernorm"), name="dinov2")
    network.dtype_policy = "float32"
    return network


def preprocess(images: np.ndarray) -> np.ndarray:
    """From images in [0, 1]: Pillow's bicubic resize of the whole image, as in Stein et al. (2023)."""
    pixels = np.broadcast_to(pictures.over(np.rint(255 * images).astype(np.uint8)), (*images.shape[:3], 3))
    resized = np.array([Image.fromarray(one).resize((SIDE, SIDE), Image.Resampling.BICUBIC) for one in pixels])
    return (resized / np.float32(255) - IMAGENET_MEAN.astype(np.float32)) / IMAGENET_DEVIATION.astype(np.float32)


def _start(weights: Mapping[str, np.ndarray], side: int) -> np.ndarray:
    """What is added to each token: the class token first, then the patches' positions, for a grid of this side."""
    positions = weights["embeddings.position_embeddings"][0]
    trained = math.isqrt(len(positions) - 1)
    resize = _bicubic(trained, side)
    grid = np.einsum("ih,jw,hwc->ijc", resize, resize, positions[1:].reshape(trained, trained, -1), optimize=True)
    return np.vstack([positions[:1] + weights["embeddings.cls_token"][0], grid.reshape(side**2, -1)], dtype=np.float32)


def _bicubic(old: int, new: int) -> np.ndarray:
    """The matrix that resizes an axis as PyTorch does, repeating the ends."""
    gap = np.abs((np.arange(new)[:, None] + 0.5) * old / new - 0.5 - np.arange(-2, old + 2))
    near, far = ((_CUBIC + 2) * gap - (_CUBIC + 3)) * gap**2 + 1, _CUBIC * (((gap - 5) * gap + 8) * gap - 4)
    return np.select([gap < 1, gap < 2], [near, far]) @ np.eye(old)[np.arange(-2, old + 2).clip(0, old - 1)]
