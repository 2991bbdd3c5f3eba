"""The command `ratio-gan fit-ratio`."""

import csv
import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ratio_gan import marks
from ratio_gan.cli import quiet
from ratio_gan.errors import InputError
from ratio_gan.runs.settings import REQUIRED, LossOptions, overwrite_setting, setting

if TYPE_CHECKING:
    import numpy as np

    from ratio_gan.data.tables.files import TableFile


ABOUT = "Estimate the density ratio of two tables, and report whether to trust it."


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitRatioFlags(LossOptions):
    numerator: str = setting(REQUIRED, "A CSV, Parquet or .npy table: the population to weight towards.")
    denominator: str = setting(REQUIRED, "Another: the rows that the ratio will weight.")
    out: str = setting(REQUIRED, "A folder for the estimator and its report.")
    overwrite: bool = overwrite_setting()
    columns: str | None = setting(None, "The columns to use, as in age,income. By default, all but the weights.")
    weight_column: str | None = setting(None, "A column of row weights, in either table or both.")
    seed: int = setting(0, "Fixes the folds, the initial weights and the batches.", at_least=0)
    json: bool = setting(False, "Print the report as one JSON object.")


def run(flags: FitRatioFlags, given: Mapping[str, Any]) -> None:
    from ratio_gan.data.tables import frames
    from ratio_gan.data.tables.files import TableFile
    from ratio_gan.storage.destinations import Destination
    from ratio_gan.storage.logs import json_line

    Destination(flags.out, marks.ESTIMATOR, flags.overwrite, [flags.numerator, flags.denominator])
    tables = TableFile(flags.numerator), TableFile(flags.denominator)
    if flags.weight_column and not any(frames.matches(flags.weight_column, table.names) for table in tables):
        tables[0].find(flags.weight_column)  # raises, and lists the columns
    (top, top_weights), (bottom, bottom_weights) = (_read(table, flags) for table in tables)

    quiet.import_keras()
    from ratio_gan import losses
    from ratio_gan.ratios.estimator import PICTURE, RatioEstimator

    estimator = RatioEstimator(losses.choose(flags.loss, flags.omega, flags.rho), seed=flags.seed)
    estimator.fit(top, bottom, top_weights, bottom_weights).save(flags.out, overwrite=flags.overwrite)
    if flags.json:
        print(json_line(estimator.report.as_dict()), end="")
        return
    for side, values, weights in zip(
        ("Numerator g:", "Denominator f:"), estimator.out_of_fold, (top_weights, bottom_weights), strict=True
    ):
        print(f"{side:16}{len(values):,} rows{'' if weights is None else ', weighted'}")
    print(f"Columns:        {', '.join(estimator.columns or ['all, by position'])}\n\n{estimator.report}\n")
    print(f"Estimator:      {flags.out}\nPlots:          {flags.out.rstrip('/')}/{PICTURE}")


def _read(table: "TableFile", flags: FitRatioFlags) -> tuple[Any, "np.ndarray | None"]:
    """The columns to fit on, by name if they have names, and the weights."""
    import numpy as np

    from ratio_gan.data.tables import frames

    is_weighted = flags.weight_column and frames.matches(flags.weight_column, table.names)
    weight = [table.find(str(flags.weight_column))] if is_weighted else []
    # A column without a name is a saved row index or the effect of a trailing separator.
    names = [name for index, name in enumerate(table.names) if index not in weight and name.strip()]
    if flags.columns:
        names = next(csv.reader([flags.columns], skipinitialspace=True))
    used = [table.find(name) for name in names]
    if not used or len({*used, *weight}) < len(used + weight):
        raise InputError(f"Use at least one column of {table.path}, each once, and not the column of weights.")
    rows = np.concatenate([numbers for _, numbers in table.numbers(used + weight)])
    columns = {table.names[index].strip(): values for index, values in zip(used, rows.T, strict=False)}
    for name, values in columns.items():
        if not flags.columns and len(values) > 2 and (np.diff(values) == 1).all():
            raise InputError(f"Column {name!r} of {table.path} only counts the rows. Name the others with --columns.")
    return columns if table.has_names or flags.columns else rows[:, : len(used)], rows[:, -1] if weight else None
