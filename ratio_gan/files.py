"""Writing files so that a kill leaves the old one or the new one, and where cached files live."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from ratio_gan.errors import InputError

SCRATCH_PREFIX = ".writing-"


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch path of the same name. The file or folder written there replaces `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=path.parent) as scratch:
        draft = Path(scratch, path.name)
        yield draft
        for file in filter(Path.is_file, (draft, *draft.rglob("*"))):
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())
        if draft.is_dir() and path.is_dir():
            path.rename(Path(scratch, f"{path.name}.old"))
        draft.replace(path)


def require_replaceable(folder: str | Path, kind: str, marker: str, *parts: str) -> Path:
    """Refuses a path unless it is new, empty, or a folder of this `kind`: one with the marker and only these parts."""
    folder = Path(folder).expanduser().absolute()
    names = {child.name for child in folder.glob("*")} - {".DS_Store"}
    if folder.is_file() or (names and not {marker} <= names <= {marker, *parts}):
        raise InputError(f"{folder} holds something other than {kind}. Give a new folder.")
    return folder


def remove_scratch(folder: Path) -> None:
    """Deletes what killed writers left in `folder`. The caller must be its only writer."""
    for scratch in folder.glob(f"{SCRATCH_PREFIX}*"):
        shutil.rmtree(scratch)


def cache_folder(kind: str) -> Path:
    """Where derived files of one kind are kept. All of them can be deleted and made again."""
    return Path(os.environ.get("RATIO_GAN_CACHE") or platformdirs.user_cache_dir("ratio_gan"), kind)


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
