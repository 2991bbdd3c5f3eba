"""Image files in a folder, a zip or a tar archive. Nothing is ever unpacked under its own name."""

import functools
import hashlib
import lzma
import os
import posixpath
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ratio_gan import files
from ratio_gan.data.cache import Collection, Entry
from ratio_gan.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 1 << 40
MAX_EXPANSION, FREE_BYTES = 200, 2 << 30  # an archive may unpack to 200 times its size, or to 2 GiB

# Photos that Pillow cannot read (HEIC, raw) are here too, so that they are reported and not passed over.
IMAGE_ENDINGS = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .bmp .gif .tif .tiff .avif .ppm .pgm .pbm .jp2 "  # noqa: SIM905
    ".heic .heif .jxl .dng .cr2 .cr3 .nef .arw .raf .orf .rw2".split()
)
ARCHIVE_ENDINGS = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".txz")
_SPLITS = {"train", "test", "val", "valid", "validation"}
_SETTLED_NS = 2 * 10**9


class Member(NamedTuple):
    name: str
    size: int
    read: Callable[[], bytes]


class FileTree(Collection):
    """Files with paths, whose top-level folders name the classes."""

    def members(self) -> Iterator[Member]:
        raise NotImplementedError

    def entries(self) -> Iterator[Entry]:
        for name, size, read in self.members():
            if _is_hidden(name) or _ending(name) not in IMAGE_ENDINGS:
                self.passed_over["hidden files" if _is_hidden(name) else _ending(name) or "no ending"] += 1
                continue
            try:
                content = read() if size <= MAX_FILE_BYTES else f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB"
            except (
                OSError,
                RuntimeError,
                zipfile.BadZipFile,
                zlib.error,
            ) as error:  # RuntimeError: a password
                content = getattr(error, "strerror", None) or str(error)
            yield Entry(name, content, posixpath.dirname(name))

    def classes(self, groups: Sequence[str]) -> tuple[list[str], list[int]]:
        paths = [[part for part in group.split("/") if part] for group in groups]
        while paths and all(paths):
            tops = [path[0] for path in paths]
            names = sorted(set(tops))
            if len(names) > 1 and not {name.lower() for name in names} <= _SPLITS:
                numbers = {name: number for number, name in enumerate(names)}
                return names, [numbers[top] for top in tops]
            paths = [path[1:] for path in paths]
        return [], []

    def stray(self, groups: Sequence[str]) -> str | None:
        outermost_first = sorted(groups, key=len)
        return outermost_first[0] if self.classes(outermost_first[1:])[0] else None


class Folder(FileTree):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.path = path

    def members(self) -> Iterator[Member]:
        for name, path, status in _walk(str(self.path)):
            yield Member(name, status.st_size, Path(path).read_bytes)

    def digest(self) -> str:
        def of_content() -> str:
            return _combine(f"{entry.name}\0{_hash(entry.content)}" for entry in self.entries())

        return _remembered(((name, status) for name, _, status in _walk(str(self.path))), of_content)


class Archive(FileTree):
    """A zip or tar file, or the folder `inner` within it."""

    def __init__(self, path: Path, inner: str = "") -> None:
        super().__init__(str(path / inner))
        self.path, self.prefix = path, f"{inner}/" if inner else ""
        self.limit = min(MAX_UNPACKED_BYTES, max(FREE_BYTES, MAX_EXPANSION * path.stat().st_size))

    def digest(self) -> str:
        return _remembered([("", self.path.stat())], lambda: files.file_digest(self.path)) + self.prefix

    def members(self) -> Iterator[Member]:
        for member in self._zip() if self.path.suffix.lower() == ".zip" else self._tar():
            name = posixpath.normpath("/" + member.name.replace("\\", "/")).lstrip("/")
            if name.startswith(self.prefix):
                yield member._replace(name=name.removeprefix(self.prefix))

    def entries(self) -> Iterator[Entry]:
        try:
            yield from super().entries()
        except (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError) as error:
            with self.path.open("rb") as stream:
                reason = "it is a web page" if stream.read(256).lstrip()[:1] == b"<" else str(error).splitlines()[0]
            raise InputError(
                f"{self.path} is not a whole archive ({reason}). Download it again, in a browser if a script "
                "fetched this one, and put it at the same path."
            ) from error

    def _zip(self) -> Iterator[Member]:
        with zipfile.ZipFile(self.path) as archive:
            self._check_size(sum(info.file_size for info in archive.infolist()))
            for info in archive.infolist():
                if not info.is_dir():
                    yield Member(info.filename, info.file_size, functools.partial(_read_zip_member, archive, info))

    def _tar(self) -> Iterator[Member]:
        unpacked = 0
        with tarfile.open(self.path) as archive:
            while info := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]  # or it would keep every header
                unpacked += tarfile.BLOCKSIZE + info.size
                self._check_size(unpacked)
                if not info.isdir():
                    yield Member(info.name, info.size, lambda: _read_tar_member(archive, info))
            # tarfile takes a missing or broken header for the end, and a stream's checksum comes last.
            archive.fileobj.seek(archive.offset)
            if archive.fileobj.read(tarfile.RECORDSIZE * 100)[: tarfile.BLOCKSIZE] != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it ends early")

    def _check_size(self, unpacked: int) -> None:
        if unpacked > self.limit:
            raise InputError(
                f"{self.path} unpacks to more than {self.limit >> 30} GiB, the limit for an archive of its size. "
                "If you trust it, unpack it and give the folder."
            )


def _read_zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    with archive.open(info) as stream:
        return stream.read(info.file_size)  # no more, so that a false header cannot fill memory


def _read_tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> bytes:
    stream = archive.extractfile(info) if info.isfile() else None
    if stream is None:
        raise OSError("a link inside the archive, which is not followed")
    return stream.read()


def _walk(folder: str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[tuple[str, str, os.stat_result]]:
    """Each file's relative name, path and status. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    if real in above:
        return
    with os.scandir(folder) as children:
        for child in children:
            if child.is_dir():
                if not _is_hidden(child.name):
                    yield from _walk(child.path, f"{prefix}{child.name}/", (*above, real))
            elif child.is_file():
                yield prefix + child.name, child.path, child.stat()
            elif not os.path.exists(child.path):  # noqa: PTH110 (a broken link, reported when it is read)
                yield prefix + child.name, child.path, child.stat(follow_symlinks=False)


def _remembered(statuses: Iterable[tuple[str, os.stat_result]], compute: Callable[[], str]) -> str:
    """A hash of files' content, computed again only if the file system says that one of them changed."""
    now, newest = time.time_ns(), 0

    def stamps() -> Iterator[str]:
        nonlocal newest
        for name, status in statuses:
            newest = max(newest, status.st_ctime_ns)
            yield f"{name}\0{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"

    note = files.cache_folder("digests") / _combine(stamps())
    if note.exists():
        return note.read_text()
    digest = compute()
    if now - newest > _SETTLED_NS:  # a second edit within one tick of the clock would leave the same stamp
        with files.atomic(note) as draft:
            draft.write_text(digest)
    return digest


def _combine(texts: Iterable[str]) -> str:
    """A hash that does not depend on the order, so that nothing need be held for sorting."""
    return f"{sum(int(_hash(text), 16) for text in texts) % 2**256:064x}"


def _hash(content: bytes | str) -> str:
    return hashlib.sha256(os.fsencode(content)).hexdigest()


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part in ("__MACOSX", "@eaDir") for part in name.split("/"))


def _ending(name: str) -> str:
    return posixpath.splitext(name)[1].lower()
