"""A generator that was exported as a SavedModel."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from ratio_gan import backend, storage
from ratio_gan.backend import Tensor
from ratio_gan.errors import InputError
from ratio_gan.samples import Batch, Samples
from ratio_gan.sampling import Sampler, in_batches
from ratio_gan.spaces import Table


class SavedSampler(Sampler):
    def __init__(self, folder: Path) -> None:
        opened = storage.exporter().read(folder)
        self._module, self.space, self.latent_shape = opened.module, opened.space, opened.latent_shape
        self.origin_space, self.classes, self.step = opened.origin_space, opened.classes, opened.step
        self.reading, self.stored_version = opened.reading, opened.version
        self.architecture, self._generator_weights = opened.architecture, list(opened.generator_weights)

    @property
    def generator_weights(self) -> list[tuple[str, Any]]:
        return self._generator_weights

    def encoded(self, latent: Any) -> Tensor:
        if keras.backend.backend() != "tensorflow":
            raise InputError("Under JAX a SavedModel can only be sampled. Give its run folder or .keras file.")
        samples, offset = self._call(latent), getattr(self.space, "offset", None)
        return ops.cast(samples - np.array(offset), "float32") if offset else samples

    def generate(self, latent: Samples | Batch) -> np.ndarray:
        inputs = self.encode_inputs(latent)
        if self.origin_space:  # the export does its own encoding
            inputs = Batch(self.origin_space.decode(inputs.values))
        with backend.true_float32():
            samples = in_batches(lambda part: self._call(part.plain), inputs, self.space.at_once)
        return self.space.decode(samples) if isinstance(self.space, Table) else samples

    def _call(self, latent: Any) -> Tensor:
        return self._module.generate(*keras.tree.flatten(latent))
