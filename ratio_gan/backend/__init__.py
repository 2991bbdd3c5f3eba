"""What `keras.ops` lacks: gradients, compiled functions and replicas. Each back end's module has the same names."""

import importlib
from typing import TYPE_CHECKING

import keras

from ratio_gan.backend.common import Tensor, frozen
from ratio_gan.errors import check_backend

check_backend(keras.backend.backend())
if TYPE_CHECKING:
    from ratio_gan.backend import tensorflow as _chosen
else:
    _chosen = importlib.import_module(f"ratio_gan.backend.{keras.backend.backend()}")

__all__ = ["Tensor", "frozen"]

HAS_CPU_BFLOAT16 = _chosen.HAS_CPU_BFLOAT16
vjp, input_gradient, apply = _chosen.vjp, _chosen.input_gradient, _chosen.apply
compiled, stateful, float64 = _chosen.compiled, _chosen.stateful, _chosen.float64
replica_count, replica_mean, replica_max = _chosen.replica_count, _chosen.replica_mean, _chosen.replica_max
Replicas, strategy_scope, accelerator = _chosen.Replicas, _chosen.strategy_scope, _chosen.accelerator
