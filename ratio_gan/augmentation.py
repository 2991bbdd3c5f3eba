"""Differentiable augmentation of what the discriminator sees (Zhao et al., 2020; Karras et al., 2020)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ratio_gan import backend
from ratio_gan.backend import Tensor
from ratio_gan.errors import InputError

DRAWS = 12  # uniform numbers for each image: five say which changes apply, and seven how
_TARGET = 0.6  # of `overfitting`
_RAMP = 10_000  # an excess of 1 would take the strength from 0 to 1 in so many images


@keras.saving.register_keras_serializable("ratio_gan")
class Augmentation(keras.Layer):
    """Changes brightness, saturation and contrast, shifts, and cuts out a patch, each with probability `strength`.

    Real and generated images are changed alike, so the generator does not learn the changes. The discriminator then
    estimates the ratio of the two changed distributions, and the penalty acts between changed images.

    Args:
        strength: From 0 to 1. By default it starts at 0 and follows the discriminator's overfitting.
    """

    def __init__(self, strength: float | None = None, **kwargs: Any) -> None:
        if strength is not None and not 0 <= strength <= 1:
            raise InputError(f"The strength of augmentation must be from 0 to 1, not {strength}.")
        super().__init__(**{**kwargs, "dtype": "float32"})
        self.fixed = strength
        self.strength = self.add_weight((), keras.initializers.Constant(strength or 0), trainable=False)
        self.built = True

    def call(self, images: Tensor, draws: Tensor) -> Tensor:
        """`draws` has a row of uniform numbers for each image, of which the result is then an affine function."""
        applies = ops.unstack(ops.cast(draws[:, :5] < self.strength, "float32"), axis=1)
        amounts = ops.unstack(2 * draws[:, 5:] - 1, axis=1)
        brightness, saturation, contrast = (ops.reshape(applies[i] * amounts[i], (-1, 1, 1, 1)) for i in range(3))

        has_alpha = images.shape[-1] == 4
        x = (images[..., :3] if has_alpha else images) - 0.5  # so that what is shifted in or cut out is grey
        x = x + saturation * (x - ops.mean(x, axis=3, keepdims=True))
        x = x + contrast / 2 * (x - ops.mean(x, axis=(1, 2, 3), keepdims=True)) + brightness / 4
        x = ops.concatenate([x, images[..., 3:]], axis=-1) if has_alpha else x  # or clear
        # Shifts are products with 0-1 matrices, whose derivatives of any order are fast on any device.
        down, across = (_shift(applies[3] * amounts[3 + axis], images.shape[1 + axis]) for axis in (0, 1))
        x = ops.einsum("nlk,nikc->nilc", across, ops.einsum("nij,njkc->nikc", down, x))
        rows, columns = (_half(amounts[5 + axis], images.shape[1 + axis]) for axis in (0, 1))
        patch = applies[4][:, None, None] * rows[:, :, None] * columns[:, None, :]
        return x * (1 - patch[..., None]) + (np.array([0.5, 0.5, 0.5, 0], np.float32) if has_alpha else 0.5)

    def adapt(self, on_real: Tensor, on_generated: Tensor) -> None:
        """Moves the strength by how far `overfitting` is from its target, given one batch's raw outputs."""
        if self.fixed is None:
            rate = backend.replica_count() * ops.cast(ops.shape(on_real)[0], "float32") / _RAMP
            self.strength.assign(ops.clip(self.strength + rate * (overfitting(on_real, on_generated) - _TARGET), 0, 1))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "strength": self.fixed}


def overfitting(on_real: Tensor, on_generated: Tensor) -> Tensor:
    """1 if the discriminator puts every real sample on the real side, which is the low one, and 0 by chance.

    The sides meet halfway between the two means. That serves every loss: Wasserstein's has no fixed zero.
    """
    on_real, on_generated = ops.stop_gradient(on_real), ops.stop_gradient(on_generated)
    middle = backend.replica_mean(ops.mean(on_real) + ops.mean(on_generated)) / 2
    return backend.replica_mean(ops.mean(ops.sign(middle - on_real)))


def _shift(amount: Tensor, side: int) -> Tensor:
    """For each amount in [−1, 1], the matrix that shifts by up to an eighth of the side."""
    offset = ops.cast(ops.round(amount * (round(side / 8) + 0.499)), "int32")
    return ops.one_hot(ops.arange(side, dtype="int32") + offset[:, None], side, dtype="float32")


def _half(centre: Tensor, side: int) -> Tensor:
    """For each centre in [−1, 1], 1 within a quarter of the side from it, and 0 elsewhere."""
    places = (2 * ops.arange(side, dtype="float32") + 1) / side - 1
    return ops.cast(ops.abs(places - centre[:, None]) < 0.5, "float32")
