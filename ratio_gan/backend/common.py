"""What the back ends share."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import keras
import numpy as np
from keras.src.backend.common.stateless_scope import get_stateless_scope

from ratio_gan.errors import InputError

Tensor: TypeAlias = Any


def frozen(values: Iterable[tuple[keras.Variable, Any]] = ()) -> keras.StatelessScope:
    """A scope that gives variables these values and discards assignments. Unlike Keras's own, it can be nested."""
    scope, outer = keras.StatelessScope(list(values), collect_losses=True), get_stateless_scope()
    scope.state_mapping = {**(outer.state_mapping if outer else {}), **scope.state_mapping}
    return scope


@contextlib.contextmanager
def overridden(network: keras.Layer, kind: type, **attributes: Any) -> Iterator[None]:
    """Sets attributes of the network's layers of one kind, for a trace. What is saved does not change."""
    with contextlib.ExitStack() as stack:
        for layer in network._flatten_layers():
            for name, value in attributes.items() if isinstance(layer, kind) else ():
                stack.callback(setattr, layer, name, getattr(layer, name))
                setattr(layer, name, value)
        yield


def in_float32(network: keras.Layer) -> contextlib.AbstractContextManager:
    """For a trace, the network computes in float32 whatever it trains in, so that an export runs anywhere."""
    return overridden(network, keras.Layer, dtype_policy="float32")


def as_arrays(batch: Any) -> Any:
    if isinstance(batch, tuple):
        return np.asarray(batch[0], np.float32), np.asarray(batch[1], np.int32)
    return np.asarray(batch, np.float32)


def check_divisible(batch_sizes: Iterable[int], replicas: int) -> None:
    for size in batch_sizes:
        if size % replicas:
            raise InputError(
                f"A batch of {size} samples does not divide among {replicas} replicas. "
                f"Make every batch a multiple of {replicas}."
            )
