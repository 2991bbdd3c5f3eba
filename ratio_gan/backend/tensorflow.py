"""The TensorFlow back end."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

Tensor: TypeAlias = Any


def vjp(function: Callable[[], Any], variables: Sequence[keras.Variable]) -> tuple[Any, Callable[..., Any]]:
    """The value of `function()`, and a pullback from a cotangent of that value to the variables' gradients."""
    sources = [variable.value for variable in variables]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        value = function()

    def pullback(cotangent: Any) -> list[Tensor]:
        return tape.gradient(value, sources, cotangent, unconnected_gradients="zero")

    return value, pullback


def input_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
    """`function(x)` and the gradient of its sum with respect to `x`, which can be differentiated again."""
    x = tf.convert_to_tensor(x)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        value = function(x)
    return value, tape.gradient(value, x, unconnected_gradients="zero")


def normal(shape: Sequence[Tensor], seed: Tensor) -> Tensor:
    """Standard normal noise that depends on `seed` alone. More rows leave the first ones unchanged."""
    return tf.random.stateless_normal(shape, [seed, 0], alg="philox")


def compiled(function: Callable[[Tensor], Any]) -> Callable[[np.ndarray], Any]:
    """`function` of one float32 batch as a graph, traced once for each shape of sample."""

    @functools.cache
    def graph(shape: tuple[int, ...]) -> Callable[[Tensor], Any]:
        return tf.function(function, input_signature=[tf.TensorSpec((None, *shape), "float32")])

    return lambda batch: graph(batch.shape[1:])(np.asarray(batch, np.float32))


def stateful(
    function: Callable[..., Any], variables: Sequence[keras.Variable], xla: bool = False
) -> Callable[..., Any]:
    """`function`, which may assign to these variables, as a graph."""
    return tf.function(function, jit_compile=xla)


def train_function(model: keras.Model) -> Callable[[Iterable[Any]], dict[str, Tensor]]:
    """A function that takes one `train_step` on each of its inputs, and returns the last logs."""
    model.make_train_function()
    return functools.partial(_run_all, model.train_function)


def test_function(model: keras.Model) -> Callable[[Iterable[Any]], dict[str, Tensor]]:
    """The same for `test_step`."""
    model.make_test_function()
    return functools.partial(_run_all, model.test_function)


def _run_all(function: Callable[[Iterable[Any]], Any], inputs: Iterable[Any]) -> dict[str, Tensor]:
    logs = {}
    for item in inputs:
        logs = function([item])
    return logs
