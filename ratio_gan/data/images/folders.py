"""Image files with paths, as a folder holds them."""

import collections
import errno
import functools
import hashlib
import json
import os
import posixpath
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ratio_gan import files, formats, marks
from ratio_gan.data.images import label_files
from ratio_gan.data.images.cache import Collection, Entry
from ratio_gan.data.labels import Labelling

MAX_FILE_BYTES = 1 << 30
# Photos that Pillow cannot read are here too, so that they are reported and not passed over.
IMAGE_ENDINGS = frozenset(
    ".jpg .jpeg .jpe .jfif .png .webp .bmp .gif .tif .tiff .avif .heic .heif .hif .ppm .pgm .pbm .jp2 "  # noqa: SIM905
    ".jxl .dng .cr2 .cr3 .nef .arw .raf .orf .rw2".split()
)
OWN_OUTPUT, OWN_SAMPLES = "ratio_gan's own output", "ratio_gan's own samples"
_RECORDS = (*label_files.NAMES, *marks.WITH_PICTURES)
_SETTLED_NS = 2 * 10**9


class Member(NamedTuple):
    """A file. A link or a folder that cannot be followed has the reason as its `fault`.

    `label` is that of a file beside it in a WebDataset.
    """

    name: str
    size: int
    read: Callable[[], bytes]
    fault: str | None = None
    label: str = ""


def is_record(name: str) -> bool:
    """Whether a file of this name may say what its neighbours are, and so is best read before them."""
    return posixpath.basename(name) in _RECORDS


class FileTree(Collection):
    """Files with paths, of which it takes the images that are not the program's own.

    An entry's group is its folder and its label, with a null character between them.

    Attributes:
        takes_samples: Whether single images that the program generated count as data. Its pictures never do.
        prefers_labels: Whether any labels outrank the folders.
    """

    prefers_labels = False

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.takes_samples = False
        self._own: dict[str, marks.FolderKind] = {}
        self._labels = label_files.LabelFiles()

    def members(self) -> Iterator[Member]:
        raise NotImplementedError

    def entries(self) -> Iterator[Entry]:
        self.passed_over, self.learnt_late = collections.Counter(), False
        seen = set[str]()
        for member in self.members():
            folder = posixpath.dirname(member.name)
            if is_record(member.name) and not is_hidden(member.name) and self._learn(member):
                self.learnt_late |= any(f"{other}/".startswith(posixpath.join(folder, "")) for other in seen)
            if not (reason := self._passed_by_name(member)):
                content = content_of(member)
                mark = marks.picture_mark(content) if isinstance(content, bytes) else None
                if mark is None or (mark == marks.SAMPLE and self.takes_samples):
                    seen.add(folder)
                    yield Entry(member.name, content, self._group(member))
                    continue
                reason = OWN_SAMPLES if mark == marks.SAMPLE else OWN_OUTPUT
            self.passed_over[reason] += 1

    def classes(self, groups: Sequence[str]) -> Labelling:
        folders, _, texts = zip(*(group.partition("\0") for group in groups), strict=True) if groups else ((),) * 3
        return self._labels.classes(folders, texts, self.prefers_labels)

    def stray(self, groups: Sequence[str]) -> str | None:
        if self._labels:
            return None
        outermost_first = sorted(groups, key=len)
        return outermost_first[0] if self.classes(outermost_first[1:]).names else None

    def _learn(self, member: Member) -> bool:
        """Takes note of a record. False if it says nothing new."""
        folder, name = posixpath.split(member.name)
        if isinstance(content := content_of(member), str):
            return False
        if name in label_files.NAMES:
            return self._labels.learn(member.name, content)
        if folder in self._own or (kind := marks.kind_of(name, content)) is None:
            return False
        self._own[folder] = kind
        return True

    def _passed_by_name(self, member: Member) -> str | None:
        name = member.name
        if is_hidden(name):
            return "hidden files"
        around = label_files.above(name, self._own)
        if marks.is_preview(name) or any(kind.has_part(path.split("/")[0]) for kind, path in around):
            return OWN_OUTPUT
        return None if member.fault or ending_of(name) in IMAGE_ENDINGS else ending_of(name) or "no ending"

    def _group(self, member: Member) -> str:
        return f"{posixpath.dirname(member.name)}\0{self._labels.label(member.name, member.label)}"


class Folder(FileTree):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.path = path

    def members(self) -> Iterator[Member]:
        return (member for member, _ in _walk(str(self.path)))

    def digest(self) -> str:
        def of_content() -> tuple[str, Any]:
            content = _combine(f"{entry.name}\0{entry.group}\0{_hash(entry.content)}" for entry in self.entries())
            return content, self.passed_over

        stamps = ((f"{member.name} {self.takes_samples}", status) for member, status in _walk(str(self.path)))
        digest, passed_over = remembered(stamps, of_content)
        self.passed_over = collections.Counter(passed_over)
        return digest


class LoneFile(Collection):
    """One image, which is read even if it is the program's own."""

    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.path = path

    def entries(self) -> Iterator[Entry]:
        yield Entry(self.path.name, content_of(Member(self.path.name, self.path.stat().st_size, self.path.read_bytes)))

    def digest(self) -> str:
        return f"{self.path.name} {files.file_digest(self.path)}"

    def classes(self, groups: Sequence[str]) -> Labelling:
        return Labelling()


def _walk(folder: str, prefix: str = "", above: tuple[str, ...] = ()) -> Iterator[tuple[Member, os.stat_result | None]]:
    """Each file, with its status if a change to it matters. Links are followed, but not in circles."""
    real = os.path.realpath(folder)
    if real in above:
        return
    records = [Path(folder, name) for name in _RECORDS if os.path.isfile(Path(folder, name))]  # noqa: PTH113
    for path in records:
        yield Member(prefix + path.name, path.stat().st_size, path.read_bytes), path.stat()
    own = next((kind for kind in marks.WITH_PICTURES.values() if records and kind.is_at(Path(folder))), None)
    with os.scandir(folder) as children:
        for child in children:
            name, read = prefix + child.name, functools.partial(_read, child.path)
            try:
                if child.name in _RECORDS and child.is_file():
                    continue
                if own and own.has_part(child.name):  # which may be changing, so it is not entered
                    yield Member(name, 0, read), None
                elif child.is_dir():
                    if not is_hidden(child.name):
                        yield from _walk(child.path, f"{name}/", (*above, real))
                elif ending_of(name) not in IMAGE_ENDINGS:
                    yield Member(name, 0, read), None
                elif (status := child.stat()) and child.is_file():
                    yield Member(name, status.st_size, read), status
            except OSError as error:
                fault = "a link that leads back to itself" if error.errno == errno.ELOOP else error.strerror
                yield Member(name, 0, read, fault), None


def _read(path: str) -> bytes:
    return Path(path).read_bytes()


def content_of(member: Member) -> bytes | str:
    """A file's bytes, or the reason that they cannot be read."""
    if member.fault or member.size > MAX_FILE_BYTES:
        return member.fault or f"larger than the limit of {MAX_FILE_BYTES >> 30} GiB"
    try:
        return member.read()
    except (OSError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:  # RuntimeError: a password
        return getattr(error, "strerror", None) or str(error)


def remembered(statuses: Iterable[tuple[str, os.stat_result | None]], compute: Callable[[], Any]) -> Any:
    """What follows from files' content, computed again only if the file system says that one of them changed."""
    now, newest = time.time_ns(), 0

    def stamps() -> Iterator[str]:
        nonlocal newest
        for name, status in statuses:
            newest = max(newest, status.st_ctime_ns if status else 0)
            yield f"{name}\0{status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)}"

    note = files.cache_folder(f"digests-v{formats.IMAGE_CACHE}") / _combine(stamps())
    if note.exists():
        return json.loads(note.read_bytes())
    found = compute()
    if now - newest > _SETTLED_NS:  # a second edit within one tick of the clock would leave the same stamp
        with files.caching(is_optional=True), files.atomic(note) as draft:
            draft.write_text(json.dumps(found))
    return found


def _combine(texts: Iterable[str]) -> str:
    """A hash that does not depend on the order, so that nothing need be held for sorting."""
    return f"{sum(int(_hash(text), 16) for text in texts) % 2**256:064x}"


def _hash(content: bytes | str) -> str:
    return hashlib.sha256(os.fsencode(content)).hexdigest()


def is_hidden(name: str) -> bool:
    return any(part.startswith(".") or part in ("__MACOSX", "@eaDir") for part in name.split("/"))


def ending_of(name: str) -> str:
    return posixpath.splitext(name)[1].lower()
