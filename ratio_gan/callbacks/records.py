"""Callbacks that write what a run looked like."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
from PIL import Image

from ratio_gan import pictures
from ratio_gan.callbacks import recording
from ratio_gan.callbacks.periodic import Logs, Periodic
from ratio_gan.errors import InputError
from ratio_gan.model.loop import Loop
from ratio_gan.samples import Batch, Samples
from ratio_gan.spaces import Pixels, Table
from ratio_gan.storage import previews
from ratio_gan.storage.destinations import Destination
from ratio_gan.storage.events import Events
from ratio_gan.storage.folder import RunFolder
from ratio_gan.storage.logs import append_row, drop_rows_after, read_metrics

_CLASS_ROWS = 10


class Log(keras.callbacks.Callback):
    """Writes each epoch's logs to `metrics.jsonl` and `tensorboard/` in `run_dir`, scores with their protocol."""

    chief_only = True

    def __init__(self, run_dir: str | Path) -> None:
        super().__init__()
        self.run = RunFolder(run_dir)
        self.events = Events(self.run.tensorboard)

    def attach(self, loop: Loop) -> contextlib.AbstractContextManager:
        self.loop = loop
        return recording.concluding(self.run, loop)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        # A `Checkpoint` that resumes has already dropped the rows that it will log again.
        rows, step = read_metrics(self.run.metrics), self.model.step
        if rows and (step == 0 or rows[-1]["step"] > step):
            raise InputError(
                f"{self.run.metrics} is another run's log: it reaches step {rows[-1]['step']:,}, and this model is at "
                f"step {step:,}. Use a new run folder, or add rg.callbacks.Checkpoint to resume that run."
            )
        drop_rows_after(self.run.metrics, step)  # a line that a kill cut short
        recording.begin(self.run, self.loop)
        self.events.restart(self.model.step)

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        row = {"step": self.model.step, **logs}
        for value in logs.values():
            row |= getattr(value, "protocol", {})
        append_row(self.run.metrics, row)
        # In TensorBoard the protocol is part of the tag, so that unlike scores never share a chart.
        tags = (" ".join([name, *map(str, getattr(value, "protocol", {}).values())]) for name, value in logs.items())
        self.events.scalars(self.model.step, dict(zip(tags, logs.values(), strict=True)))


class Previews(Periodic):
    """Draws the same seed's samples to `samples/` and `tensorboard/` in `run_dir`, a row to a class if any.

    It also draws the untrained generator, and the last one if the fit is stopped. An origin is drawn beside its result.

    Args:
        real: Numbers to draw behind the generated ones. Images do not use it.
        every: Steps between pictures. By default, each epoch.
        keep: Whether to keep the generator of each picture, so that `rg.load` takes the picture's path once the run
            has a checkpoint. A table's is never kept.
    """

    chief_only = True

    def __init__(
        self,
        run_dir: str | Path,
        real: Samples | None = None,
        every: int | None = None,
        seed: int = 0,
        keep: bool = True,
    ) -> None:
        super().__init__(every)
        self.run, self.seed, self.keep = RunFolder(run_dir), seed, keep
        self.real = None if real is None else Batch.of(real, labelled=False)

    @contextlib.contextmanager
    def attach(self, loop: Loop) -> Iterator[None]:
        try:
            with super().attach(loop):
                yield
        except (KeyboardInterrupt, SystemExit):
            if self.model.step and self.makes_finite_samples():
                self.act({})
            raise

    def on_train_begin(self, logs: Logs | None = None) -> None:
        if self.model.step == 0 and self.makes_finite_samples():
            self.act({})

    def act(self, logs: Logs) -> None:
        picture = self._picture()
        path = self.run.samples / f"step-{self.model.step:09}.png"
        if self.keep and self.model.step and not isinstance(self.model.space, Table):
            previews.keep(self.model, path)
        Destination(path, overwrite=True).write_bytes(pictures.png(picture))  # `marks.is_preview` knows it by name
        Events(self.run.tensorboard).image(self.model.step, "samples", picture)

    def _picture(self) -> Image.Image:
        space, origin_space, inputs = self.model.space, self.model.origin_space, self._inputs()
        if isinstance(space, Pixels) and isinstance(origin_space, Pixels):
            inputs = inputs[: space.shown // 2]
            return pictures.pairs(origin_space.stored(inputs.values), self.model.stored(inputs))
        real = self.real.subset(space.shown).values if self.real and not isinstance(space, Pixels) else None
        picture = space.picture(self.model.generate(inputs), real)
        if origin_space is None:
            return picture
        return pictures.beside(origin_space.picture(inputs.values[: origin_space.shown]), picture)

    def _inputs(self) -> Batch:
        if not (self.model.classes and isinstance(self.model.space, Pixels)):
            return self.model.inputs(self.model.space.shown, self.seed)
        rows = np.arange(_CLASS_ROWS) * min(len(self.model.classes), _CLASS_ROWS) // _CLASS_ROWS
        return Batch(self.model.inputs(_CLASS_ROWS**2, self.seed).values, np.repeat(rows, _CLASS_ROWS))
