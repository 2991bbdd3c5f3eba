"""The networks whose outputs add up to log r. Each has one output for each member of the ensemble."""

import contextlib
import dataclasses
import math
import random
from collections.abc import Iterator, Sequence

import keras
from keras import layers, ops

from ratio_gan.backend import Tensor
from ratio_gan.backend.common import layers_of

_WIDTH, _MAX_RANK = 64, 48


@dataclasses.dataclass(frozen=True)
class Term:
    """A network and how to train it.

    Attributes:
        patience: The fewest steps that it gets to show a gain.
        steps: The most that it gets on a small table.
        xla: Whether to compile it with XLA, which suits small dense layers.
    """

    network: keras.Model
    learning_rate: float
    patience: int
    steps: int
    xla: bool = False


def defaults(inputs: int, members: int) -> list[Term]:
    """Linear, quadratic, and a two-layer perceptron. Each starts at 0."""
    x = keras.Input((inputs,), dtype="float32")

    def dense(x: Tensor, units: int, gain: float, activation: str | None = None) -> Tensor:
        equation = "bi,imo->bmo" if len(x.shape) == 2 else "bmi,mio->bmo"
        initializer = keras.initializers.RandomNormal(stddev=gain / math.sqrt(x.shape[-1]))
        return layers.EinsumDense(equation, (members, units), activation, "mo", initializer, dtype="float32")(x)

    def total(parts: Tensor) -> Tensor:
        # Adam moves every weight at one rate, so the sum is scaled to move as fast whatever its length.
        return ops.sum(parts, axis=-1) / math.sqrt(parts.shape[-1])

    def linear() -> Tensor:
        return total(dense(x, 1, 0)) * (4 / math.sqrt(inputs))

    rank = min(inputs + 2, _MAX_RANK)
    quadratic = total(dense(x, rank, 1) * dense(x, rank, 0))
    perceptron = total(dense(dense(dense(x, _WIDTH, 1.5, "silu"), _WIDTH, 1.5, "silu"), 1, 0))
    return [
        Term(keras.Model(x, linear(), name="linear"), 0.01, 100, 800, xla=True),
        Term(keras.Model(x, linear() + quadratic, name="quadratic"), 0.02, 200, 1600, xla=True),
        Term(keras.Model(x, linear() + perceptron, name="perceptron"), 0.005, 600, 2400, xla=True),
    ]


def copies(network: keras.Model, shape: Sequence[int], members: int, name: str, labelled: bool = False) -> keras.Model:
    """`members` networks of this architecture, side by side. Each has new weights, but for those that are frozen."""
    x, outputs = keras.Input(tuple(shape), dtype="float32"), []
    x = (x, keras.Input((), dtype="int32")) if labelled else x
    for index in range(members):
        member = keras.models.clone_model(network)
        member.name = f"member_{index}"
        outputs.append(ops.reshape(ops.cast(member(x), "float32"), (-1, 1)))
        _keep_frozen(network, member)
    return keras.Model(x, ops.concatenate(outputs, axis=1), name=name)


def _keep_frozen(network: keras.Model, copy: keras.Model) -> None:
    """What cannot be learnt again is copied: pretrained layers, and statistics that were adapted to data."""
    for source, target in zip(layers_of(network), layers_of(copy), strict=True):
        if source.weights and not source.trainable_weights:
            target.trainable = source.trainable
            target.set_weights(source.get_weights())
            if hasattr(target, "finalize_state"):
                target.finalize_state()


def summed(networks: Sequence[keras.Model], like: keras.Model) -> keras.Model:
    """The sum of the networks, which is 0 if there are none. All have the inputs and outputs of `like`."""
    x = keras.tree.map_structure(lambda part: keras.Input(part.shape[1:], dtype=part.dtype), like.input)
    first = layers.Flatten(dtype="float32")(keras.tree.flatten(x)[0])[:, :1]
    zeros = ops.repeat(ops.zeros_like(first), like.output_shape[1], axis=1)
    return keras.Model(x, sum((network(x) for network in networks), zeros), name="log_ratio")


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fixes the weights of layers made in the block. Keras seeds them from Python's generator."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)
