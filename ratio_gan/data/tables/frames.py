"""Arrays and data frames as columns, which are matched by name."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ratio_gan.data.tables import cells
from ratio_gan.errors import InputError, suggest

_ROW_INDEX = re.compile(r"\s*|__index_level_\d+__|Unnamed: \d+")
_KEY_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|index|key))|.*[a-z](Id|ID)")
_LEAST_ROWS = 10


@dataclasses.dataclass(frozen=True)
class Frame:
    """Columns of equal length, which are converted only when they are asked for.

    Attributes:
        names: None for a plain array, whose columns go by position.
        whose: What messages call it.
        first_row: The number by which they call its first row.
    """

    names: list[str] | None
    columns: Sequence[Any]
    whose: str
    first_row: int = 1

    @classmethod
    def of(cls, table: Any, whose: str) -> Self:
        """From an array, a dict, or a pandas, Polars or Arrow frame."""
        if isinstance(table, cls):
            return table
        labels = (
            list(table)
            if isinstance(table, Mapping)
            else getattr(table, "column_names", getattr(table, "columns", None))
        )
        if labels is None and getattr(getattr(table, "dtype", None), "names", None):
            labels = table.dtype.names
        if labels is not None:
            columns = [table[label] for label in labels]
            if len({len(column) for column in columns}) > 1:
                raise InputError(f"The columns of {whose} differ in length.")
            return cls([str(label) for label in labels], columns, whose)
        array: Any = np.ma.atleast_1d(table)
        if array.ndim > 2 or array.dtype.kind == "c":
            raise InputError(f"{whose.capitalize()} must be real (rows, columns), not {array.dtype} of {array.shape}.")
        array = array if np.ma.is_masked(array) else array.data
        return cls(None, list(array.T) if array.ndim == 2 else [array], whose)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def select(self, names: Sequence[str] | None, count: int) -> list[pa.Array]:
        """The columns of these names. Where either has no names, all of them, which must be so many."""
        if names is not None and self.names is not None:
            return [self[name] for name in names]
        if len(self.columns) != count:
            raise InputError(f"There are {len(self.columns)} columns in {self.whose}, and {count} must be given.")
        return [cells.as_arrow(column) for column in self.columns]

    def __getitem__(self, name: str) -> pa.Array:
        return cells.as_arrow(self.columns[find(name, self.names or [], self.whose)])

    def __contains__(self, name: str) -> bool:
        return bool(matches(name, self.names or []))

    def without(self, name: str) -> Self:
        names, index = self.names or [], find(name, self.names or [], self.whose)
        columns = [*self.columns[:index], *self.columns[index + 1 :]]
        return dataclasses.replace(self, names=names[:index] + names[index + 1 :], columns=columns)

    def is_identifier(self, name: str) -> bool:
        """Whether the column names rows and measures nothing: a saved index, a row count, or a key."""
        if _ROW_INDEX.fullmatch(name):
            return True
        column, is_key = self[name], bool(_KEY_NAME.fullmatch(name.strip()))
        head = column[:2000]
        if len(column) < _LEAST_ROWS or pc.count_distinct(head).as_py() < len(head) * (0.5 if is_key else 1):
            return False
        kind = cells.kind_of(column, name, self.whose)
        if kind != cells.NUMBER:
            return kind == cells.CATEGORY
        values = np.sort(cells.as_numbers(column, name, self.whose))
        return not (values % 1).any() and (is_key or bool((np.diff(values) == 1).all()))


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


def _folded(name: str) -> str:
    return name.strip().casefold()
