"""Image files in a zip or a tar archive. Nothing is ever unpacked under its own name."""

import collections
import functools
import itertools
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ratio_gan import files
from ratio_gan.data import labels
from ratio_gan.data.images.cache import Entry
from ratio_gan.data.images.folders import IMAGE_ENDINGS, FileTree, Member, content_of, ending_of, is_record, remembered
from ratio_gan.errors import InputError

ENDINGS = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".txz")
_SIDECARS, _MOST_OF_A_KEY = (".cls", ".json"), 8
MAX_UNPACKED_BYTES = 1 << 40
MAX_EXPANSION, FREE_BYTES = 200, 2 << 30  # an archive may unpack to 200 times its size, or to 2 GiB


class Archive(FileTree):
    """A zip or tar file, or the folder `inner` within it."""

    def __init__(self, path: Path, inner: str = "") -> None:
        super().__init__(str(path / inner))
        self.path, self.prefix = path, f"{inner}/" if inner else ""
        self.limit = min(MAX_UNPACKED_BYTES, max(FREE_BYTES, MAX_EXPANSION * path.stat().st_size))

    def digest(self) -> str:
        content = remembered([("", self.path.stat())], lambda: files.file_digest(self.path))
        return f"{content} {self.prefix} {self.takes_samples}"

    def members(self) -> Iterator[Member]:
        if self.path.suffix.lower() == ".zip":
            return self._within(self._zip())
        return _with_sidecars(self._within(self._tar()))

    def _within(self, members: Iterator[Member]) -> Iterator[Member]:
        for member in members:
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
            for info in sorted(archive.infolist(), key=lambda info: not is_record(info.filename)):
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
                    yield Member(info.name, info.size, functools.partial(_read_tar_member, archive, info))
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


class Shards(FileTree):
    """A WebDataset: tar files that hold the images between them. Its folders only keep the files few."""

    prefers_labels = True

    def __init__(self, folder: Path, paths: Sequence[Path]) -> None:
        super().__init__(str(folder))
        self.archives = {path.relative_to(folder).as_posix(): Archive(path) for path in paths}

    def digest(self) -> str:
        return " ".join(f"{name} {archive.digest()}" for name, archive in self.archives.items())

    def entries(self) -> Iterator[Entry]:
        self.passed_over, self.learnt_late = collections.Counter(), False
        for name, archive in self.archives.items():
            for entry in archive.entries():
                yield Entry(f"{name}/{entry.name}", entry.content, posixpath.join(posixpath.dirname(name), entry.group))
            self.passed_over += archive.passed_over or collections.Counter()
            self.learnt_late |= archive.learnt_late


def _with_sidecars(members: Iterator[Member]) -> Iterator[Member]:
    """A WebDataset's files for one image lie together, and their names agree up to the first dot."""

    def key(member: Member) -> tuple[str, str]:
        return posixpath.dirname(member.name), posixpath.basename(member.name).partition(".")[0]

    for _, alike in itertools.groupby(members, key):
        # A tar file goes by once, so each is read now: a few at a time, since all of cat.1.jpg, cat.2.jpg… share a key.
        while held := [_held(member) for member in itertools.islice(alike, _MOST_OF_A_KEY)]:
            sidecars = [one for one in held if ending_of(one.name) in _SIDECARS and not one.fault]
            label = max((labels.of_sidecar(ending_of(one.name), one.read()) for one in sidecars), default="")
            yield from (member._replace(label=label) for member in held)


def _held(member: Member) -> Member:
    if not (ending_of(member.name) in (*IMAGE_ENDINGS, *_SIDECARS) or is_record(member.name)):
        return member
    content = content_of(member)
    if isinstance(content, str):
        return (
            member._replace(fault=content) if ending_of(member.name) in IMAGE_ENDINGS else member._replace(read=bytes)
        )
    return member._replace(read=lambda: content)


def _read_zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    with archive.open(info) as stream:
        return stream.read(info.file_size)  # no more, so that a false header cannot fill memory


def _read_tar_member(archive: tarfile.TarFile, info: tarfile.TarInfo) -> bytes:
    stream = archive.extractfile(info) if info.isfile() else None
    if stream is None:
        raise OSError("a link inside the archive, which is not followed")
    return stream.read()
