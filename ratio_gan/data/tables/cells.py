"""What a column's cells mean, whether they came as text from a file or typed from a frame."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ratio_gan.errors import InputError

NUMBER, DATE, CATEGORY = "number", "date", "category"

_MISSING = pa.array(["", "na", "n/a", "nan", "nat", "null", "#n/a", "<na>"])
_MISSING_AMONG_NUMBERS = pa.array(["?", ".", "-", "none"])
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"
_DATE = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d(:?\d\d)?)?)?$"
_ZONED = r":\d\d(\.\d+)?(Z|[+-]\d\d(:?\d\d)?)$"
_LOCAL_DATE = r"^\d{1,4}[/.-]\d{1,2}[/.-]\d{1,4}( .*)?$"
_DRESSED_NUMBER = r"^[^\pL\d]{0,3}\d[\d.,' ]*(%|[^\pL\d]{1,2})?$"  # such as $1,200 or 12%
_FEW_VALUES, _MOSTLY = 20, 0.8


def as_arrow(values: Any) -> pa.Array:
    """One column of any frame or array. Cells of mixed types become text."""
    if hasattr(values, "to_arrow"):
        values = values.to_arrow()
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        try:
            values = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            values = pa.array([None if cell is None else str(cell) for cell in values], pa.string())
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def is_text(cells: pa.Array) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type)


def trimmed(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.cast(pa.string())) if is_text(cells) else cells


def kind_of(cells: pa.Array, label: Any, whose: str) -> str | None:
    """None if every cell is empty. Text that is nearly all numbers is numbers, so that its flaws are named."""
    if not is_text(cells):
        if pa.types.is_nested(cells.type) or pa.types.is_binary(cells.type):
            raise InputError(f"Column {label!r} of {whose} holds {cells.type}. Leave it out, or make it plain values.")
        is_empty = pc.all(pc.is_null(cells, nan_is_null=True), min_count=0).as_py()
        return None if is_empty else DATE if pa.types.is_temporal(cells.type) else NUMBER
    # Far more than it takes to tell, and spread over the column.
    seen = _without(
        cells.take(np.arange(0, len(cells), max(1, len(cells) // 20_000))), _MISSING_AMONG_NUMBERS
    ).drop_null()
    values = seen.unique() if len(seen) else _without(cells, _MISSING_AMONG_NUMBERS).drop_null().unique()
    if not len(values):
        return None

    def share(pattern: str) -> float:
        return float(pc.mean(pc.match_substring_regex(values, pattern)).as_py())

    is_varied = len(values) > _FEW_VALUES
    if share(_NUMBER) == 1 or share("^(?i:true|false)$") == 1:
        return NUMBER
    if share(_DATE) == 1 or (is_varied and share(_LOCAL_DATE) + share(_DATE) > _MOSTLY):
        return DATE
    return NUMBER if is_varied and max(share(_NUMBER), share(_DRESSED_NUMBER)) > _MOSTLY else CATEGORY


def as_numbers(cells: pa.Array, label: Any, whose: str, first_row: int = 1) -> np.ndarray:
    """float64, with NaN for what is missing. True is 1."""
    if pa.types.is_temporal(cells.type):
        raise InputError(f"Column {label!r} of {whose} holds dates or times, where the other rows have numbers.")
    if is_text(cells):
        text = _without(cells, _MISSING_AMONG_NUMBERS)
        if not pc.all(pc.match_substring_regex(text, _NUMBER), min_count=0).as_py():
            text = pc.replace_substring_regex(pc.replace_substring_regex(text, "^(?i:true)$", "1"), "^(?i:false)$", "0")
            _require(pc.match_substring_regex(text, _NUMBER), cells, "a plain number", label, whose, first_row)
        cells = text
    numbers = cells.cast(pa.float64(), safe=False)
    _require(pc.invert(pc.is_inf(numbers)), cells, "a finite number", label, whose, first_row)
    return numbers.to_numpy(zero_copy_only=False) + 0.0  # −0 becomes 0


def as_seconds(cells: pa.Array, label: Any, whose: str, first_row: int = 1) -> np.ndarray:
    """Dates since 1970, in UTC where they name a zone. Also times of day and durations."""
    if is_text(cells):
        text = _without(cells, _MISSING_AMONG_NUMBERS)
        expected = "a date in the form 2024-01-31, the only one that says which number is the month"
        _require(pc.match_substring_regex(text, _DATE), cells, expected, label, whose, first_row)
        text = pc.replace_substring_regex(text, r"(\.\d{6})\d+", r"\1")
        is_zoned = pc.any(pc.match_substring_regex(text, _ZONED), min_count=0).as_py()
        try:
            cells = text.cast(pa.timestamp("us", "UTC" if is_zoned else None))
        except pa.ArrowInvalid as error:
            raise InputError(f"Column {label!r} of {whose} has a date that cannot be read: {error}") from error
    if cells.null_count == len(cells) or kind_of(cells, label, whose) is None:
        return np.full(len(cells), np.nan)
    if not pa.types.is_temporal(cells.type):
        raise InputError(f"Column {label!r} of {whose} holds numbers, where the other rows have dates.")
    cells = cells.cast(pa.timestamp("s")) if pa.types.is_date(cells.type) else cells
    ticks = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64()).cast(pa.float64(), safe=False)
    return ticks.to_numpy(zero_copy_only=False) / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]


def as_levels(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """The distinct values as text, and each cell's index among them, or −1. The code 7 is one level in any type."""
    cells = _without(cells) if is_text(cells) else cells
    coded = cells.cast(pa.string()).dictionary_encode()
    names, merged = np.unique([_plain(text) for text in coded.dictionary.to_pylist()] + ["nan"], return_inverse=True)
    codes = merged[coded.indices.fill_null(len(merged) - 1).to_numpy()]
    missing = merged[-1]
    return np.delete(names, missing).tolist(), np.where(codes == missing, -1, codes - (codes > missing))


def _plain(text: str) -> str:
    if text.lower() in ("true", "false"):
        return text.lower()
    try:
        return str(int(text))
    except ValueError:
        pass
    try:
        number = float(text)
    except ValueError:
        return " ".join(text.split())  # a space of any kind
    return str(int(number)) if number.is_integer() and abs(number) < 2**53 else f"{number:.7g}"


def _without(cells: pa.Array, more: pa.Array | None = None) -> pa.Array:
    """Trimmed text, with null for each way of writing that a value is missing."""
    text = trimmed(cells)
    marks = _MISSING if more is None else pa.concat_arrays([_MISSING, more])
    return pc.if_else(pc.is_in(pc.ascii_lower(text), marks), pa.scalar(None, pa.string()), text)


def _require(is_good: pa.Array, cells: pa.Array, expected: str, label: Any, whose: str, first_row: int) -> None:
    if (row := pc.index(is_good, False).as_py()) >= 0:
        raise InputError(
            f"In {whose}, row {first_row + row:,} of column {label!r} holds {str(cells[row].as_py())[:60]!r}, which is "
            f"not {expected}. Rows count from 1, below any header. Repair or empty the cell, or, if the column "
            "holds codes, name it in --categorical."
        )
