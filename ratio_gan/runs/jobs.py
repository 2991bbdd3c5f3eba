"""Several runs at a time, each in a process of its own. Small networks make poor use of more than one core."""

import contextlib
import functools
import io
import os
import pickle
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import joblib
import psutil
from tqdm.auto import tqdm

from ratio_gan.errors import RatioGANWarning

_LEAST_STEPS = 500  # of a run, to be worth the seconds that a process takes to start
_PROCESS_BYTES, _DATA_COPIES = 2.5e9, 4


def that_fit(steps: int, data_bytes: int) -> int:
    """One for each core, as far as the machine's memory goes. Nothing here varies between starts on one machine."""
    room = psutil.virtual_memory().total // (_PROCESS_BYTES + _DATA_COPIES * data_bytes)
    return max(1, min(joblib.cpu_count(), int(room))) if steps >= _LEAST_STEPS else 1


def carry_out(
    tasks: Mapping[str, Callable[[], Any]], jobs: int, plugin_files: Sequence[Path]
) -> Iterator[tuple[str, Any, str]]:
    """As each ends: its name, its result, and what it printed. An error or Ctrl-C ends all the others at once."""
    threads = max(1, joblib.cpu_count() // jobs)
    # A task travels as bytes, since opening it starts Keras, which must wait until the worker is set up.
    calls = (
        joblib.delayed(_in_worker)(name, pickle.dumps(task), Path.cwd(), threads, tuple(plugin_files))
        for name, task in tasks.items()
    )
    with joblib.parallel_config("loky", inner_max_num_threads=threads):
        for name, result, text, cautions in joblib.Parallel(jobs, return_as="generator_unordered", batch_size=1)(calls):
            for caution in cautions:
                warnings.warn(f"{name}: {caution}", RatioGANWarning, stacklevel=2)
            yield name, result, text


def _in_worker(name: str, task: bytes, folder: Path, threads: int, plugin_files: tuple[Path, ...]) -> tuple[Any, ...]:
    os.chdir(folder)  # joblib keeps its workers from one call to the next
    _set_up(threads, plugin_files)
    with contextlib.redirect_stdout(io.StringIO()) as text, warnings.catch_warnings(record=True) as caught:
        result = pickle.loads(task)()
    cautions = {str(one.message) for one in caught if issubclass(one.category, RatioGANWarning)}
    return name, result, text.getvalue(), cautions


@functools.cache
def _set_up(threads: int, plugin_files: tuple[Path, ...]) -> None:
    os.environ |= {"TF_NUM_INTRAOP_THREADS": str(threads), "TF_NUM_INTEROP_THREADS": "1"}
    if not os.environ.get("RATIO_GAN_DEBUG"):  # progress bars would write over each other
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leak
    parent = psutil.Process().parent()
    # A sweep that is killed must not leave runs that go on, and hold their locks.
    threading.Thread(target=lambda: (parent.wait(), os._exit(1)), daemon=True).start()
    from ratio_gan import plugins

    for path in plugin_files:
        plugins.run(path)
