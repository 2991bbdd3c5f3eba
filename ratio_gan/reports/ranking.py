"""Which contender is best when each has its best rate, and how sure that is.

Settings that are numbers, such as rates and weights, are *tuned*. The others, such as the loss or the penalty, make up
a *contender*. Tukey's intervals hold for all pairs of cells at once, and so also for whichever cells turn out best.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ratio_gan.reports import comparisons, gaps
from ratio_gan.reports.study import Cell, Study, grouped, on_each_scale
from ratio_gan.reports.table import Sheet


class Standing(NamedTuple):
    """One contender.

    Attributes:
        best: The index of the row with its lowest mean.
        score: That row's mean.
        held_out: That of each seed's score in the row that the other seeds would choose, which does not flatter.
        low, high: Bounds on how far its true best lies above the leader's, in the form's terms.
    """

    best: int
    score: float
    held_out: float
    low: float
    high: float


def standings(form: gaps.Absolute, contenders: Sequence[Sequence[int]], level: float) -> list[Standing]:
    """Ranks contenders, given as rows of the form's table of cells × seeds. The leader comes first."""
    tested = form.tested
    means, margins = tested.mean(axis=1), comparisons.margins(tested, level)
    without_seed = tested.sum(axis=1, keepdims=True) - tested
    leader, *_ = ranked = sorted(map(np.array, contenders), key=lambda rows: means[rows].min())
    found = []
    for rows in ranked:
        # The gap between two minima is the largest over the leader's rows of the least over the other's.
        behind, margin = means[rows] - means[leader, None], margins[np.ix_(leader, rows)]
        low, high = (form.gap((behind + sign * margin).min(axis=1).max()) for sign in (-1, 1))
        held_out = tested[rows[without_seed[rows].argmin(axis=0)], np.arange(tested.shape[1])].mean()
        best = rows[means[rows].argmin()]
        found.append(Standing(best, form.score(means[best]), form.score(held_out), low, high))
    return found


def sheet(study: Study, score: str) -> Sheet | None:
    """The ranking as a table, or None if no two cells can be compared."""
    groups = on_each_scale(list(study.cells))
    tables = [(cells, *table) for cells in groups if (table := comparisons.complete(study, cells))]
    rows = [row for table in tables for row in _rows(study, *table, comparisons.LEVEL / len(tables))]
    if not rows:
        return None
    columns = ["Contender", "Best at", score, f"{score}, chosen by other seeds", "Behind by", "Verdict"]
    form = gaps.form_of(study.score)
    note = (
        f"By the {form.mean} of final {score} over seeds, lowest first. Behind by is a {1 - comparisons.LEVEL:.0%} "
        "interval for how far a contender truly lies above the leader, and all these intervals hold together."
    )
    if form is gaps.Relative and any(scores.min() < 0 for *_, scores in tables):
        note += " Some scores are negative, so all were raised by twice the lowest's size for those percentages."
    if any(row[1] for row in rows):
        note += (
            " Each stands at the best of the values that it was tried with, and the intervals allow for that choice. "
            "The score at the best flatters, and the one where other seeds chose does not."
        )
    else:
        columns, *rows = ([row[0], row[2], *row[4:]] for row in (columns, *rows))
    taken = {cell for _, cells, _ in tables for cell in cells}
    left_out = [cell for cell in study.cells if cell not in taken]
    if any(map(study.has_failed, left_out)):
        note += " A setting is left out if a seed diverged or has no finite score."
    if study.not_started or not all(map(study.has_failed, left_out)):
        note += " This is provisional: settings that lack seeds are left out, and one of them may be the best."
    return Sheet("ranking", "Ranking", note, columns, rows)


def _rows(study: Study, tried: list[Cell], cells: list[Cell], scores: np.ndarray, level: float) -> Iterator[list[Any]]:
    tuned = [axis for axis in study.axes if _is_tuned(tried, axis)]
    if len(grouped(cells, [axis for axis in study.axes if axis not in tuned])) == 1:
        tuned = []  # with nothing else to compare, the rates are the contenders
    contending = [axis for axis in study.axes if axis not in tuned]
    # A setting that goes with a tuned one belongs to no contender.
    fixed = [
        name for name in study.named if len(grouped(cells, [*contending, name])) == len(grouped(cells, contending))
    ]
    places = {cell: place for place, cell in enumerate(cells)}
    contenders = [[places[cell] for cell in one] for one in grouped(cells, contending)]
    form = gaps.form_of(study.score)(scores)
    for place, one in enumerate(standings(form, contenders, level)):
        cell = cells[one.best]
        interval = " to ".join(map(form.spelt, (one.low, one.high)))
        verdict = (interval, "behind" if one.low > 0 else "cannot tell") if place else (None, "leads")
        own = next(group for group in grouped(tried, contending) if cell in group)
        at = [study.label(cell, [axis]) + _edge(own, cell, axis) for axis in tuned if _is_tuned(own, axis)]
        yield [
            study.label(cell, dict.fromkeys([*contending, *fixed])),
            ", ".join(at) or None,
            one.score,
            one.held_out,
            *verdict,
        ]


def _is_tuned(cells: Sequence[Cell], axis: str) -> bool:
    values = {cell.value(axis) for cell in cells} - {None}
    return len(values) > 1 and all(type(value) in (int, float) for value in values)


def _edge(cells: Sequence[Cell], best: Cell, axis: str) -> str:
    """A best value at an end of the range suggests that a better one lies beyond."""
    values = {cell.value(axis) for cell in cells} - {None}
    return {min(values): " (lowest tried)", max(values): " (highest tried)"}.get(best.value(axis), "")
