"""Keeps the frameworks' own logs off the terminal."""

import contextlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from tqdm.auto import tqdm

from ratio_gan.errors import CollapseWarning, DamagedCheckpointWarning, InputError, check_backend


@contextlib.contextmanager
def frameworks() -> Iterator[None]:
    """Shows only this package's warnings, as plain lines. RATIO_GAN_DEBUG=1 shows everything."""
    if os.environ.get("RATIO_GAN_DEBUG"):
        yield
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    shown = set()

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, CollapseWarning | DamagedCheckpointWarning) and str(message) not in shown:
            shown.add(str(message))
            tqdm.write(f"Warning: {message}", sys.stderr)

    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = show
        logging.disable(logging.ERROR)
        stack.callback(logging.disable, logging.NOTSET)
        yield


@contextlib.contextmanager
def native_logs() -> Iterator[None]:
    """Discards what is written to standard error, for native code that ignores every log level."""
    if os.environ.get("RATIO_GAN_DEBUG"):
        yield
        return
    original = os.dup(2)
    try:
        with open(os.devnull, "wb") as sink:  # noqa: PTH123
            os.dup2(sink.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    """One line in place of a traceback, for work that a signal stops."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        print("Stopped. Run the same command again to resume.", file=sys.stderr)
        raise


def import_keras() -> None:
    """TensorFlow prints a few lines while it loads, before it reads its log level."""
    check_backend(os.environ.get("KERAS_BACKEND") or "tensorflow")
    try:
        with native_logs():
            import keras  # noqa: F401
    except ModuleNotFoundError as error:
        raise InputError(
            f"{error}. Install it, or set KERAS_BACKEND to the one you have: tensorflow or jax."
        ) from error
