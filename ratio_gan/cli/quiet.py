"""Keeps the frameworks' own logs off the terminal."""

import contextlib
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from tqdm.auto import tqdm

from ratio_gan.errors import InputError, RatioGANWarning, check_backend


@contextlib.contextmanager
def frameworks() -> Iterator[None]:
    """Shows only this package's warnings, as plain lines. RATIO_GAN_DEBUG=1 shows everything."""
    if os.environ.get("RATIO_GAN_DEBUG"):
        yield
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    shown = set()

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if issubclass(category, RatioGANWarning) and str(message) not in shown:
            shown.add(str(message))
            tqdm.write(f"Warning: {message}", sys.stderr)

    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = show
        warnings.simplefilter("always", RatioGANWarning)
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
def tidy_on_sigterm() -> Iterator[None]:
    """SIGTERM unwinds the stack as Ctrl-C does, so that drafts are deleted."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    """One line in place of a traceback, for work that a signal stops."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        print("Run the same command again to resume.", file=sys.stderr)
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
