"""How a label enters a network."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import KerasTensor, layers, ops

from ratio_gan.networks.spectral import normed

BY_CLASS = "by_class"  # the start of the name of each layer whose weights belong to the classes


class Inputs:
    """A network's input `x`, and its label if there are classes. With none, each method leaves the label out."""

    def __init__(self, shape: Sequence[Any], name: str, classes: int = 0) -> None:
        """A sequence of shapes makes `x` a list."""
        is_one = not isinstance(shape[0], Sequence)
        self.x = keras.Input(tuple(shape), name=name) if is_one else [keras.Input(tuple(one)) for one in shape]
        self.classes = classes
        self.label = keras.Input((), dtype="int32", name="label") if classes else None

    def shifted(self, hidden: KerasTensor, start: Any = "glorot_uniform", suffix: str = "") -> KerasTensor:
        """A generator's first layer, plus a learnt vector for the class."""
        if not self.classes:
            return hidden
        shift = layers.Dense(hidden.shape[-1], use_bias=False, kernel_initializer=start, name=BY_CLASS + suffix)
        return layers.Add()([hidden, shift(ops.one_hot(self.label, self.classes))])

    def score(self, features: KerasTensor, spectral: bool = False, head: int = 0) -> KerasTensor:
        """The raw output w·h + v(label)·h, at each place of a grid: the projection of Miyato and Koyama (2018)."""
        shared = normed(layers.Dense(1, dtype="float32"), spectral)(features)
        if not self.classes:
            return shared
        by_class = layers.Dense(self.classes, use_bias=False, dtype="float32", name=BY_CLASS + f"_{head}" * bool(head))
        chosen = ops.one_hot(self.label, self.classes, dtype="float32")
        own = layers.Dot(-1, dtype="float32")([normed(by_class, spectral)(features), chosen])
        return layers.Add(dtype="float32")([shared, own if len(features.shape) == 2 else ops.expand_dims(own, -1)])

    def with_label(self, x: Any) -> Any:
        return (x, self.label) if self.classes else x

    def model(self, output: KerasTensor, name: str) -> keras.Model:
        return keras.Model(self.with_label(self.x), output, name=name)

    def discriminator(self, raw: KerasTensor) -> keras.Model:
        """One that declares that it treats samples independently, and so is not probed."""
        model = self.model(raw, "discriminator")
        model.samplewise = True
        return model
