"""A running average of a network's weights."""

import keras
from keras import ops

from ratio_gan.backend import Tensor, frozen
from ratio_gan.errors import InputError

WARM_UP = 10


class Average(keras.Layer):
    """w̄ ← d·w̄ + (1 − d)·w, with d = min(decay, t / (t + 10)) at step t.

    The warm-up keeps the average on the last tenth of a short run. It holds weights and not a
    clone of the network, so it also serves networks that cannot be cloned.
    """

    def __init__(self, network: keras.Model, decay: float) -> None:
        if not 0 <= decay < 1:
            raise InputError(f"average_decay must be at least 0 and below 1, not {decay}.")
        super().__init__(name="average", dtype="float32")
        self.decay = decay
        # Behind a function, the network's weights are not tracked as this layer's own.
        sources = [weight for weight in network.weights if "float" in weight.dtype]
        self._sources = lambda: sources
        for index, weight in enumerate(sources):
            self.add_weight(weight.shape, "zeros", weight.dtype, trainable=False, name=str(index)).assign(weight)
        self.built = True

    @property
    def mapping(self) -> list[tuple[keras.Variable, keras.Variable]]:
        """Each weight with its average."""
        return list(zip(self._sources(), self.weights, strict=True))

    def in_place_of(self, variables: list[keras.Variable]) -> list[keras.Variable]:
        """The average of each, or the variable itself where it has none."""
        averages = {id(weight): average for weight, average in self.mapping}
        return [averages.get(id(variable), variable) for variable in variables]

    def update(self, step: Tensor) -> None:
        step = ops.cast(step, "float32")
        decay = ops.minimum(self.decay, step / (step + WARM_UP))
        for weight, average in self.mapping:
            average.assign(weight + ops.cast(decay, weight.dtype) * (average - weight))

    def apply(self, network: keras.Model, x: Tensor) -> Tensor:
        """The output of the network that is being averaged, at the averaged weights."""
        with frozen(self.mapping):
            return network(x, training=False)
