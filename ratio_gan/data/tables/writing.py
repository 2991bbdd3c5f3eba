"""Copying a table's rows, with columns added, to a CSV, Parquet or .npy file."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ratio_gan import marks
from ratio_gan.data.tables import cells
from ratio_gan.data.tables.files import TableFile
from ratio_gan.errors import InputError

_FORMULA, _NUMBER = r"^\s*[=+@-]", r"^[+-]?[\d.]+([eE][+-]?\d+)?$"


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".parquet", ".npy"):
        raise InputError(f"A table goes to a .csv, .tsv, .parquet or .npy file, not to {path}.")


def write(batches: Iterator[pa.RecordBatch], path: Path, source: TableFile) -> None:
    """Streams rows that came from `source` to a file."""
    first = next(batches)
    batches, suffix = itertools.chain([first], batches), path.suffix.lower()
    if suffix == ".parquet":
        import pyarrow.parquet as pq

        with path.open("wb") as stream, pq.ParquetWriter(stream, first.schema) as parquet:
            for batch in batches:
                parquet.write_batch(batch)
            parquet.add_key_value_metadata({"origin": marks.SIGNATURE})
    elif suffix == ".npy":
        _write_array(batches, path, first.num_columns)
    else:
        _write_text(batches, path, first.schema.names, source)


def _write_text(batches: Iterator[pa.RecordBatch], path: Path, names: Sequence[str], source: TableFile) -> None:
    def text(column: pa.Array) -> list:
        column = cells.as_arrow(column)
        if pa.types.is_floating(column.type):
            return pc.replace_substring(column.cast(pa.string()), ".", "," if source.decimal_comma else ".").to_pylist()
        if pa.types.is_temporal(column.type):
            return column.cast(pa.string()).to_pylist()
        return (_inert(column) if cells.is_text(column) and not source.is_text else column).to_pylist()

    separator = "\t" if path.suffix.lower() == ".tsv" else ";" if source.decimal_comma else ","
    with path.open("w", encoding="utf-8-sig", newline="") as stream:  # Excel needs the mark to read UTF-8
        rows = csv.writer(stream, delimiter=separator)
        rows.writerow(text(pa.array(names)))
        for batch in batches:
            rows.writerows(zip(*map(text, batch.columns), strict=True))


def _inert(column: pa.Array) -> pa.Array:
    """A spreadsheet would run text that starts like a formula."""
    column = column.cast(pa.string())
    is_live = pc.and_not(pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(is_live, pc.binary_join_element_wise("'", column, ""), column)


def _write_array(batches: Iterator[pa.RecordBatch], path: Path, width: int) -> None:
    count = 0
    with path.open("wb") as stream:
        stream.seek(marks.NPY_HEADER_BYTES)  # the header comes last, when the rows have been counted
        for batch in batches:
            np.array(
                [_exact(column, name) for column, name in zip(batch.columns, batch.schema.names, strict=True)], "<f8"
            ).T.tofile(stream)
            count += len(batch)
        stream.seek(0)
        stream.write(marks.npy_header("<f8", (count, width)))


def _exact(column: pa.Array, name: str) -> np.ndarray:
    try:
        if cells.is_text(column):  # Arrow refuses to round an integer, but not one that is written as text
            whole = column.filter(pc.match_substring_regex(column, r"^\s*-?\d{16,}\s*$"))
            cells.trimmed(whole).cast(pa.int64()).cast(pa.float64())
            return cells.as_numbers(column, name, "the table")
        return column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except (pa.ArrowException, InputError) as error:
        raise InputError(f"An .npy cannot hold column {name!r} as it is. Write a .csv or a .parquet.") from error
