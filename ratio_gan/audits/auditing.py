"""What a generator misses, over-produces and copies."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ratio_gan import formats, marks, pictures, spaces
from ratio_gan.audits.critic import Critic
from ratio_gan.metrics.neighbours import squared_distances
from ratio_gan.ratios.divergences import Divergences
from ratio_gan.samples import Batch, Samples, chunks
from ratio_gan.sampling import Sampler
from ratio_gan.storage.destinations import Destination

SHOWN = 100
_COMPARED, _PAIRS, _POINTS = 200, 40, 2000
RECORD, PICTURE = "audit.json", "audit.png"


@dataclasses.dataclass(frozen=True)
class AuditResult:
    """A critic's held-out view of a generator, with r = generated / real.

    Attributes:
        protocol: The critic's architecture, start, steps and sample counts. Compare only audits that share it.
        real, generated: The samples that were judged.
        real_indices: Where each of `real` stands in the data.
        real_log_ratio, generated_log_ratio: Each sample's log r, from the critic that never saw it.
        nearest: For the first generated samples, the closest sample in all the data.
        closeness: The median distance from a generated sample to the data, over that from a real sample to the
            rest of the data. Near 0 means copying.
    """

    divergences: Divergences
    protocol: dict[str, Any]
    space: spaces.Space
    real: np.ndarray
    generated: np.ndarray
    real_indices: np.ndarray
    real_log_ratio: np.ndarray
    generated_log_ratio: np.ndarray
    nearest: np.ndarray
    closeness: float | None

    def least_covered(self, count: int = SHOWN) -> np.ndarray:
        """The indices, in the data, of the real samples with the lowest r."""
        return self.real_indices[self._lowest(count)]

    def _lowest(self, count: int) -> np.ndarray:
        return np.argsort(self.real_log_ratio, kind="stable")[:count]

    def over_produced(self, count: int = SHOWN) -> np.ndarray:
        """The generated samples with the highest r."""
        return self.generated[np.argsort(-self.generated_log_ratio, kind="stable")[:count]]

    def as_dict(self) -> dict[str, Any]:
        found = {**self.divergences.as_dict(), "closeness": self.closeness, **self.protocol}
        return {**found, "least_covered": self.least_covered().tolist() if self.real_log_ratio.any() else []}

    def __str__(self) -> str:
        start = "" if self.protocol["critic"] == "table" else " from {critic_start} weights"
        counts = "{critic_real_count:,} real against {critic_generated_count:,} generated"
        critic = f"Critic: {{critic}}{start}, up to {{critic_steps:,}} steps, {counts}".format(**self.protocol)
        copying = (
            f"Samples lie {self.closeness or 0:.2f} times as far from the data as real ones do. Near 0 means copying."
        )
        return "\n".join([critic, str(self.divergences), *([] if self.closeness is None else [copying])])

    def plot(self) -> Figure:
        figure = Figure(figsize=(12.6, 4.6), layout="constrained")
        missed = self.real[self._lowest(SHOWN)]
        pairs = np.stack([self.generated[:_PAIRS], self.nearest[:_PAIRS]], axis=1).reshape(-1, *self.real.shape[1:])
        panels = {"Real, least covered": missed, "Generated, most over-produced": self.over_produced()}
        if not self.real_log_ratio.any():
            panels = {"Real (no difference found)": self.real[:SHOWN], "Generated": self.generated[:SHOWN]}
        if isinstance(self.space, spaces.Pixels):
            sheets = {title: pictures.grid(images) for title, images in panels.items()}
            _show(figure, {**sheets, "Pairs: a sample, then the nearest real image": pictures.grid(pairs, 8)})
        else:
            _show(figure, {title: self.space.picture(rows, self.real[:_POINTS]) for title, rows in panels.items()})
        return figure

    def save(self, folder: str | Path, *, overwrite: bool = False, **extra: Any) -> None:
        """Writes audit.json, with any `extra` entries, and audit.png. Only `overwrite` replaces a user's files."""
        with Destination(folder, marks.AUDIT, overwrite).writing() as draft:
            (draft / PICTURE).write_bytes(pictures.png(self.plot()))
            (draft / RECORD).write_text(json.dumps({"format_version": formats.AUDIT, **extra, **self.as_dict()}) + "\n")


def audit(
    generated: Sampler | np.ndarray,
    real: Samples,
    critic: Critic = Critic(),  # noqa: B008 (it is frozen)
    space: spaces.Space | None = None,
) -> AuditResult:
    """Fits a critic between a generator, or a set of samples, and the real data.

    A conditional generator needs a tuple of the data and its labels. A sample of the wrong class then counts as a flaw.
    `space` says what a set of samples is, where its looks would mislead.
    """
    pool, data = critic.pool(real, generated, space), Batch.of(real, labelled=False).values
    log_ratio = critic.log_ratio(pool)
    (top, bottom), (top_log_ratio, bottom_log_ratio) = pool.sides(pool.rows), pool.sides(log_ratio)
    nearest, closeness = _copying(top[:_COMPARED], pool.real_indices[:_COMPARED], data, pool.space, critic.mirror)
    return AuditResult(
        Divergences.of(pool, log_ratio),
        critic.protocol(pool),
        pool.space,
        bottom,
        top,
        pool.real_indices,
        bottom_log_ratio,
        top_log_ratio,
        pool.space.stored(data[nearest]),
        closeness,
    )


def _copying(
    generated: np.ndarray, own: np.ndarray, data: np.ndarray, space: spaces.Space, mirror: bool
) -> tuple[np.ndarray, float | None]:
    """The index of each generated sample's closest in the data, and `closeness`. `own` indexes real samples."""

    def flat(rows: np.ndarray) -> np.ndarray:
        return space.encode(space.stored(rows)).reshape(len(rows), -1)

    queries, count = np.concatenate([flat(generated), flat(data[own])]), len(generated)
    centre = np.median(queries.astype(np.float64), axis=0)

    def distances_to(rows: np.ndarray) -> np.ndarray:
        return np.sqrt(np.concatenate([block for _, block in squared_distances(queries - centre, flat(rows) - centre)]))

    best, where, start = np.full(len(queries), np.inf), np.zeros(len(queries), int), 0
    for chunk in chunks(data, max_rows=20_000):
        distances = distances_to(chunk)
        # A real sample is not its own neighbour, and neither is a copy of it.
        is_own = distances[count:] == 0
        if mirror:
            distances = np.minimum(distances, distances_to(chunk[:, :, ::-1]))
        distances[count:][is_own] = np.inf
        where = np.where(distances.min(axis=1) < best, start + distances.argmin(axis=1), where)
        best, start = np.minimum(best, distances.min(axis=1)), start + len(chunk)
    return where[:count], float(np.median(best[:count]) / np.median(best[count:])) if np.isfinite(best).all() else None


def _show(figure: Figure, sheets: dict[str, Image.Image]) -> None:
    for axes, (title, sheet) in zip(figure.subplots(1, len(sheets)), sheets.items(), strict=True):
        axes.imshow(sheet.convert("RGB"))
        axes.set_title(title)
        axes.set_axis_off()
