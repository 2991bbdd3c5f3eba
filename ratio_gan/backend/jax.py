"""The JAX back end. `tensorflow.py` says what each name does.

Under DataParallel a step sees the global batch, so there is nothing to reduce by hand.
"""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import keras
import numpy as np
from keras.src.backend.common.stateless_scope import get_stateless_scope

from ratio_gan.backend import toom_cook
from ratio_gan.backend.common import (
    Accelerator,
    Tensor,
    as_arrays,
    check_divisible,
    frozen,
    most_that_divide,
    named_device,
    stacks,
)
from ratio_gan.errors import InputError

if jax.__version_info__ >= (0, 11) and "command_buffer" not in (_flags := os.environ.get("XLA_FLAGS", "")):
    # A GPU then replays a whole call as one CUDA graph, which took 30% off a step on an H100.
    os.environ["XLA_FLAGS"] = f"{_flags} --xla_gpu_enable_command_buffer=+CONVOLUTION,+WHILE".strip()

float64 = jax.enable_x64
HAS_CPU_BFLOAT16 = False
_LEAST = toom_cook.Least(1, 32)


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
        with frozen(zip(variables, values, strict=True)), _true_float32():
            return function(batch)

    return lambda batch: pure([variable.value for variable in variables], as_arrays(batch))


def stateful(function: Callable[..., Any], variables: Sequence[keras.Variable]) -> Callable[..., Any]:
    variables = _distinct(variables)

    @jax.jit
    def pure(values: Sequence[Tensor], *inputs: Any) -> Any:
        with frozen(zip(variables, values, strict=True)), _true_float32():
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
        """Many steps go into one compiled call, whose state stays on the device for the next.

        The count of steps is an argument, so one program serves every grouping, and gives the same bits for each.
        """
        owners = (model, *model.metrics, *model.optimizer.optimizers)
        variables = _distinct([variable for owner in owners for variable in owner.variables])
        with self.scope():
            device = accelerator()

        @functools.partial(jax.jit, donate_argnums=0)
        def several(values: list[Tensor], stacked: Any, count: Tensor) -> tuple[list[Tensor], Tensor]:
            def advanced(values: list[Tensor], index: Tensor) -> tuple[list[Tensor], Tensor]:
                with (
                    frozen(zip(variables, values, strict=True)),
                    _true_float32(),
                    toom_cook.where_faster(model, device, _LEAST),
                ):
                    result = step(jax.tree.map(lambda part: part[index], stacked))
                    return [jax.numpy.asarray(variable.value, variable.dtype) for variable in variables], result

            def body(index: Tensor, carry: tuple[list[Tensor], Tensor]) -> tuple[list[Tensor], Tensor]:
                values, result = advanced(carry[0], index)
                return values, carry[1].at[index].set(result)

            start = values, jax.numpy.zeros(room := len(jax.tree.leaves(stacked)[0]))
            return body(0, start) if room == 1 else jax.lax.fori_loop(0, count, body, start)

        copied = jax.jit(lambda values: [jax.numpy.copy(value) for value in values])

        def call(steps: Iterable[Any]) -> np.ndarray:
            # Donating a copy leaves the variables whole, should the caller be interrupted.
            values, results = copied([variable.value for variable in variables]), []
            with jax.disable_jit(bool(model.run_eagerly)):
                for stacked, count in stacks(steps, device):
                    check_divisible((part.shape[1] for part in jax.tree.leaves(stacked)), self.count)
                    values, found = several(values, self._shard(stacked), np.int32(count))
                    results.append((found, count))
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
            return np.concatenate([np.asarray(found)[:count] for found, count in results])

        return call

    def agree(self, number: int) -> bool:
        return True

    def _shard(self, stacked: Any) -> Any:
        if not self._distribution:
            return stacked
        along_batch = keras.distribution.TensorLayout(
            (None, self._distribution.batch_dim_name), self._distribution.device_mesh
        )
        return jax.device_put(stacked, along_batch.backend_layout)


Replicas = JaxReplicas


def strategy_scope(name: str, device: str = "auto", batch_size: int = 0) -> contextlib.AbstractContextManager:
    if name == "multi_worker":
        raise InputError("--strategy multi_worker needs KERAS_BACKEND=tensorflow.")
    if name == "tpu" and jax.default_backend() != "tpu":
        raise InputError("No TPU was found. Run on a TPU VM, with jax[tpu] installed.")
    known = {f"{one.platform}:{one.id}": one for one in (*jax.devices(), *jax.devices("cpu"))}
    devices = jax.devices() if device == "auto" else [known[named_device(device, known)]]
    if name == "auto":
        devices = devices[: most_that_divide(batch_size, len(devices))]
    if devices == jax.devices()[:1]:
        return contextlib.nullcontext()
    return keras.distribution.DataParallel(devices=[f"{one.platform}:{one.id}" for one in devices]).scope()


def accelerator() -> Accelerator:
    distribution = keras.distribution.distribution()
    devices = list(distribution.device_mesh.backend_mesh.devices.flat) if distribution else jax.devices()[:1]
    # On ROCm the capability is text, such as gfx942.
    capabilities = [str(getattr(device, "compute_capability", 0)) for device in devices]
    capability = min(float(text) if text.replace(".", "", 1).isdecimal() else 0 for text in capabilities)
    return Accelerator(devices[0].platform, capability, devices[0].device_kind)


def _true_float32() -> contextlib.AbstractContextManager:
    """Otherwise a GPU multiplies float32 with 10 significant bits, and a TPU with 7."""
    return jax.default_matmul_precision("float32")


def _distinct(variables: Sequence[keras.Variable]) -> list[keras.Variable]:
    return list({id(variable): variable for variable in variables}.values())
