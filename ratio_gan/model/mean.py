"""The running mean behind each logged loss."""

from typing import Any

import keras


class Mean(keras.metrics.Mean):
    """Of values that all replicas share. Reading Keras's own waits for every worker, even if only the chief reads."""

    def add_variable(self, shape: Any, initializer: Any, dtype: Any = None, name: str | None = None, **_: Any) -> Any:
        return keras.Variable(initializer, shape, dtype, trainable=False, name=name)
