"""What a run says while it trains."""

import contextlib
import statistics
import time
from collections.abc import Iterator

import keras
import numpy as np

from ratio_gan import callbacks, progress
from ratio_gan.callbacks.periodic import Logs
from ratio_gan.data.samples import is_image
from ratio_gan.model import RatioGAN
from ratio_gan.model.loop import Loop
from ratio_gan.runs.settings import Settings

_TIMED_STEPS, _TIMED_SECONDS = 5, 2.0  # the least of each behind the expected time


def describe(settings: Settings, gan: RatioGAN) -> str:
    """The choices that matter most, whether given or taken from the data."""
    networks = [
        f"{settings.network if is_image(gan.sample_shape) else 'dense'} of width {settings.width}",
        f"{gan.generator.count_params() + gan.discriminator.count_params():,} weights",
        gan.classes and f"conditional on {len(gan.classes)} classes",
        settings.init_from and f"starting from {settings.init_from}",
    ]
    training = [
        f"{settings.steps:,} steps of batch {settings.batch_size}",
        gan.replicas.count > 1 and f"{gan.replicas.count} replicas",
        f"rate {settings.learning_rate:g}",
        gan.augmentation and f"{settings.augment} augmentation",
        settings.mirror and "mirrored",
        settings.precision,
    ]
    game = [settings.loss, settings.generator_objective, gan.penalty]
    lines: dict[str, list] = {"Networks": networks, "Game": game, "Plan": training}
    return "\n".join(f"{title}: {', '.join(str(part) for part in parts if part)}" for title, parts in lines.items())


class Progress(keras.callbacks.Callback):
    """One bar for the whole run. Above it go the expected time, as soon as a few steps are timed, and each score."""

    order, chief_only = 2, True

    def __init__(self, steps: int, quality: callbacks.Quality | None) -> None:
        super().__init__()
        self.steps, self.quality = steps, quality
        self._ends: list[float] | None = []

    @contextlib.contextmanager
    def attach(self, loop: Loop) -> Iterator[None]:
        if step := self.model.step:
            print(f"Resuming at step {step:,}" if step < self.steps else f"Already at step {step:,}")
        with progress.bar("Training", self.steps, "step", step, leave=True) as self.bar:
            yield

    def on_train_batch_end(self, batch: int, logs: Logs) -> None:
        self.bar.set_postfix_str(f"D {logs['discriminator_loss']:.3f}, G {logs['generator_loss']:.3f}", refresh=False)
        self.bar.update(self.model.step - self.bar.n)
        if (ends := self._ends) is not None:
            ends.append(time.perf_counter())
            if len(ends) > _TIMED_STEPS and ends[-1] - ends[0] > _TIMED_SECONDS:
                self._ends = None
                self._forecast(statistics.median(np.diff(ends)))

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.quality and self.quality.scores and logs.keys() >= self.quality.scores.values.keys():
            progress.say(f"Step {self.model.step:,}: {self.quality.scores}")

    def _forecast(self, seconds_a_step: float) -> None:
        text = f"Expected time: {duration(seconds_a_step * (self.steps - self.model.step))} of training"
        if self.quality and (every := self.quality.every):
            scores = -(-self.steps // every) - self.model.step // every
            if seconds := self.quality.scorer.expected_seconds(scores):
                text += f" and {duration(seconds)} of scoring"
        progress.say(text)


def duration(seconds: float) -> str:
    size, unit = (1, "s") if seconds < 90 else (60, "min") if seconds < 2 * 3600 else (3600, "h")
    return f"{max(1, round(seconds / size)):,} {unit}"
