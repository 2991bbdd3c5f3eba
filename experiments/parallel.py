"""Many small runs, one to a core."""

import multiprocessing
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from ratio_gan.storage.logs import append_row, read_rows

ONE_THREAD = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1", "OMP_NUM_THREADS": "1"}


def run_all(run: Callable[[dict], dict], plan: Iterable[dict], results: Path) -> list[dict]:
    """A row for each of the plan's settings. Those that are in the `results` file are not run again."""
    plan, done = list(plan), [row["settings"] for row in read_rows(results)]
    os.environ |= ONE_THREAD
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        pending = {pool.submit(run, settings): settings for settings in plan if settings not in done}
        for future in as_completed(pending):
            append_row(results, row := {"settings": pending[future], **future.result()})
            print(row, flush=True)
    return [row for row in read_rows(results) if row["settings"] in plan]
