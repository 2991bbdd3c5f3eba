"""How a label enters a network."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers, ops

from ratio_gan.networks.spectral import normed

BY_CLASS = "by_class"  # the name of the one layer in each network whose weights belong to the classes


class Inputs:
    """A network's input `x`, and its label if there are classes. With none, each method leaves the label out."""

    def __init__(self, shape: Sequence[int], name: str, classes: int = 0) -> None:
        self.x, self.classes = keras.Input(tuple(shape), name=name), classes
        self.label = keras.Input((), dtype="int32", name="label") if classes else None

    def shifted(self, hidden: KerasTensor) -> KerasTensor:
        """A generator's first layer, plus a learnt vector for the class."""
        if not self.classes:
            return hidden
        shift = layers.Dense(hidden.shape[-1], use_bias=False, name=BY_CLASS)(ops.one_hot(self.label, self.classes))
        return layers.Add()([hidden, shift])

    def score(self, features: KerasTensor, spectral: bool = False) -> KerasTensor:
        """The raw output w·h + v(label)·h: the projection discriminator of Miyato and Koyama (2018)."""
        shared = normed(layers.Dense(1, dtype="float32"), spectral)(features)
        if not self.classes:
            return shared
        by_class = normed(layers.Dense(self.classes, use_bias=False, dtype="float32", name=BY_CLASS), spectral)
        own = layers.Dot(1, dtype="float32")(
            [by_class(features), ops.one_hot(self.label, self.classes, dtype="float32")]
        )
        return layers.Add(dtype="float32")([shared, own])

    def model(self, output: KerasTensor, name: str) -> keras.Model:
        return keras.Model((self.x, self.label) if self.classes else self.x, output, name=name)

    def discriminator(self, raw: KerasTensor) -> keras.Model:
        """One that declares that it treats samples independently, and so is not probed."""
        model = self.model(raw, "discriminator")
        model.samplewise = True
        return model
