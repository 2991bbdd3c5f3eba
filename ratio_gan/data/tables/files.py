"""CSV, Parquet, Excel and .npy files as streams of rows. No path or name ever enters a query's text."""

import codecs
import contextlib
import csv
import glob
import gzip
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ratio_gan import files
from ratio_gan.data.tables import cells, frames
from ratio_gan.data.tables.frames import Frame
from ratio_gan.errors import InputError

_BATCH_ROWS, _TITLE_LINES = 65_536, 10
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_COMMA_NUMBER, _POINT_NUMBER = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$", r"^[+-]?\d*\.\d+([eE][+-]?\d+)?$"
_GROUPED = r"^[+-]?[1-9]\d{{0,2}}({0}\d{{3}})+$"
_TOTAL = re.compile(r"(grand )?(totals?|sum)\b.{0,20}", re.IGNORECASE)
_UNEVEN = (
    "its lines do not split into equal columns. Look for a title, a line of spaces, a row with too many or too few "
    "cells, a stray quote, or mixed line endings."
)
_OTHER_ENCODING = "it is in another encoding. Give that as --encoding, such as cp1252 or utf-16."
_REASONS = {"Invalid unicode": _OTHER_ENCODING, "codec can't": _OTHER_ENCODING, "sniffing": _UNEVEN}


class TableFile:
    """A file of rows, which is read once. The cells of a text file or a workbook stay text.

    Attributes:
        has_names: False for a plain array, whose columns are called 0, 1 and so on.
        is_text: Whether it is a text file, whose cells are copied to another as they were.
        decimal_comma: Whether numbers are written as 1,5. The first batch settles that.
        notes: What was passed over.
    """

    def __init__(self, path: str | Path, encoding: str = "utf-8") -> None:
        self.path, self.has_names, self.encoding = files.local(path), True, encoding
        if not self.path.is_file():
            raise InputError(f"There is no table at {path}. Give a CSV, Parquet, .xlsx or .npy file.")
        self.is_text, self.notes, self._separator = False, list[str](), ""
        self.decimal_comma: bool | None = None
        batches = self._without_total(self._read())
        if (first := next(batches, None)) is None:
            raise InputError(f"{self.path} has no rows below a header. Its first row must name the columns.")
        self.names, self._batches = first.schema.names, itertools.chain([first], batches)

    def parts(self, used: Sequence[int] | None = None) -> Iterator[tuple[pa.RecordBatch, Frame]]:
        """Each batch as it is, and as a frame of the `used` columns whose numbers have decimal points."""
        row, used = 1, range(len(self.names)) if used is None else used
        for batch in self._batches:
            yield batch, self._frame(batch, used, row)
            row += len(batch)

    def whole(self, used: Sequence[int] | None = None) -> Frame:
        first, *rest = (frame for _, frame in self.parts(used))
        columns = zip(first.columns, *(frame.columns for frame in rest), strict=True)
        return Frame(first.names, [pa.chunked_array(pieces) for pieces in columns], first.whose)

    def find(self, name: str) -> int:
        return frames.find(name, self.names, str(self.path))

    def _frame(self, batch: pa.RecordBatch, used: Sequence[int], row: int) -> Frame:
        columns, names = [batch.column(index) for index in used], [self.names[index].strip() for index in used]
        if self.is_text:
            columns = [cells.trimmed(column) for column in columns]
            if self.decimal_comma is None:
                self.decimal_comma = any(_has_decimal(column, ",") for column in columns)
                has_points = any(_has_decimal(column, r"\.") for column in columns)
                # Where semicolons separate cells, the point often separates thousands.
                self._point_is_decimal = not self.decimal_comma and (has_points or self._separator != ";")
            columns = [self._with_points(column, name, row) for column, name in zip(columns, names, strict=True)]
        return Frame(names, columns, str(self.path), row)

    def _with_points(self, column: pa.Array, name: str, row: int) -> pa.Array:
        marks = {",": self.decimal_comma, ".": self._point_is_decimal}
        for mark in [mark for mark, is_decimal in marks.items() if not is_decimal]:
            if not pc.any(pc.match_substring(column, mark), min_count=0).as_py():
                continue
            doubtful = pc.match_substring_regex(column, _GROUPED.format(re.escape(mark)))
            if (index := pc.index(doubtful, True).as_py()) >= 0:
                raise InputError(
                    f"In {self.path}, row {row + index:,} of column {name!r} holds {column[index].as_py()!r}, whose "
                    "marks could be decimal marks or thousands separators. Save the file with commas between cells, "
                    "decimal points and no thousands separators."
                )
        if not self.decimal_comma:
            return column
        return pc.if_else(
            pc.match_substring_regex(column, _COMMA_NUMBER), pc.replace_substring(column, ",", "."), column
        )

    def _read(self) -> Iterator[pa.RecordBatch]:
        readers = {".parquet": self._parquet, ".pq": self._parquet, ".npy": self._array}
        readers |= dict.fromkeys(_WORKBOOKS, self._workbook)
        try:
            yield from filter(len, readers.get(self.path.suffix.lower(), self._text)())
        except MemoryError:
            raise
        except Exception as error:  # each library has errors of its own
            own = " ".join(str(error).split("\n\n")[0].splitlines()[:4])[:400]
            reason = next((plain for sign, plain in _REASONS.items() if sign in str(error)), own)
            raise InputError(f"{self.path} could not be read as CSV, Parquet, .xlsx or .npy: {reason}") from error

    def _without_total(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch, following in itertools.pairwise(itertools.chain(batches, [None])):
            if batch is not None and following is None:
                texts = (column[-1].as_py() for column in batch.columns if cells.is_text(column))
                first = next((text.strip() for text in texts if text and text.strip()), "")
                # A level that other rows have too is data.
                if _TOTAL.fullmatch(first) and sum(_count(column, first) for column in batch.columns) == 1:
                    self.notes.append(f"The last row of {self.path}, {first!r}, was passed over.")
                    batch = batch[:-1]
            if batch:
                yield batch

    def _parquet(self) -> Iterator[pa.RecordBatch]:
        import pyarrow.parquet as pq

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

    def _workbook(self) -> Iterator[pa.RecordBatch]:
        from python_calamine import CalamineWorkbook

        def text(cell: object) -> str:
            return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)

        book = CalamineWorkbook.from_path(self.path)
        if len(book.sheet_names) > 1:
            self.notes.append(f"Of {self.path}, only the first sheet was read: {book.sheet_names[0]!r}.")
        columns = [
            pa.array(map(text, column), pa.string())
            for column in zip(*book.get_sheet_by_index(0).to_python(), strict=True)
        ]
        if columns:
            yield from _below_header(iter([pa.record_batch(columns, [""] * len(columns))]))

    def _text(self) -> Iterator[pa.RecordBatch]:
        import duckdb

        self.is_text = True
        with self._in_utf_8() as path, duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
            if not path.stat().st_size:
                return
            connection.execute("SET enable_progress_bar = false")
            # The header is read as a row, because DuckDB would rename blank and repeated names.
            told = "header = false, all_varchar = true, comment = '', quote = '\"', escape = '\"'"
            source = [glob.escape(str(path.resolve()))]
            found = connection.execute(f"SELECT Delimiter, SkipRows, len(Columns) FROM sniff_csv(?, {told})", source)
            [(self._separator, skipped, width)] = found.fetchall()
            names = self._names_above(path, skipped, width)
            rows = connection.sql(f"FROM read_csv(?, {told}, hive_partitioning = false)", params=source)
            yield from _below_header(iter(rows.to_arrow_reader(_BATCH_ROWS)), names)

    @contextlib.contextmanager
    def _in_utf_8(self) -> Iterator[Path]:
        if codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig"):
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(folder, "table.csv")
            with _opened(self.path, self.encoding) as source, copy.open("w", encoding="utf-8", newline="") as target:
                shutil.copyfileobj(source, target)
            yield copy

    def _names_above(self, path: Path, skipped: int, width: int) -> list[str] | None:
        """DuckDB passes over first lines that have fewer cells. They may be a title, R's header, or rows of data."""
        with _opened(path, "utf-8-sig") as stream:
            lines = list(itertools.islice(csv.reader(stream, delimiter=self._separator[0]), skipped))
        rows = [line for line in lines if sum(bool(cell.strip()) for cell in line) > 1]
        if skipped == 1 and len(lines[0]) == width - 1 and (rows or (width == 2 and self._is_quoted(path))):
            return ["", *lines[0]]  # R names no column for its row names
        if len(rows) > _TITLE_LINES or any(re.fullmatch(r"[-+.,\d ]+", "".join(row)) for row in rows):
            raise ValueError(f"line {skipped + 1} has {width} cells, and those above it have {len(rows[-1])}.")
        return None

    def _is_quoted(self, path: Path) -> bool:
        with _opened(path, "utf-8-sig") as stream:
            return stream.read(1) == '"'


def _opened(path: Path, encoding: str) -> TextIO:
    return (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding=encoding, newline="")


def _below_header(batches: Iterator[pa.RecordBatch], names: list[str] | None = None) -> Iterator[pa.RecordBatch]:
    """The rows that are not empty, under the names in the first row that fills more than its first cell."""
    for batch in batches:
        filled = np.array([pc.utf8_length(cells.trimmed(column)).fill_null(0) for column in batch.columns]) > 0
        if names is None:
            header = int(filled[min(1, len(filled) - 1) :].any(axis=0).argmax())
            names = [column[header].as_py() or "" for column in batch.columns]
            filled[:, : header + 1] = False
            if any(re.search(r"[,;\t]" if len(names) == 1 else r"\d;-?\d", name) for name in names):
                raise ValueError(_UNEVEN)
        yield batch.filter(filled.any(axis=0)).rename_columns(names)


def _has_decimal(column: pa.Array, mark: str) -> bool:
    """Whether some cell, such as 1,5 but not 1,500, can be read in no other way."""
    number = pc.match_substring_regex(column, _COMMA_NUMBER if mark == "," else _POINT_NUMBER)
    return bool(pc.any(pc.and_not(number, pc.match_substring_regex(column, _GROUPED.format(mark)))).as_py())


def _count(column: pa.Array, text: str) -> int:
    return pc.sum(pc.equal(cells.trimmed(column), text), min_count=0).as_py() if cells.is_text(column) else 0
