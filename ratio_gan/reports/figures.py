"""The curves of a report, each the mean over seeds."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from ratio_gan import pictures
from ratio_gan.reports.results import Run, Study, ended
from ratio_gan.reports.tables import TITLES

_PANELS = ("fid", "kid", "w1", "audit_js", "audit_mix_js", "audit_content_js", "discriminator_gap", "ratio_error")
_COLUMNS, _LABEL_LENGTH, _BANDED = 4, 40, 4


def all_of(study: Study) -> Iterator[tuple[str, bytes]]:
    """A title and a PNG for the losses at each weight, and for the weights of each loss that has several."""
    if not (names := [name for name in _PANELS if study.has(name)]):
        return
    for level, cells in study.by("level").items():
        lines = {cell.loss: study.cells[cell] for cell in cells}
        yield f"By loss, at {study.level_name} {level:g}", _draw(names, lines, list(study.by("loss")))
    for loss, cells in study.by("loss").items():
        if len(cells) > 1:
            lines = {f"λ = {cell.weight:g}": study.cells[cell] for cell in cells}
            yield f"By λ, for {loss}", _draw(names, lines, list(lines))


def _draw(names: Sequence[str], lines: Mapping[str, Sequence[Run]], palette: Sequence[str]) -> bytes:
    """A label's place in `palette` fixes its colour and its dashes."""
    rows = math.ceil(len(names) / _COLUMNS)
    figure, handles = Figure(figsize=(12, 3 * rows + 0.7), layout="constrained"), {}
    for index, name in enumerate(names):
        axes = figure.add_subplot(rows, math.ceil(len(names) / rows), index + 1)
        for label, runs in lines.items():
            steps, values = _aligned(runs, name)
            turn, place = divmod(palette.index(label), 10)
            style: dict = {
                "color": colormaps["tab10"](place),
                "linestyle": ("-", "--", ":")[turn % 3],
                "linewidth": 1.2,
            }
            [handles[label]] = axes.plot(steps, values.mean(axis=0), marker="." if len(steps) < 20 else "", **style)
            if len(lines) <= _BANDED:
                axes.fill_between(steps, values.min(axis=0), values.max(axis=0), color=style["color"], alpha=0.15, lw=0)
        low, high = axes.dataLim.intervaly
        axes.set(title=TITLES[name], xlabel="step", yscale="log" if 0 < 100 * low < high < math.inf else "linear")
        axes.locator_params(axis="x", nbins=5)
        axes.grid(alpha=0.3)
    labels = [label if len(label) <= _LABEL_LENGTH else f"{label[:_LABEL_LENGTH]}…" for label in handles]
    columns = min(7, 110 // (max(map(len, labels)) + 4))
    figure.legend(handles.values(), labels, loc="outside lower center", ncols=columns, frameon=False)
    return pictures.png(figure)


def _aligned(runs: Sequence[Run], name: str) -> tuple[list[int], np.ndarray]:
    """Seeds × steps, at the steps that all have. A curve thus ends where its first seed diverged."""
    curves = [run.curve(name) for run in ended(runs)]
    steps = sorted(set(curves[0]).intersection(*curves))
    return steps, np.array([[curve[step] for step in steps] for curve in curves])
