"""Two layers of the generator for photos: its grain, and its last step to pixels."""

from typing import Any

import keras
from keras import ops

from ratio_gan.backend import Tensor

_PHASE = 2.0  # the deviation of a sine's argument, at which two latents' grains hardly correlate
_GAIN = 5.0  # of the strengths. No head can see that samples share a grain, so noise must start strong and yield fast
_LEAK, _SATURATED = 0.02, 6.5  # the second is a logit beyond which 8 bits no longer change


@keras.saving.register_keras_serializable("ratio_gan")
class Grain(keras.Layer):
    """Adds noise for each pixel, at a learnt strength for each channel (Karras et al., 2019).

    The noise is sin(A·diag(z)·B), of the latent z and two fixed random matrices. So a sample still depends on its
    latent alone, and changes smoothly with it. Without noise, all samples of a texture would share one grain.
    """

    def build(self, input_shape: Any) -> None:
        (_, rows, columns, channels), (_, length) = input_shape

        def fixed(name: str, shape: tuple[int, int], deviation: float) -> keras.Variable:
            start = keras.initializers.RandomNormal(stddev=deviation)
            return self.add_weight(shape, start, trainable=False, autocast=False, name=name)

        self.down, self.across = (
            fixed("down", (rows, length), 1),
            fixed("across", (length, columns), _PHASE / length**0.5),
        )
        self.strength = self.add_weight((channels,), keras.initializers.RandomNormal(stddev=0.1), name="strength")

    @staticmethod
    def is_strength(path: str) -> bool:
        """Whether the weight at this path is one."""
        return path.endswith("/strength")

    def call(self, inputs: Any) -> Tensor:
        x, latent = inputs
        noise = ops.sin(ops.matmul(ops.cast(latent, "float32")[:, None, :] * self.down, self.across))
        return x + ops.cast(noise, x.dtype)[..., None] * (_GAIN * self.strength)


@keras.saving.register_keras_serializable("ratio_gan")
class LiveSigmoid(keras.Layer):
    """A sigmoid that goes on learning where it is saturated.

    A patch that a plain one has driven to white gets no gradient, so it stays, as a streak in the same place of many
    samples. In training, this one's slope has a floor, and logits pay for being larger than any pixel needs.
    """

    def call(self, logits: Tensor, training: bool = False) -> Tensor:
        if not training:
            return ops.sigmoid(logits)
        self.add_loss(_LEAK * ops.mean(ops.square(ops.relu(ops.abs(logits) - _SATURATED))))
        return ops.sigmoid(logits) + _LEAK * (logits - ops.stop_gradient(logits))
