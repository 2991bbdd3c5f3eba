"""Progress bars."""

import sys

from tqdm.auto import tqdm


def bar(label: str, total: int | None, unit: str, initial: int = 0, leave: bool = False) -> tqdm:
    """A bar on standard error. A passing one appears only if the work is long, and log files get few updates."""
    interval = 0.2 if sys.stderr.isatty() else 15
    delay = 0 if leave else max(1, interval)
    return tqdm(desc=label, total=total, unit=unit, initial=initial, leave=leave, delay=delay, mininterval=interval)
