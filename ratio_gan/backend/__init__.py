"""What `keras.ops` lacks: gradients, seeded noise and compiled functions."""

import keras

from ratio_gan.errors import InputError

if keras.backend.backend() != "tensorflow":
    raise InputError(
        f"ratio_gan runs on Keras's TensorFlow back end, not {keras.backend.backend()!r}. Set KERAS_BACKEND=tensorflow."
    )

from ratio_gan.backend.tensorflow import (
    Tensor,
    compiled,
    input_gradient,
    normal,
    stateful,
    test_function,
    train_function,
    vjp,
)

__all__ = ["Tensor", "compiled", "input_gradient", "normal", "stateful", "test_function", "train_function", "vjp"]
