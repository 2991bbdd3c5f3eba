"""The tables of a report."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ratio_gan.audits.records import describe_critic
from ratio_gan.reports import comparisons, gaps, ranking
from ratio_gan.reports.study import SCORING, Cell, Run, Study, ended, grouped, written
from ratio_gan.reports.table import Sheet, Spread

TITLES = {
    "fid": "FID",
    "kid": "KID",
    "w1": "W₁",
    "detection": "Detection",
    "nearer": "Nearer",
    "precision": "Precision",
    "recall": "Recall",
    "density": "Density",
    "coverage": "Coverage",
    "modes": "Modes covered",
    "near_mode": "Share near a mode",
    "ratio_error": "Ratio error",
    "ratio_variance": "Ratio variance",
    "discriminator_gap": "Gap",
    "audit_js": "Audited JS",
    "audit_mix_js": "Audited JS of the mix",
    "audit_content_js": "Audited JS of content",
    "audit_kl": "Audited KL",
    "audit_total_variation": "Audited TV",
    "audit_copied_share": "Share of copies",
}
_KEY = ("Loss", "λ", "Effective weight")
_SCORED = "Features: {features}, {real_count:,} real against {generated_count:,} generated."
_SCORED_APART = "These runs were not all scored alike: see what differs."
_AUDITED = (
    "Lower bounds at the last step. {critic} "
    "JS is at most 0.693 and TV at most 1. 0 means that this critic found no difference. Copies of the data "
    "lower every bound."
)
_LEAST_POINTS = 4


def all_of(study: Study) -> Iterator[Sheet]:
    """Every table for which the runs have values."""
    if study.score and len(study.cells) > 1 and (ranked := ranking.sheet(study, TITLES[study.score])):
        yield ranked
    yield _outcomes(study)
    if study.not_started:
        rows = [[name] for name in study.not_started]
        yield Sheet("not_started", "Not started", "The sweep's last command asked for these too.", ["Folder"], rows)
    if any(cell.variant for cell in study.cells):
        yield _differing(study)
    for name in filter(study.has, ("fid", "kid", "w1", "detection")):
        scored = _SCORED.format(**study.shared) if study.shared.keys() >= {*SCORING} else _SCORED_APART
        note = (
            f"{scored} Best is each run's lowest, diverged runs included. It is chosen on "
            "the scores themselves, so it flatters."
        )
        columns = {"Final": _final(name), "Best": _best(name, name)}
        columns |= {"Nearer, final": _final("nearer")} if name == "detection" else {}
        yield _by_cell(study, name, TITLES[name], note, columns)
    if study.score and len(study.cells) > 1:
        yield _differences(study, TITLES[study.score])
    if study.has("precision"):
        columns = {TITLES[name]: _final(name) for name in ("precision", "recall", "density", "coverage")}
        yield _by_cell(study, "prdc", "Fidelity and diversity", "At the last step. Higher is better.", columns)
    if study.has("modes"):
        columns = {TITLES[name]: _final(name) for name in ("modes", "near_mode")}
        yield _by_cell(study, "modes", "Modes", "At the last step, of 10,000 samples. Higher is better.", columns)
    if study.has("discriminator_gap"):
        yield _online(study)
    if study.has("audit_js"):
        columns = {
            title: _final(name) for name, title in TITLES.items() if name.startswith("audit") and study.has(name)
        }
        differs = any(name.startswith("critic") for name, _ in study.runs[0].cell.variant)
        critic = "The critics differ, and only like may be compared." if differs else describe_critic(study.shared)
        yield _by_cell(study, "audit", "Audited divergences", _AUDITED.format(critic=critic), columns)
    if study.score and study.has("ratio_error"):
        yield _agreement(study, study.score)


def each_run(study: Study) -> Sheet:
    names = [name for name in TITLES if study.has(name)]
    rows = [
        [
            run.folder.path.name,
            *_key(study, run.cell),
            run.seed,
            run.status,
            run.outcome and run.outcome.step,
            *map(run.final, names),
        ]
        for run in study.runs
    ]
    return Sheet(
        "runs",
        "Each run",
        "",
        ["Folder", *_KEY, *study.named, "Seed", "Status", "Step", *map(TITLES.__getitem__, names)],
        rows,
    )


def settings(study: Study) -> Sheet:
    rows = [[name, str(value)] for name, value in study.shared.items() if value is not None]
    return Sheet("settings", "Settings", "Every run has these.", ["Setting", "Value"], rows)


def _key(study: Study, cell: Cell) -> list[Any]:
    return [*cell[:3], *map(cell.value, study.named)]


def _differing(study: Study) -> Sheet:
    rows = []
    for name, _ in study.runs[0].cell.variant:
        alike = grouped(study.cells, [name])
        # Name an axis that decides this setting, if a single one does.
        causes = [
            axis for axis in study.axes if len(grouped(study.cells, [axis, name])) == len(grouped(study.cells, [axis]))
        ]
        for cells in alike:
            where = [study.label(one[0], causes[:1]) for one in grouped(cells, causes[:1])]
            rows.append([name, written(cells[0].value(name)), None if name in study.axes else "; ".join(where) or None])
    note = "Besides loss, λ and seed. A setting that goes with another cannot be told apart from it by these runs."
    return Sheet("differing", "What differs", note, ["Setting", "Value", "Goes with"], rows)


def _final(name: str) -> Callable[[Run], float | None]:
    return functools.partial(Run.final, name=name)


def _best(name: str, by: str) -> Callable[[Run], float | None]:
    return functools.partial(Run.best, name=name, by=by)


def _by_cell(
    study: Study, name: str, title: str, note: str, columns: Mapping[str, Callable[..., float | None]]
) -> Sheet:
    rows = [
        [*_key(study, cell), *(Spread.of([value(run) for run in ended(runs)]) for value in columns.values())]
        for cell, runs in study.cells.items()
    ]
    return Sheet(name, title, note, [*_KEY, *study.named, *columns], rows)


def _outcomes(study: Study) -> Sheet:
    def listed(runs: list[Run], status: str) -> str | None:
        chosen = [run for run in runs if run.status == status]
        steps = [f" at step {run.outcome.step:,}" if run.outcome and run.outcome.diverged else "" for run in chosen]
        return ", ".join(f"{run.seed}{step}" for run, step in zip(chosen, steps, strict=True)) or None

    note = (
        "Figures in the other tables are a mean ± one standard deviation over these training seeds, and final ones "
        "are over the finished seeds alone. The effective weight is how strongly λ holds this loss's ratio near 1."
    )
    statuses = ("finished", "diverged", "unfinished")
    rows = [[*_key(study, cell), *(listed(runs, status) for status in statuses)] for cell, runs in study.cells.items()]
    return Sheet("outcomes", "Runs", note, [*_KEY, *study.named, *(f"Seeds {status}" for status in statuses)], rows)


def _online(study: Study) -> Sheet:
    names = [name for name in ("ratio_error", "ratio_variance", "discriminator_gap") if study.has(name)]
    columns = {f"{TITLES[name]}, final": _final(name) for name in names}
    if score := study.score:
        columns |= {f"{TITLES[name]}, at best": _best(name, score) for name in names[:2]}
    note = (
        "The training discriminator's mean of |r − 1| and of (r − 1)² on real samples, and the gap between its two "
        "mean outputs. The penalty flattens them, so compare them only at equal effective weight. "
        "At best is at the step of the best score."
    )
    return _by_cell(study, "online", "Online readings", note, columns)


def _differences(study: Study, score: str) -> Sheet:
    compared, label = comparisons.compare(study), functools.cache(study.label)
    found = sorted((one for one in compared if one.p < comparisons.LEVEL), key=lambda one: -one.difference)
    note = "Nothing can be compared yet: that takes two settings with two finished seeds in common and no divergence."
    if compared:
        form = gaps.form_of(study.score)
        verb, needed = "exceeds" if len(found) < 2 else "exceed", np.median([one.needed for one in compared])
        typical = np.median([abs(final) for run in study.runs if (final := run.final(study.score or "")) is not None])
        power = (
            f"A typical pair must differ by {needed:.2g} in {score} for that, so smaller differences may well exist."
            if needed < 10 * typical or form is gaps.Absolute
            else "With so few runs, even a tenfold difference could pass unseen. Add seeds."
        )
        taken = {cell for one in compared for cell in (one.better, one.worse)}
        with_rivals = {cell for cells in comparisons.rivals(study) for cell in cells}
        left_out = [label(cell) for cell in study.cells if cell in with_rivals and cell not in taken]
        note = (
            f"{len(found) or 'None'} of {len(compared)} differences in final {score} {verb} the noise between seeds. "
            f"Runs that differ in one setting are compared by Tukey's test on {form.values}, "
            f"paired by seed. p is corrected for all the comparisons and must be below {comparisons.LEVEL}. {power}"
        ) + f" Left out for a divergence or missing seeds: {'; '.join(left_out)}." * bool(left_out)
    rows = [[label(one.better), label(one.worse), one.difference, one.seeds, one.p] for one in found]
    columns = ["Better", "Worse", f"Difference in {score}", "Seeds", "p"]
    return Sheet("differences", "Differences beyond seed noise", note, columns, rows)


def _agreement(study: Study, score: str) -> Sheet:
    def correlation(pairs: list[tuple[float | None, float | None]]) -> float | None:
        known = np.array([pair for pair in pairs if None not in pair])
        is_defined = len(known) >= _LEAST_POINTS and (known != known[0]).any(axis=0).all()
        return comparisons.rank_correlation(*known.T) if is_defined else None

    def along(run: Run, name: str) -> float | None:
        readings = run.curve(name)
        return correlation([(value, readings.get(step)) for step, value in run.curve(score).items()])

    def across(name: str, some: list[Run]) -> float | None:
        return correlation([(run.final(score), run.final(name)) for run in some])

    runs = [run for run in study.runs if run.curve("ratio_error")]
    by_weight: dict[tuple, list[Run]] = {}
    for run in runs:
        by_weight.setdefault((run.cell.effective, run.cell.scale), []).append(run)
    rows = [
        [
            TITLES[name],
            Spread.of([along(run, name) for run in runs]),
            Spread.of([across(name, one) for one in by_weight.values()]),
        ]
        for name in filter(study.has, ("ratio_error", "audit_js", "audit_mix_js", "audit_content_js"))
    ]
    note = (
        f"Spearman's rank correlation with {TITLES[score]}, on the {len(runs)} runs whose loss has a ratio. 1 means "
        "that the reading orders generators as the score does. It is taken over the scored steps of each run, and over "
        f"the final generators of each effective weight, wherever there are {_LEAST_POINTS} or more."
    )
    columns = ["Reading", "Within a run", "Within an effective weight"]
    return Sheet("agreement", "Do the readings follow the score?", note, columns, rows)
