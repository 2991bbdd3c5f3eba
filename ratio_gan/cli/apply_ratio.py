"""The command `ratio-gan apply-ratio`."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from ratio_gan.cli import quiet
from ratio_gan.errors import InputError
from ratio_gan.runs.settings import REQUIRED, Options, overwrite_setting, setting

ABOUT = "Copy a table, with the columns log_ratio and ratio added."
_ADDED = ("log_ratio", "ratio")
_NAMED_ROWS = 5


@dataclasses.dataclass(frozen=True, kw_only=True)
class ApplyRatioFlags(Options):
    model: str = setting(REQUIRED, "A folder that fit-ratio wrote.")
    data: str = setting(REQUIRED, "A CSV, Parquet or .npy table with the estimator's columns.")
    out: str = setting(REQUIRED, "A .csv, .tsv, .parquet or .npy file.")
    overwrite: bool = overwrite_setting()


def run(flags: ApplyRatioFlags, given: Mapping[str, Any]) -> None:
    import numpy as np
    import pyarrow as pa

    from ratio_gan import progress
    from ratio_gan.data.tables import files as tables
    from ratio_gan.data.tables import frames
    from ratio_gan.storage.destinations import Destination

    out = Destination(flags.out, overwrite=flags.overwrite, inputs=[flags.data, flags.model])
    tables.check_name(out.path)
    table = tables.TableFile(flags.data)
    for name in _ADDED:
        if frames.matches(name, table.names):
            raise InputError(f"{table.path} already has a column {name!r}. Rename it.")
    quiet.import_keras()
    from ratio_gan import RatioEstimator

    estimator, count = RatioEstimator.load(flags.model), 0
    by_name = estimator.columns and (table.has_names or set(estimator.columns) <= set(table.names))
    used = [table.find(name) for name in estimator.columns or ()] if by_name else range(len(table.names))

    guessed, examples = 0, list[int]()

    def extended() -> Iterator[pa.RecordBatch]:
        nonlocal count, guessed, examples
        with progress.bar("Applying", None, "row") as bar:
            for batch, numbers in table.numbers(used):
                outside = count + 1 + np.flatnonzero(estimator.extrapolated(numbers))
                guessed, examples = guessed + len(outside), [*examples, *outside[:_NAMED_ROWS]][:_NAMED_ROWS]
                log_ratio, count = estimator.log_ratio(numbers), count + len(batch)
                yield pa.record_batch([*batch.columns, log_ratio, np.exp(log_ratio)], [*table.names, *_ADDED])
                bar.update(len(batch))

    with out.writing() as draft:
        tables.write(extended(), draft, table)
    print(f"Wrote {count:,} rows to {out.path}")
    if guessed:
        rows = ", ".join(map(str, examples)) + (", …" if guessed > _NAMED_ROWS else ".")
        print(
            f"The ratio is a guess in {guessed:,} of them, where a value lies well outside the range that was fitted. "
            f"Look for codes such as 999 in row {rows}"
        )
