"""The fit loop. Unlike Keras's own, it can stop at any step and start again inside an epoch."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import keras

from ratio_gan.model.feed import Feed

Item = TypeVar("Item")
_WRITERS = (keras.callbacks.ModelCheckpoint, keras.callbacks.CSVLogger, keras.callbacks.TensorBoard)


@dataclasses.dataclass
class Position:
    """How far a fit has come: `batch` steps into `epoch`. It is `closed` once the epoch's end has been logged."""

    epoch: int = 0
    batch: int = 0
    closed: bool = False


@dataclasses.dataclass
class Loop:
    """One call of `RatioGAN.fit`. Fields are `keras.Model.fit`'s arguments, and:

    Attributes:
        max_steps: Training ends when the model's `step` reaches it, even inside an epoch.

    Three things are added to the callback protocol. Callbacks run in increasing `order` (0 if they
    have none), so those that add to the logs precede those that read them. A callback's
    `attach(loop)` is a context manager that surrounds the whole fit, and may move `position`.
    Among several workers, only the chief runs Keras's writing callbacks and those that set `chief_only`.
    """

    model: keras.Model
    feed: Feed
    epochs: int = 1
    callbacks: Sequence[keras.callbacks.Callback] | None = None
    verbose: int | str = "auto"
    initial_epoch: int = 0
    max_steps: int | None = None
    validation_data: Any = None
    validation_steps: int | None = None

    def __post_init__(self) -> None:
        self.position = Position(self.initial_epoch)
        self._groups: Iterator[Any] | None = None

    def run(self) -> keras.callbacks.History:
        given = sorted(keras.tree.flatten(self.callbacks or []), key=lambda callback: getattr(callback, "order", 0))
        if not self.model.replicas.is_chief:
            self.verbose = 0
            given = [one for one in given if not isinstance(one, _WRITERS) and not getattr(one, "chief_only", False)]
        callbacks = keras.callbacks.CallbackList(
            given,
            add_history=True,
            add_progbar=self.verbose != 0,
            model=self.model,
            verbose=self.verbose,
            epochs=self.epochs,
            steps=self.feed.steps_per_epoch,
        )
        with contextlib.ExitStack() as stack:
            self._reader = stack.enter_context(ThreadPoolExecutor(1))
            for callback in given:
                if hasattr(callback, "attach"):
                    stack.enter_context(callback.attach(self))
            self.model.stop_training, self.model._initial_epoch = False, None
            callbacks.on_train_begin()
            if self.model._initial_epoch:  # how BackupAndRestore says where it was
                self.position = Position(self.model._initial_epoch)
            logs = {}
            while not self.model.stop_training and self._open_epoch():
                logs = self._run_epoch(callbacks)
            callbacks.on_train_end(logs)
        return self.model.history

    def is_end_of_epoch(self) -> bool:
        return self.position.batch == self.feed.steps_per_epoch or self._steps_left() <= 0

    def is_last_epoch(self) -> bool:
        return self.position.epoch + 1 >= self.epochs or self._steps_left() <= 0

    def _open_epoch(self) -> bool:
        """Moves on from a closed position. False if nothing is left to do."""
        position = self.position
        if not position.closed:
            return position.epoch < self.epochs
        if position.batch >= (self.feed.steps_per_epoch or 0):
            position = Position(position.epoch + 1)
        if position.epoch >= self.epochs or self._steps_left() <= 0:
            return False
        self.position = Position(position.epoch, position.batch)
        return True

    def _steps_left(self) -> float:
        return math.inf if self.max_steps is None else self.max_steps - self.model.step

    def _run_epoch(self, callbacks: keras.callbacks.CallbackList) -> dict[str, float]:
        model, position = self.model, self.position
        if position.batch == 0:
            model.reset_metrics()
        if self._groups is None or self.feed.steps_per_epoch is None:
            self._groups = self._read_ahead(self.feed.groups(model.step))
        end = min(self.feed.steps_per_epoch or math.inf, position.batch + self._steps_left())

        callbacks.on_epoch_begin(position.epoch)
        while position.batch < end and not model.stop_training:
            groups = list(itertools.islice(self._groups, int(min(model.steps_per_execution, end - position.batch))))
            if not groups:
                self.feed.ended(position.batch)
                break
            callbacks.on_train_batch_begin(position.batch)
            for draws in groups:
                logs = model.train_function(draws)
            position.batch += len(groups)
            callbacks.on_train_batch_end(position.batch - 1, logs)

        logs = model.get_metrics_result()
        if self.validation_data is not None:
            held_out = model.evaluate(self.validation_data, steps=self.validation_steps)
            logs |= {f"val_{name}": value for name, value in held_out.items()}
        callbacks.on_epoch_end(position.epoch, logs)
        position.closed = True
        return logs

    def _read_ahead(self, items: Iterator[Item]) -> Iterator[Item]:
        """`items`, each prepared while the one before it is in use."""
        pending = self._reader.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = self._reader.submit(next, items, None)
            yield item
