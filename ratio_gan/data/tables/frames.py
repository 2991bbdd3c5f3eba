"""Arrays and data frames as matrices of numbers, with columns matched by name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ratio_gan.errors import InputError, suggest


def labels(table: Any) -> list[Any] | None:
    """The columns of a dict or of a pandas, Polars or Arrow frame. An array has none."""
    if isinstance(table, Mapping):
        return list(table)
    found = getattr(table, "column_names", getattr(table, "columns", None))
    return None if found is None else list(found)


def matches(name: str, among: Sequence[Any]) -> list[int]:
    """The positions of the columns of this name or, failing that, of this name in another letter case."""
    exact = [index for index, label in enumerate(among) if str(label) == name]
    return exact or [index for index, label in enumerate(among) if _folded(str(label)) == _folded(name)]


def find(name: str, among: Sequence[Any], whose: str) -> int:
    found, known = matches(name, among), [str(label) for label in among]
    if len(found) > 1:
        raise InputError(f"There are {len(found)} columns named {name!r} in {whose}. Rename them.")
    if not found:
        listing = ", ".join(map(repr, known[:30])) + (", ..." if len(known) > 30 else "")
        raise InputError(f"There is no column {name!r} in {whose}.{suggest(name, known)} Its columns are {listing}.")
    return found[0]


def shared_names(numerator: Any, denominator: Any) -> list[str] | None:
    """The names of the columns, which must be the same on both sides if both have names."""
    top, bottom = labels(numerator), labels(denominator)
    if top is not None and bottom is not None:
        for label in bottom:
            find(str(label), top, "the numerator")
    named = bottom if top is None else top
    return None if named is None else [str(label) for label in named]


def as_matrix(table: Any, names: Sequence[str] | None, whose: str, width: int | None = None) -> np.ndarray:
    """Finite float64 rows: the named columns of a frame, or all the columns of an array or where there are no names."""
    if (own := labels(table)) is None:
        array = np.ma.atleast_1d(table)
        if array.ndim > 2:
            raise InputError(f"The shape of {whose} must be (rows, columns), not {array.shape}.")
        columns = dict(enumerate(array.T if array.ndim == 2 else [array]))
    else:
        chosen = [find(name, own, whose) for name in (map(str, own) if names is None else names)]
        columns = {own[index]: table[own[index]] for index in chosen}
    expected = width if names is None else len(names)
    if not columns or expected not in (None, len(columns)):
        raise InputError(f"There are {len(columns)} columns in {whose}, and {expected or 'at least 1'} must be given.")
    numbers = [as_numbers(values, label, whose) for label, values in columns.items()]
    if len({len(column) for column in numbers}) > 1:
        raise InputError(f"The columns of {whose} differ in length.")
    return np.stack(numbers, axis=1) + 0.0  # −0 becomes 0


def as_numbers(values: Any, label: Any, whose: str, first_row: int = 1) -> np.ndarray:
    """One column as float64, or an error that names the first cell that is not a finite number."""
    cells = np.asarray(values).ravel()
    if np.ma.is_masked(values):
        cells = np.array(values.tolist())
    if cells.dtype.kind in "cmM":
        raise InputError(f"Column {label!r} of {whose} holds {cells.dtype}. Turn it into real numbers.")
    numbers = cells.astype(np.float64) if cells.dtype.kind in "buif" else np.array([_number(cell) for cell in cells])
    if len(bad := np.flatnonzero(~np.isfinite(numbers))):
        raise bad_cell(cells[bad[:1]].tolist()[0], first_row + bad[0], label, whose)
    return numbers


def bad_cell(cell: Any, row: int, label: Any, whose: str) -> InputError:
    is_missing = cell is None or str(cell).strip() in ("", "nan", "<NA>")
    found = "is empty" if is_missing else f"holds {str(cell)[:60]!r}, which is not a finite number"
    return InputError(
        f"In {whose}, row {row:,} of column {label!r} {found}. Rows count from 1, below any header. "
        "Repair the cell, or leave that row or column out."
    )


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan


def _folded(name: str) -> str:
    return name.strip().casefold()
