"""Enlarging without a grid pattern."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ratio_gan.backend import Tensor

_PAIRS = np.eye(4, 3) + np.eye(4, 3, -1)  # the taps that fall on one input pixel, once that has been repeated


@keras.saving.register_keras_serializable("ratio_gan")
class Doubling(keras.layers.Conv2DTranspose):
    """Repeats each pixel 2×2 times and applies a 3×3 convolution, so that an even input gives an even output.

    A free 4×4 transposed convolution has other weights for each of the four places in a 2×2 block, and draws a grid
    (Odena et al., 2016). This is such a convolution with tied weights, and so takes 4 products a pixel in place of 9.
    """

    def __init__(self, filters: int, **kwargs: Any) -> None:
        super().__init__(filters, **kwargs | {"kernel_size": 4, "strides": 2, "padding": "same"})

    def build(self, input_shape: Any) -> None:
        self.taps = self.add_weight((3, 3, self.filters, input_shape[-1]), self.kernel_initializer, name="taps")
        self.bias = self.add_weight((self.filters,), "zeros", name="bias") if self.use_bias else None

    @property
    def kernel(self) -> Tensor:
        taps = ops.reshape(self.taps, (9, -1))
        return ops.reshape(ops.matmul(ops.cast(np.kron(_PAIRS, _PAIRS), taps.dtype), taps), (4, 4, self.filters, -1))
