"""What Keras asks of a model, for one that has a step of its own."""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ratio_gan import backend
from ratio_gan.backend import Tensor
from ratio_gan.errors import InputError
from ratio_gan.model.feed import Feed
from ratio_gan.model.loop import Loop
from ratio_gan.model.mean import Mean


class Fittable(keras.Model):
    """Counts steps, averages what they log, and feeds them. `compile` must set the train and test functions."""

    def __init__(self, logged: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._step = self.add_weight((), "zeros", "int", trainable=False, name="step")
        self._means = [Mean(name=name) for name in logged]
        self.replicas = backend.Replicas()

    @property
    def step(self) -> int:
        """The number of generator updates so far."""
        return int(self._step.numpy())

    @property
    def metrics(self) -> list[keras.Metric]:
        return self._means

    def _record(self, values: Sequence[Tensor]) -> dict[str, Tensor]:
        for metric, value in zip(self.metrics, backend.replica_mean(list(values)), strict=True):
            metric.update_state(value)
        return self.get_metrics_result()

    def fit(
        self,
        x: Any,
        y: Any = None,
        batch_size: int = 64,
        epochs: int = 1,
        *,
        steps_per_epoch: int | None = None,
        shuffle: bool = True,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Trains on `rg.data.batches`, an array, a `tf.data.Dataset` or any other iterable of batches.

        A step is one generator update. Labels come in `y` or in tuple batches, and a model without classes ignores
        them. uint8 means 0 to 255, and float images mean [0, 1]. `batch_size` and `shuffle` apply to an array.
        `Loop` lists the other arguments.
        """
        x = x if y is None else (x, y)
        return Loop(self, self._feed(x, batch_size, steps_per_epoch, shuffle), epochs, **kwargs).run()

    def evaluate(self, x: Any, batch_size: int = 64, steps: int | None = None) -> dict[str, float]:
        """The training losses on held-out data, which is given as to `fit`. They do not measure quality."""
        feed = self._feed(x, batch_size, steps, shuffle=False)
        self.reset_metrics()
        for draws in itertools.islice(feed.groups(0), feed.steps_per_epoch):
            self.test_function(draws)
        return self.get_metrics_result()

    def train_on_batch(self, x: Any) -> dict[str, float]:
        """One step on a real batch, or on a list of one for each discriminator update."""
        feed = self._feed(x if isinstance(x, list) else [x], 0, 1, shuffle=False)
        self.reset_metrics()
        self.train_function(next(feed.groups(self.step)))
        return self.get_metrics_result()

    def _feed(self, x: Any, batch_size: int, steps: int | None, shuffle: bool) -> Feed:
        if not self.compiled:
            raise InputError("Call compile() first.")
        return Feed(self, x, batch_size, steps, shuffle)

    def save_own_variables(self, store: Any) -> None:
        for index, variable in enumerate(self._own_state()):
            store[str(index)] = variable.numpy()

    def load_own_variables(self, store: Any) -> None:
        for index, variable in enumerate(self._own_state()):
            variable.assign(np.asarray(store[str(index)]))

    def _own_state(self) -> list[keras.Variable]:
        """The step, and the seeds of layers such as Dropout, which Keras itself does not save."""
        weights = {id(weight) for weight in self.weights}
        return [self._step, *(variable for variable in self.variables if id(variable) not in weights)]
