"""Whether a discriminator treats samples independently, found by trying it."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from ratio_gan import backend
from ratio_gan.backend import Tensor
from ratio_gan.backend.common import in_float32

_COUNT = 8


def is_samplewise(network: keras.Model, shape: Sequence[int], classes: int = 0) -> bool:
    """Whether, in training, each output depends on its own sample alone: no batch statistics, and no noise.

    The weights are disturbed for the probe, since a path that starts at zero would hide until it has learnt.
    """
    if (declared := getattr(network, "samplewise", None)) is not None:
        return bool(declared)
    random = np.random.RandomState(0)
    x, labels = random.rand(_COUNT, *shape).astype(np.float32), np.arange(_COUNT, dtype=np.int32) % max(1, classes)
    weights = [(weight, _disturbed(weight.numpy(), random)) for weight in network.trainable_weights]
    kept = {id(weight) for weight in network.weights}
    seeds = [variable for variable in network.variables if id(variable) not in kept]

    def outputs(values: Tensor, rows: slice = slice(None)) -> Tensor:
        raw = network((values, labels[rows]) if classes else values, training=True)
        return ops.mean(ops.reshape(raw, (len(x[rows]), -1)), axis=1)

    def trial(rows: slice) -> tuple[np.ndarray, float, bool]:
        """The outputs for these rows, what the network's own regularisers ask for, and whether it drew noise."""
        before = [seed.numpy() for seed in seeds]
        with backend.frozen(weights):
            found = np.asarray(outputs(ops.convert_to_tensor(x[rows]), rows))
            is_noisy = any((np.asarray(seed.value) != old).any() for seed, old in zip(seeds, before, strict=True))
            return found, sum(float(ops.sum(term)) for term in network.losses), is_noisy

    with in_float32(network):
        try:
            (together, own, is_noisy), (alone, own_alone, _) = trial(slice(None)), trial(slice(-1, None))
            with backend.frozen(weights):
                gradient = np.asarray(backend.input_gradient(lambda values: outputs(values)[0], x)[1])
        except Exception:  # a network that needs a batch of some size fails in its own way
            return False
    is_unmoved = abs(alone[0] - together[-1]) <= 1e-3 * np.ptp(together) + 1e-6 * abs(alone[0])
    return bool(is_unmoved and not is_noisy and np.isclose(own, own_alone) and not gradient[1:].any())


def _disturbed(weight: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    return (weight + 0.3 * (weight.std() or 1) * random.standard_normal(weight.shape)).astype(weight.dtype)
