"""What the runs of a sweep found, once it is certain that they can be compared."""

import dataclasses
import functools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ratio_gan import catalogue, formats
from ratio_gan.audits import records
from ratio_gan.errors import InputError
from ratio_gan.reports.accounts import Account
from ratio_gan.storage.folder import Outcome, RunFolder, SweepFolder

_SCORING = ("features", "real_count", "generated_count")
_SCORES = ("fid", "kid", "kid_error", "precision", "recall", "density", "coverage")
_AUDITING = (
    "critic",
    "critic_start",
    "critic_learning_rate",
    "critic_steps",
    "critic_real_count",
    "critic_generated_count",
)


class Cell(NamedTuple):
    """What runs share if they differ by seed alone.

    Attributes:
        weight: λ.
        effective: Its effective weight, where the loss and the penalty have one.
        level: Whichever of the two the sweep held equal across losses.
    """

    loss: str
    weight: float
    effective: float | None
    level: float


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
        """By step. A value that was not finite is infinite here, so that no mean passes over it."""
        if name not in self._curves:
            values = ((row["step"], row[name]) for row in self.rows if name in row)
            self._curves[name] = {step: math.inf if value is None else value for step, value in values}
        return self._curves[name]

    def final(self, name: str) -> float | None:
        """None unless the run finished."""
        return self.curve(name).get(self.outcome.step) if self.outcome and not self.outcome.diverged else None

    def best(self, name: str, by: str) -> float | None:
        """At the step where `by` was lowest. A run that diverged later has one too."""
        scores = self.curve(by)
        return self.curve(name).get(min(scores, key=scores.__getitem__)) if scores else None


def ended(runs: Sequence[Run]) -> Sequence[Run]:
    """Those that finished or diverged, or all if none has."""
    return [run for run in runs if run.outcome] or runs


@dataclasses.dataclass(frozen=True)
class Study:
    """Comparable runs.

    Attributes:
        shared: Their settings and inputs, and the protocols of their scores and audits.
        level_name: What `Cell.level` is.
    """

    title: str
    cells: dict[Cell, list[Run]]
    shared: dict[str, Any]
    level_name: str

    @functools.cached_property
    def runs(self) -> list[Run]:
        return [run for runs in self.cells.values() for run in runs]

    @functools.cached_property
    def score(self) -> str | None:
        """The one by which runs are compared."""
        return next((name for name in ("kid", "w1", "detection") if self.has(name)), None)

    def has(self, name: str) -> bool:
        return any(run.curve(name) for run in self.runs)

    def by(self, field: str) -> dict[Any, list[Cell]]:
        """The cells of each `"loss"` or each `"level"`."""
        groups: dict[Any, list[Cell]] = {}
        for cell in self.cells:
            groups.setdefault(getattr(cell, field), []).append(cell)
        return groups

    def __str__(self) -> str:
        statuses = [run.status for run in self.runs]
        return "Runs: " + ", ".join(f"{statuses.count(status)} {status}" for status in sorted(set(statuses))) + "."


def read(folder: SweepFolder | RunFolder) -> Study:
    if not (folders := folder.runs()):
        other = (
            "one run, give it as --run_dir" if isinstance(folder, SweepFolder) else "a sweep, give it as --sweep_dir"
        )
        raise InputError(f"{folder.path} holds no run. If it is {other}.")
    record = folder.read_record() if isinstance(folder, SweepFolder) else None
    is_effective = bool(record and record["shared"]["--equal"] == "effective")
    accounts = {one: Account.read(one) for one in folders}
    steps = max(account.steps for account in accounts.values())
    runs = _under_one_critic([_run(one, account, is_effective, steps) for one, account in accounts.items()])

    order = list(catalogue.NAMED)
    runs.sort(key=lambda run: (run.cell.level, [*order, run.cell.loss].index(run.cell.loss), run.cell.loss, run.seed))
    cells: dict[Cell, list[Run]] = {}
    firsts: dict[tuple[Cell, int], Run] = {}
    for run in runs:
        if (twin := firsts.setdefault((run.cell, run.seed), run)) is not run:
            raise InputError(f"{twin.folder.path} and {run.folder.path} are one run twice. Move one away.")
        cells.setdefault(run.cell, []).append(run)
    shared = _agreed((run, facts) for run in runs for facts in _facts(run, accounts[run.folder]))
    level_name = "effective weight" if is_effective else "λ"
    return Study(folder.path.resolve().name, cells, {"steps": steps, **shared}, level_name)


def _run(folder: RunFolder, account: Account, is_effective: bool, steps: int) -> Run:
    """A run that finished short of the others' `steps` has yet to be extended, and so counts as unfinished."""
    game, outcome = account.game, folder.read_outcome()
    level = game["effective"] if is_effective and game["effective"] is not None else game["weight"]
    cell = Cell(game["loss"], game["weight"], game["effective"], level)
    rows = _with_audit(folder, _under_last_protocol(account.rows), account.inputs.get("data"))
    has_ended = outcome and (outcome.diverged or outcome.step == steps)
    return Run(folder, cell, game["seed"], rows, outcome if has_ended else None)


def _under_last_protocol(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Release 0.1.0 scored a mirrored run against unmirrored data. If it was resumed, the later scores count."""
    last = next((row["features"] for row in reversed(rows) if "features" in row), None)
    return [row if row.get("features", last) == last else _without(row, (*_SCORING, *_SCORES)) for row in rows]


def _under_one_critic(runs: list[Run]) -> list[Run]:
    """Release 0.1.0 had other critics, and no p-value. If its sweep was extended, the later audits count."""
    current = {row["critic"] for run in runs for row in run.rows if "audit_p_value" in row}

    def kept(row: dict[str, Any]) -> dict[str, Any]:
        is_old = current and "critic" in row and row["critic"] not in current
        return _without(row, [name for name in row if name.startswith(("audit_", "critic"))]) if is_old else row

    return [dataclasses.replace(run, rows=[kept(row) for row in run.rows]) for run in runs]


def _without(row: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name not in names}


def _with_audit(folder: RunFolder, rows: list[dict[str, Any]], data: str | None) -> list[dict[str, Any]]:
    """A run that made no audits as it went takes the `audit` command's, if that was against its own data."""
    path = folder.audit / records.RECORD
    if not path.exists() or any("audit_js" in row for row in rows):
        return rows
    try:
        audit = json.loads(path.read_bytes())
        formats.check(audit["format_version"], formats.AUDIT, str(path))
        if "detection" in audit:  # a table's, which has no divergences
            return rows
        names = ["kl", "js", "total_variation", *_part(audit, ("mix_js", "content_js", "p_value", "copied_share"))]
        found = {f"audit_{name}": audit[name] for name in names} | _part(audit, _AUDITING)
    except (json.JSONDecodeError, KeyError) as error:
        raise InputError(f"{path} is damaged. Delete it, or audit the run again.") from error
    return [row | found if (row["step"], data) == (audit.get("step"), audit.get("data")) else row for row in rows]


def _facts(run: Run, account: Account) -> list[Mapping[str, Any]]:
    """All that must be the same in every run that states it."""
    measured = (row for row in run.rows if "features" in row or "critic" in row)
    return [account.inputs, *(_part(row, (*_SCORING, *_AUDITING)) for row in measured), account.settings]


def _agreed(statements: Iterable[tuple[Run, Mapping[str, Any]]]) -> dict[str, Any]:
    first: dict[str, tuple[Run, Any]] = {}
    for run, facts in statements:
        for name, value in facts.items():
            other, known = first.setdefault(name, (run, value))
            if known != value:
                raise InputError(
                    f"These runs cannot share a table: {name} is {known} in {other.folder.path} and {value} in "
                    f"{run.folder.path}. Bring them into line, or report on them from separate folders."
                )
    return {name: value for name, (_, value) in first.items()}


def _part(row: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: row[name] for name in names if name in row}
