"""Discriminators in two stages: a frozen one, and heads that learn.

What the frozen stage makes of a batch does not change with an update, so one pass of it serves a whole step.
"""

from collections.abc import Callable
from typing import Any

import keras

FROZEN, HEADS = "frozen", "heads"


def split(discriminator: keras.Model) -> tuple[Callable[[Any], Any], keras.Model]:
    """The two stages, if it is just `heads(frozen(x))` of models so named. Otherwise all of it is the second."""
    inner = [part for part in getattr(discriminator, "operations", ()) if not isinstance(part, keras.layers.InputLayer)]
    if [part.name for part in inner] != [FROZEN, HEADS] or inner[0].trainable_weights:
        return _unchanged, discriminator
    return inner[0], inner[1]


def _unchanged(samples: Any) -> Any:
    return samples
