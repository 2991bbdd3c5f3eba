"""CSV, Parquet and .npy files as streams of rows. No path or name ever enters a query."""

import csv
import glob
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ratio_gan import marks
from ratio_gan.data.tables import frames
from ratio_gan.errors import InputError

_BATCH_ROWS = 65_536
_NUMBER = r"^[+-]?(\d+{0}?\d*|{0}\d+)([eE][+-]?\d+)?$"
_COMMA_NUMBER, _GROUPED = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$", r"^[+-]?[1-9]\d{0,2},\d{3}$"
_UNEVEN = (
    "its lines do not split into equal columns. Look for a title, a line of spaces, a row with too many or too few "
    "cells, a stray quote, or mixed line endings."
)
_REASONS = {"Invalid unicode": 'it is in another encoding. Save it as "CSV UTF-8".', "sniffing": _UNEVEN}


class TableFile:
    """A file of rows. The cells of a text file stay text until `numbers` is asked for them.

    Attributes:
        has_names: False for a plain array, whose columns are called 0, 1 and so on.
        decimal_comma: Whether numbers are written as 1,5. It is settled by the first call of `numbers`.
    """

    def __init__(self, path: str | Path) -> None:
        self.path, self.has_names = Path(path).expanduser(), True
        if not self.path.is_file():
            raise InputError(f"There is no table at {path}. Give a CSV, Parquet or .npy file.")
        self.decimal_comma: bool | None = None
        batches = self._read()
        if (first := next(batches, None)) is None:
            raise InputError(f"{self.path} has no rows below a header. Its first row must name the columns.")
        self.names, self._batches = first.schema.names, itertools.chain([first], batches)

    def numbers(self, columns: Sequence[int]) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
        """Each batch of rows, with these of its columns as a matrix. A table is read once."""
        row = 1
        for batch in self._batches:
            cells = [_trimmed(batch.column(index)) for index in columns]
            if self.decimal_comma is None:
                self.decimal_comma = any(map(_has_decimal_comma, cells))
            parsed = [self._parse(column, self.names[index], row) for index, column in zip(columns, cells, strict=True)]
            yield batch, np.stack(parsed, axis=1)
            row += len(batch)

    def find(self, name: str) -> int:
        return frames.find(name, self.names, str(self.path))

    def _parse(self, cells: pa.Array, name: str, row: int) -> np.ndarray:
        if pa.types.is_string(cells.type):
            pattern = _NUMBER.format("," if self.decimal_comma else r"\.")
            if (bad := pc.index(pc.match_substring_regex(cells, pattern).fill_null(False), False).as_py()) >= 0:
                raise self._bad_cell(cells[bad].as_py(), row + bad, name)
            cells = pc.replace_substring(cells, ",", ".").cast(pa.float64())
        return frames.as_numbers(cells.to_numpy(zero_copy_only=False), name, str(self.path), row)

    def _bad_cell(self, cell: str | None, row: int, name: str) -> InputError:
        if cell and re.fullmatch(r"[+-]?\d+([.,]\d+)+", cell):
            return InputError(
                f"In {self.path}, row {row:,} of column {name!r} holds {cell!r}, whose marks could be decimal marks or "
                "thousands separators. Save the file with decimal points and no thousands separators."
            )
        return frames.bad_cell(cell, row, name, str(self.path))

    def _read(self) -> Iterator[pa.RecordBatch]:
        readers = {".parquet": self._parquet, ".pq": self._parquet, ".npy": self._array}
        try:
            yield from filter(len, readers.get(self.path.suffix.lower(), self._text)())
        except (duckdb.Error, pa.ArrowException, OSError, ValueError, EOFError) as error:
            own = " ".join(str(error).split("\n\n")[0].splitlines()[:4])[:400]
            reason = next((plain for sign, plain in _REASONS.items() if sign in str(error)), own)
            raise InputError(f"{self.path} could not be read as UTF-8 CSV, Parquet or .npy: {reason}") from error

    def _parquet(self) -> Iterator[pa.RecordBatch]:
        with self.path.open("rb") as stream:
            yield from pq.ParquetFile(stream).iter_batches(_BATCH_ROWS)

    def _array(self) -> Iterator[pa.RecordBatch]:
        array = np.lib.format.open_memmap(self.path, "r")
        if array.ndim not in (1, 2):
            raise ValueError(f"its shape is {array.shape}, not (rows, columns).")
        self.has_names = bool(array.dtype.names)
        for start in range(0, len(array), _BATCH_ROWS):
            rows = array[start : start + _BATCH_ROWS].astype(array.dtype.newbyteorder("="))
            columns = [rows[name] for name in array.dtype.names] if array.dtype.names else list(np.atleast_2d(rows.T))
            yield pa.record_batch(columns, array.dtype.names or [str(index) for index in range(len(columns))])

    def _text(self) -> Iterator[pa.RecordBatch]:
        # The header is read as a row, because DuckDB would rename blank and repeated names.
        options: dict = {"header": False, "all_varchar": True, "comment": "", "hive_partitioning": False}
        with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            connection.execute("SET enable_progress_bar = false")
            names = None
            for batch in connection.read_csv(glob.escape(str(self.path.resolve())), **options).to_arrow_reader(
                _BATCH_ROWS
            ):
                filled = np.array([pc.utf8_length(_trimmed(cells)).fill_null(0) for cells in batch.columns]) > 0
                if names is None:  # rows above the header fill the first cell at most
                    header = int(filled[min(1, len(filled) - 1) :].any(axis=0).argmax())
                    names = [cells[header].as_py() or "" for cells in batch.columns]
                    filled[:, : header + 1] = False
                    if any(re.search(r"[,;\t]" if len(names) == 1 else r"\d;-?\d", name) for name in names):
                        raise ValueError(_UNEVEN)
                yield batch.filter(filled.any(axis=0)).rename_columns(names)


def _trimmed(cells: pa.Array) -> pa.Array:
    is_text = pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)
    return pc.utf8_trim_whitespace(cells.cast(pa.string())) if is_text else cells


def _has_decimal_comma(cells: pa.Array) -> bool:
    """Whether some cell, such as 1,5 but not 1,500, can be read in no other way."""
    if not pa.types.is_string(cells.type):
        return False
    comma, grouped = (pc.match_substring_regex(cells, pattern) for pattern in (_COMMA_NUMBER, _GROUPED))
    return bool(pc.any(pc.and_not(comma, grouped)).as_py())


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".parquet", ".npy"):
        raise InputError(f"A table goes to a .csv, .tsv, .parquet or .npy file, not to {path}.")


def write(batches: Iterator[pa.RecordBatch], path: Path, source: TableFile) -> None:
    """Streams rows that came from `source` to a file."""
    first = next(batches)
    batches, suffix = itertools.chain([first], batches), path.suffix.lower()
    if suffix == ".parquet":
        with path.open("wb") as stream, pq.ParquetWriter(stream, first.schema) as parquet:
            for batch in batches:
                parquet.write_batch(batch)
            parquet.add_key_value_metadata({"origin": marks.SIGNATURE})
    elif suffix == ".npy":
        _write_array(batches, path, first.num_columns)
    else:
        _write_text(batches, path, first.schema.names, bool(source.decimal_comma))


def _write_text(batches: Iterator[pa.RecordBatch], path: Path, names: Sequence[str], decimal_comma: bool) -> None:
    def text(cells: pa.Array) -> list:
        if pa.types.is_floating(cells.type):
            cells = pc.replace_substring(cells.cast(pa.string()), ".", "," if decimal_comma else ".")
        return cells.to_pylist()

    with path.open("w", encoding="utf-8-sig", newline="") as stream:  # Excel needs the mark to read UTF-8
        rows = csv.writer(stream, delimiter="\t" if path.suffix.lower() == ".tsv" else ";" if decimal_comma else ",")
        rows.writerow(names)
        for batch in batches:
            rows.writerows(zip(*map(text, batch.columns), strict=True))


def _write_array(batches: Iterator[pa.RecordBatch], path: Path, width: int) -> None:
    count = 0
    with path.open("wb") as stream:
        stream.seek(marks.NPY_HEADER_BYTES)  # the header comes last, when the rows have been counted
        for batch in batches:
            try:
                np.array([cells.cast(pa.float64()) for cells in batch.columns], "<f8").T.tofile(stream)
            except pa.ArrowException as error:
                raise InputError(f"An .npy holds only numbers ({error}). Write a .csv or a .parquet.") from error
            count += len(batch)
        stream.seek(0)
        stream.write(marks.npy_header("<f8", (count, width)))
