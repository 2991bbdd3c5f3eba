"""The JAX back end. `tensorflow.py` says what each name does.

Under DataParallel a step sees the global batch, so there is nothing to reduce by hand.
"""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import keras
import numpy as np
from keras.src.backend.common.stateless_scope import get_stateless_scope

from ratio_gan.backend.common import Tensor, as_arrays, check_divisible, frozen
from ratio_gan.errors import InputError

float64 = jax.enable_x64


def vjp(function: Callable[[], Any], variables: Sequence[keras.Variable]) -> tuple[Any, Callable[..., Any]]:
    def of_values(values: Sequence[Tensor]) -> Any:
        return _with_assignments(function, list(zip(variables, values, strict=True)))

    value, pullback, assignments = jax.vjp(of_values, [variable.value for variable in variables], has_aux=True)
    _keep(assignments)
    return value, lambda cotangent: pullback(cotangent)[0]


def input_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> tuple[Tensor, Tensor]:
    value, pullback, assignments = jax.vjp(lambda x: _with_assignments(lambda: function(x)), x, has_aux=True)
    _keep(assignments)
    return value, pullback(jax.numpy.ones_like(value))[0]


def _with_assignments(function: Callable[[], Any], values: Sequence[Any] = ()) -> tuple[Any, dict[int, Tensor]]:
    """The result, and what was assigned on the way, such as batch statistics and seeds."""
    with frozen(values) as scope:
        before = dict(scope.state_mapping)
        result = function()
    # JAX sorts a dict's keys. These are addresses, but the order of outputs changes no value.
    return result, {key: value for key, value in scope.state_mapping.items() if value is not before.get(key)}


def _keep(assignments: dict[int, Tensor]) -> None:
    if scope := get_stateless_scope():
        scope.state_mapping.update(assignments)


def apply(optimizer: keras.Optimizer, gradients: Sequence[Tensor], variables: Sequence[keras.Variable]) -> None:
    state, weights = ([variable.value for variable in group] for group in (optimizer.variables, variables))
    weights, state = optimizer.stateless_apply(state, gradients, weights)
    for variable, value in zip([*variables, *optimizer.variables], [*weights, *state], strict=True):
        variable.assign(value)


def compiled(function: Callable[[Any], Any], variables: Sequence[keras.Variable]) -> Callable[[Any], Any]:
    @jax.jit
    def pure(values: Sequence[Tensor], batch: Tensor) -> Any:
        with frozen(zip(variables, values, strict=True)):
            return function(batch)

    return lambda batch: pure([variable.value for variable in variables], as_arrays(batch))


def stateful(
    function: Callable[..., Any], variables: Sequence[keras.Variable], xla: bool = False
) -> Callable[..., Any]:
    variables = list({id(variable): variable for variable in variables}.values())

    @jax.jit
    def pure(values: Sequence[Tensor], *inputs: Any) -> Any:
        with frozen(zip(variables, values, strict=True)):
            return function(*inputs), [variable.value for variable in variables]

    def call(*inputs: Any) -> Any:
        result, values = pure([variable.value for variable in variables], *inputs)
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return result

    return call


def replica_mean(values: Any) -> Any:
    return values


def replica_max(value: Tensor) -> Tensor:
    return value


def replica_count() -> int:
    return 1


class JaxReplicas:
    is_chief = True

    def __init__(self) -> None:
        self._distribution = keras.distribution.distribution()
        self.count = self._distribution.device_mesh.devices.size if self._distribution else 1

    def scope(self) -> contextlib.AbstractContextManager:
        return self._distribution.scope() if self._distribution else contextlib.nullcontext()

    def check_compiler(self, jit_compile: bool | str) -> None:
        if jit_compile is False:
            raise InputError("JAX always compiles the step. To do without, give run_eagerly=True.")

    def step_function(self, model: keras.Model, step: Callable[[Any], Any]) -> Callable[[Iterable[Any]], np.ndarray]:
        owners = (model, *model.metrics, *model.optimizer.optimizers)
        graph = stateful(step, [variable for owner in owners for variable in owner.variables])

        def call(batches: Any) -> Any:
            check_divisible(map(len, jax.tree.leaves(batches)), self.count)
            with jax.disable_jit(bool(model.run_eagerly)):
                return graph(jax.tree.map(self._shard, batches))

        return lambda steps: np.array([call(batches) for batches in steps])

    def agree(self, number: int) -> bool:
        return True

    def _shard(self, batch: np.ndarray) -> Tensor:
        layout = self._distribution and self._distribution.get_data_layout(batch.shape).backend_layout
        return jax.device_put(batch, layout)


Replicas = JaxReplicas


def strategy_scope(name: str) -> contextlib.AbstractContextManager:
    if name == "multi_worker":
        raise InputError("--strategy multi_worker needs KERAS_BACKEND=tensorflow.")
    if name == "tpu" and jax.default_backend() != "tpu":
        raise InputError("No TPU was found. Run on a TPU VM, with jax[tpu] installed.")
    return keras.distribution.DataParallel().scope() if jax.device_count() > 1 else contextlib.nullcontext()


def accelerator() -> tuple[str, float]:
    return jax.default_backend(), min(float(getattr(device, "compute_capability", 0)) for device in jax.devices())
