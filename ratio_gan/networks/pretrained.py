"""How published weights become Keras layers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import KerasTensor, layers

IMAGENET_MEAN, IMAGENET_DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def folded(weights: Mapping[str, np.ndarray], convolution: str, norm: str, epsilon: float) -> list[np.ndarray]:
    """The kernel and bias of a PyTorch convolution with the batch normalisation after it, a fixed affine map."""
    scale = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + epsilon)
    bias = weights[f"{norm}.bias"] - scale * weights[f"{norm}.running_mean"]
    return [weights[f"{convolution}.weight"].transpose(2, 3, 1, 0) * scale, bias]


def convolved(x: KerasTensor, kernel: np.ndarray, bias: np.ndarray, **options: Any) -> KerasTensor:
    """`x` through a frozen `Conv2D` of these weights."""
    layer = layers.Conv2D(len(bias), kernel.shape[:2], kernel_initializer="zeros", trainable=False, **options)
    x = layer(x)
    layer.set_weights([kernel, bias])
    return x
