"""Runs that are reported on together, in cells that differ by more than their seeds."""

import dataclasses
import functools
import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from ratio_gan.storage.folder import Outcome, RunFolder

SCORING = ("features", "real_count", "generated_count")  # a score's protocol


class Cell(NamedTuple):
    """What runs share if they differ by seed alone.

    Attributes:
        weight: λ.
        effective: Its effective weight, where the loss and the penalty have one.
        level: Whichever of the two the sweep held equal across losses.
        variant: Its value of each other setting that differs within the study, as pairs of a name and a value.
        scale: Its data and how it was scored. Scores on different scales are never compared.
    """

    loss: str
    weight: float
    effective: float | None
    level: float
    variant: tuple[tuple[str, Hashable], ...] = ()
    scale: Hashable = None

    def value(self, name: str) -> Any:
        """Its `"loss"`, its `"level"`, or its value of a setting in `variant`."""
        return getattr(self, name) if name in ("loss", "level") else dict(self.variant)[name]


def grouped(cells: Iterable[Cell], names: Sequence[str]) -> list[list[Cell]]:
    """The cells in groups that agree on these settings."""
    groups: dict[tuple, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(tuple(map(cell.value, names)), []).append(cell)
    return list(groups.values())


def on_each_scale(cells: Sequence[Cell]) -> list[list[Cell]]:
    return [[cell for cell in cells if cell.scale == scale] for scale in dict.fromkeys(one.scale for one in cells)]


def written(value: Any) -> str:
    return "–" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


@dataclasses.dataclass(frozen=True)
class Run:
    folder: RunFolder
    cell: Cell
    seed: int
    rows: list[dict[str, Any]]
    outcome: Outcome | None
    _curves: dict[str, dict[int, float]] = dataclasses.field(default_factory=dict, init=False)

    @property
    def status(self) -> str:
        return "unfinished" if self.outcome is None else "diverged" if self.outcome.diverged else "finished"

    def curve(self, name: str) -> dict[int, float]:
        """A logged value by step. One that was not finite is infinite here, so that no mean passes over it."""
        if name not in self._curves:
            values = ((row["step"], row[name]) for row in self.rows if name in row)
            self._curves[name] = {step: math.inf if value is None else value for step, value in values}
        return self._curves[name]

    def final(self, name: str) -> float | None:
        """A logged value at the last step, or None unless the run finished."""
        return self.curve(name).get(self.outcome.step) if self.outcome and not self.outcome.diverged else None

    def best(self, name: str, by: str) -> float | None:
        """A logged value at the step where `by` was lowest. A run that diverged later has one too."""
        scores = self.curve(by)
        return self.curve(name).get(min(scores, key=scores.__getitem__)) if scores else None


def ended(runs: Sequence[Run]) -> Sequence[Run]:
    """The runs that finished or diverged, or all if none has."""
    return [run for run in runs if run.outcome] or runs


@dataclasses.dataclass(frozen=True)
class Study:
    """Runs by their cells.

    Attributes:
        shared: The settings, inputs and protocols on which all agree.
        level_name: What `Cell.level` is.
        axes: As few settings as tell the cells apart. Any other that differs goes with these.
        named: The settings that stand beside the loss and λ in each table: the axes, and others that a user chose.
        not_started: The folders' names of the runs that the sweep has yet to begin.
    """

    title: str
    cells: dict[Cell, list[Run]]
    shared: dict[str, Any]
    level_name: str
    axes: list[str]
    named: list[str]
    not_started: list[str]

    @functools.cached_property
    def runs(self) -> list[Run]:
        return [run for runs in self.cells.values() for run in runs]

    @functools.cached_property
    def score(self) -> str | None:
        """The one by which runs are compared."""
        return next((name for name in ("kid", "w1", "detection") if self.has(name)), None)

    @functools.cached_property
    def _telling(self) -> list[str]:
        game = [name for name in ("loss", "level") if not self.named or len(grouped(self.cells, [name])) > 1]
        return [*game, *self.named]

    def has(self, name: str) -> bool:
        return any(run.curve(name) for run in self.runs)

    def has_failed(self, cell: Cell) -> bool:
        """Whether any of its seeds diverged, or ended with a score that is not finite."""
        return any(run.status == "diverged" or run.final(self.score or "") == math.inf for run in self.cells[cell])

    def along(self, axis: str) -> list[list[Cell]]:
        """The groups of cells that differ on this axis alone."""
        return grouped(self.cells, [name for name in self.axes if name != axis])

    def heading(self, name: str) -> str:
        return self.level_name if name == "level" else name

    def label(self, cell: Cell, names: Iterable[str] | None = None) -> str:
        """The cell's values of these settings, or else of all that say which cell it is."""
        names = self._telling if names is None else names
        return ", ".join(f"{self.heading(name)} {written(cell.value(name))}".removeprefix("loss ") for name in names)

    def __str__(self) -> str:
        statuses = [run.status for run in self.runs] + ["not started"] * len(self.not_started)
        return "Runs: " + ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses))) + "."
