"""Writing files so that a kill leaves the old one or the new one, and where cached files live."""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock
import platformdirs

from ratio_gan.errors import InputError

_SCRATCH_PREFIX, _SCRATCH_LOCK, _DRAFTS = ".writing-", "ratio_gan.lock", "drafts"


def local(path: str | Path) -> Path:
    """The path that a user means. A bucket's address would otherwise be taken for a folder named `gs:`."""
    if re.match(r"[A-Za-z][\w+.-]+:/", Path(path).as_posix() + "/"):
        raise InputError(f"{path} is not on this machine. Mount the bucket or share, and give the path of the mount.")
    return Path(path).expanduser()


def nearest_existing(path: Path) -> Path:
    return next(part for part in (path, *path.parents) if part.exists())


@contextlib.contextmanager
def scratch(folder: Path) -> Iterator[Path]:
    """A hidden folder for drafts, in `folder` or as near to it as exists. Its lock tells that it is in use."""
    folder = nearest_existing(folder)
    remove_scratch(folder)
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=folder, ignore_cleanup_errors=True) as home,
        filelock.FileLock(Path(home, _SCRATCH_LOCK)),
    ):
        Path(home, _DRAFTS).mkdir()
        try:
            yield Path(home, _DRAFTS)
        finally:
            shutil.rmtree(Path(home, _DRAFTS), ignore_errors=True)


def remove_scratch(folder: Path) -> None:
    """Deletes what killed writers left in `folder`."""
    for lock in folder.glob(f"{_SCRATCH_PREFIX}*/{_SCRATCH_LOCK}"):
        if lock.with_name(_DRAFTS).exists():  # otherwise its writer may be about to take the lock
            with contextlib.suppress(OSError), filelock.FileLock(lock).acquire(blocking=False):
                shutil.rmtree(lock.parent)


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch path of the same name. The file, or new folder, written there becomes `path` if the block succeeds."""
    path = Path(os.path.realpath(path))
    with scratch(path.parent) as drafts:
        yield drafts / path.name
        sync(drafts)
        move(drafts / path.name, path)


def sync(folder: Path) -> None:
    """Puts the folder's files on the disk, so that a power cut after they are moved cannot leave them empty."""
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb+") as stream:
            os.fsync(stream.fileno())


def move(draft: Path, path: Path) -> None:
    """Puts `draft` at `path`, with the mode of what was there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        shutil.copymode(path, draft)
    draft.replace(path)


def cache_folder(kind: str) -> Path:
    """Where derived files of one kind are kept. All of them can be deleted and made again."""
    return Path(os.environ.get("RATIO_GAN_CACHE") or platformdirs.user_cache_dir("ratio_gan"), kind)


def file_digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
