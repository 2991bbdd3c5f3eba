"""The layout of a run folder, its lock and its configuration."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from ratio_gan import files, formats
from ratio_gan.errors import InputError


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.json"
        self.metrics = self.path / "metrics.jsonl"
        self.curves = self.path / "curves.png"
        self.checkpoints = self.path / "checkpoints"
        self.samples = self.path / "samples"
        self.tensorboard = self.path / "tensorboard"
        self.audit = self.path / "audit"
        self.saved_model = self.path / "saved_model"

    def read_config(self) -> dict[str, Any] | None:
        """None if no run has started here."""
        if not self.config.exists():
            return None
        try:
            config = json.loads(self.config.read_bytes())
            version = config["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.config} is damaged or belongs to another program. Use a new run folder."
            ) from error
        formats.check(version, formats.RUN, str(self.path))
        return config

    def write_config(self, config: Mapping[str, Any]) -> None:
        with files.atomic(self.config) as draft:
            draft.write_text(json.dumps({"format_version": formats.RUN, **config}, indent=2) + "\n")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes this process the folder's only writer. The system frees the lock if the process is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is training in {folder}. Wait for it, or use another run folder.") from None
    with lock:
        files.remove_scratch(folder)
        yield


def refuse_changes(folder: Path, stored: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    """Names each setting that both know and on which they differ."""
    given = json.loads(json.dumps(given))
    changed = [name for name in given if name in stored and stored[name] != given[name]]
    if changed:
        listing = "".join(f"\n  {name}: was {stored[name]}, is now {given[name]}" for name in changed)
        raise InputError(
            f"{folder} holds a run with other settings or data:{listing}\n"
            "Restore them to resume it, or use a new run folder."
        )
