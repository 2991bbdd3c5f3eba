"""Image files in a zip or a tar archive. Nothing is ever unpacked under its own name."""

import functools
import lzma
import posixpath
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from ratio_gan import files
from ratio_gan.data.images.cache import Entry
from ratio_gan.data.images.folders import FileTree, Member, is_record, remembered
from ratio_gan.errors import InputError

ENDINGS = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".txz")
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
