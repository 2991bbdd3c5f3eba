"""The two optimizers, behind the one `optimizer` attribute that Keras knows."""

from typing import Any

import keras

from ratio_gan.errors import InputError


class OptimizerPair(keras.Optimizer):
    """Holds both optimizers. Keras's learning-rate and TensorBoard callbacks act on each of `optimizers`."""

    def __init__(self, generator: keras.Optimizer, discriminator: keras.Optimizer) -> None:
        if generator is discriminator:
            raise InputError("The generator and the discriminator each need an optimizer of their own.")
        super().__init__(learning_rate=0.0, name="pair")
        self.generator, self.discriminator = generator, discriminator
        self.built = True

    @property
    def optimizers(self) -> tuple[keras.Optimizer, keras.Optimizer]:
        return self.generator, self.discriminator

    @property
    def iterations(self) -> keras.Variable:
        return self.generator.iterations

    def save_own_variables(self, store: Any) -> None:
        """Keras finds and saves the two optimizers itself, and the pair has no other state."""

    def load_own_variables(self, store: Any) -> None:
        """See `save_own_variables`."""


def prepare(identifier: str | keras.Optimizer | None, network: keras.Model) -> keras.Optimizer:
    """An optimizer that is built for `network`, so that its state can be loaded before the first step."""
    if not network.trainable_weights:
        raise InputError(f"The network {network.name!r} has no trainable weights. Set its trainable to True.")
    optimizer = keras.optimizers.Adam(1e-3, 0.5, 0.9) if identifier is None else keras.optimizers.get(identifier)
    is_float16 = any(layer.compute_dtype == "float16" for layer in network._flatten_layers())
    if is_float16 and not isinstance(optimizer, keras.optimizers.LossScaleOptimizer):
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    if not optimizer.built:
        optimizer.build(network.trainable_weights)
    return optimizer
