"""Spectral normalisation."""

from typing import Any

import keras
from keras import ops

from ratio_gan.backend import Tensor


@keras.saving.register_keras_serializable("ratio_gan")
class SpectralNorm(keras.layers.Wrapper):
    """A dense or convolutional layer with its kernel W divided by σ(W), the largest singular value.

    The gradient passes through σ, as in Miyato et al. (2018). Keras's own wrapper rescales the stored
    kernel instead, which is another algorithm. Each training call takes one step of power iteration.
    """

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self.direction = self.add_weight(
            self.layer.kernel.shape[-1:],
            "random_normal",
            trainable=False,
            autocast=False,
            name="direction",
        )

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        kernel = ops.cast(ops.reshape(self.layer.kernel, (-1, self.direction.shape[0])), "float32")
        image = ops.matmul(ops.stop_gradient(_unit(ops.matmul(kernel, self.direction))), kernel)
        if training:
            self.direction.assign(_unit(image))
        return self.layer(x / ops.cast(ops.norm(image), x.dtype))

    def compute_output_shape(self, input_shape: Any) -> Any:
        return self.layer.compute_output_shape(input_shape)


def _unit(vector: Tensor) -> Tensor:
    return vector / ops.norm(vector)


def normed(layer: keras.Layer, spectral: bool) -> keras.Layer:
    return SpectralNorm(layer, dtype=layer.dtype_policy, name=f"{layer.name}_normed") if spectral else layer
