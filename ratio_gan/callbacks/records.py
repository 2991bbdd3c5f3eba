"""Callbacks that write what a run looked like."""

from pathlib import Path

import keras
import numpy as np

from ratio_gan import pictures
from ratio_gan.callbacks.periodic import Logs, Periodic
from ratio_gan.data.samples import Labelled, is_image, subset, unlabelled
from ratio_gan.errors import InputError
from ratio_gan.storage.destinations import Destination
from ratio_gan.storage.folder import RunFolder
from ratio_gan.storage.logs import Events, append_row, drop_rows_after, read_metrics

_GRID, _POINTS, _CLASS_ROWS = 64, 2000, 10


class Log(keras.callbacks.Callback):
    """Writes each epoch's logs to `metrics.jsonl` and `tensorboard/` in `run_dir`, scores with their protocol."""

    chief_only = True

    def __init__(self, run_dir: str | Path) -> None:
        super().__init__()
        self.run = RunFolder(run_dir)
        self.events = Events(self.run.tensorboard)

    def on_train_begin(self, logs: Logs | None = None) -> None:
        # A `Checkpoint` that resumes has already dropped the rows that it will log again.
        rows, step = read_metrics(self.run.metrics), self.model.step
        if rows and (step == 0 or rows[-1]["step"] > step):
            raise InputError(
                f"{self.run.metrics} is another run's log: it reaches step {rows[-1]['step']:,}, and this model is at "
                f"step {step:,}. Use a new run folder, or add rg.callbacks.Checkpoint to resume that run."
            )
        drop_rows_after(self.run.metrics, step)  # a line that a kill cut short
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

    Args:
        real: Vectors to draw behind the generated ones. Images do not use it.
        every: Steps between pictures. By default, each epoch.
    """

    chief_only = True

    def __init__(self, run_dir: str | Path, real: Labelled = None, every: int | None = None, seed: int = 0) -> None:
        super().__init__(every)
        self.run, self.seed = RunFolder(run_dir), seed
        real = unlabelled(real)
        self.real = None if real is None or is_image(real.shape[1:]) else subset(real, _POINTS)

    def act(self, logs: Logs) -> None:
        picture = pictures.picture(self.model.generate(self._latent()), self.real)
        path = self.run.samples / f"step-{self.model.step:09}.png"
        Destination(path, overwrite=True).write_bytes(pictures.png(picture))  # `marks.is_preview` knows it by name
        Events(self.run.tensorboard).image(self.model.step, "samples", picture)

    def _latent(self) -> Labelled:
        if not is_image(self.model.sample_shape):
            return self.model.latent(_POINTS, self.seed)
        if not self.model.classes:
            return self.model.latent(_GRID, self.seed)
        rows = np.arange(_CLASS_ROWS) * min(len(self.model.classes), _CLASS_ROWS) // _CLASS_ROWS
        return self.model.latent(_CLASS_ROWS**2, self.seed)[0], np.repeat(rows, _CLASS_ROWS)
