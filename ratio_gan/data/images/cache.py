"""Decodes a collection of image files once, into a uint8 array on disk that is then memory-mapped."""

import collections
import contextlib
import dataclasses
import hashlib
import json
import shutil
import sqlite3
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO

import filelock
import numpy as np

from ratio_gan import files, formats, machine, progress
from ratio_gan.data import levels
from ratio_gan.data.dataset import Dataset
from ratio_gan.data.images import decoding
from ratio_gan.data.images.decoding import Decoded, Size
from ratio_gan.data.labels import Labelling
from ratio_gan.data.levels import Levels
from ratio_gan.errors import InputError

_MOST_THREADS = 8
_LEAST_TRANSPARENT = 0.05  # of the images. Fewer are strays among opaque ones
_CHUNK_FILES, _CHUNK_BYTES = 128, 1 << 22


@dataclasses.dataclass(frozen=True)
class Entry:
    """One image file. `content` is the reason, if it could not be read. `group` decides its class."""

    name: str
    content: bytes | str
    group: str = ""


class Collection:
    """Image files in any order.

    Attributes:
        passed_over: The other files that `entries` last met, counted by ending.
        learnt_late: Whether it met a file that changes what earlier ones mean, so that they must be read again.
    """

    def __init__(self, name: str) -> None:
        self.name, self.learnt_late = name, False
        self.passed_over: collections.Counter[str] | None = None

    def entries(self) -> Iterator[Entry]:
        raise NotImplementedError

    def digest(self) -> str:
        """A hash of the content."""
        raise NotImplementedError

    def classes(self, groups: Sequence[str]) -> Labelling:
        """One index for each group."""
        raise NotImplementedError

    def stray(self, groups: Sequence[str]) -> str | None:
        """The group but for which there would be classes."""
        return None


class _SizesDifferError(Exception):
    pass


class _StrayTransparencyError(Exception):
    pass


def prepare(
    collection: Collection,
    size: Size | None,
    fallback: Size,
    fixed: Levels | None = None,
    background: str | None = None,
) -> Dataset:
    """The images in order of name.

    Without a `size`, small images of one size keep it and others get `fallback`. `fixed` replaces the levels found.
    """
    digest = collection.digest()
    key = hashlib.sha256(f"{digest} centre crop {size or ('own', fallback)} {background}".encode()).hexdigest()[:32]
    home = files.cache_folder(f"images-v{formats.IMAGE_CACHE}") / key

    def write(draft: Path, used: Levels, size: Size | None = size, background: str | None = background) -> Levels:
        try:
            return _write(collection, size, used, background, draft)
        except _SizesDifferError:
            return write(draft, used, fallback, background)
        except _StrayTransparencyError:
            return write(draft, used, size, "white")

    def fill(folder: Path, used: Levels | None) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        with files.atomic(folder) as draft, decoding.own_limits():
            draft.mkdir()
            spans = write(draft, used or {})
            if collection.learnt_late:
                spans = write(draft, used or {})
            if used is None and levels.chosen(spans):
                write(draft, levels.chosen(spans))
            if collection.digest() != digest:
                raise InputError(f"{collection.name} changed while it was being read. Try again when it is complete.")

    def read(folder: Path, used: Levels | None) -> Dataset:
        if found := _open_if_whole(folder, collection):  # without the lock, which a read-only cache cannot give
            return found
        with files.caching():
            home.mkdir(parents=True, exist_ok=True)
            with filelock.FileLock(home / "lock"):
                if not _open_if_whole(folder, collection):  # another process may have been filling it
                    fill(folder, used)
                return _open(folder, collection)

    dataset = read(home / "images", None)
    if fixed is None or fixed == dataset.levels:
        return dataset
    return read(home / f"images-{hashlib.sha256(json.dumps(fixed).encode()).hexdigest()[:16]}", fixed)


def _open_if_whole(folder: Path, collection: Collection) -> Dataset | None:
    try:
        return _open(folder, collection)
    except (OSError, ValueError, EOFError):
        return None


def _open(folder: Path, collection: Collection) -> Dataset:
    facts = json.loads((folder / "facts.json").read_bytes())
    # Other files come and go without changing the images, so the latest count of them stands.
    stored = facts.pop("passed_over")
    others = stored if collection.passed_over is None else collection.passed_over
    facts["notes"] |= {f"passed over: {ending}": count for ending, count in sorted(others.items())}
    labels = np.load(folder / "labels.npy") if facts["class_names"] else None
    return Dataset(np.load(folder / "pixels.npy", mmap_mode="r"), labels, kind="pixels", **facts)


def _write(collection: Collection, size: Size | None, used: Levels, background: str | None, folder: Path) -> Levels:
    """Returns the span of the values at each depth."""
    notes: collections.Counter[str] = collections.Counter()
    sizes: collections.Counter[Size] = collections.Counter()
    groups: dict[str, int] = {}
    spans: Levels = {}
    skipped, grey = {}, True
    # Names are sorted on disk, by SQLite, so that memory does not grow with their number.
    with contextlib.closing(sqlite3.connect("")) as index, (folder / "unsorted").open("w+b") as unsorted:
        index.execute("CREATE TABLE images (name, grouping)")
        for entry, image in _decode_all(collection.entries(), size, used, background or decoding.NO_BACKGROUND):
            if isinstance(image, str):
                skipped[entry.name] = image
                continue
            sizes[image.original_size] += 1
            if size is None and (len(sizes) > 1 or max(image.original_size) > decoding.MAX_OWN_SIDE):
                raise _SizesDifferError
            notes.update(image.conversions)
            levels.widen(spans, *image.span)
            grey = grey and bool((image.pixels[..., 1:3] == image.pixels[..., :1]).all())
            unsorted.write(image.pixels.tobytes())
            name = unicodedata.normalize("NFC", entry.name).encode(errors="surrogateescape")
            index.execute("INSERT INTO images VALUES (?, ?)", (name, groups.setdefault(entry.group, len(groups))))

        if background is None and 0 < notes[decoding.KEPT] < _LEAST_TRANSPARENT * sizes.total():
            raise _StrayTransparencyError
        channels = 4 if notes[decoding.KEPT] else 1 if grey else 3
        shape = (sizes.total(), *(size or next(iter(sizes), (0, 0))), channels)
        _copy_in_order(unsorted, index.execute("SELECT rowid - 1 FROM images ORDER BY name"), shape, folder)
        classes = collection.classes(list(groups))
        if classes.names:
            rows = index.execute("SELECT grouping FROM images ORDER BY name")
            np.save(folder / "labels.npy", np.fromiter((classes.indices[group] for (group,) in rows), np.int32))
        elif (stray := collection.stray(list(groups))) is not None:
            query = "SELECT count(*), min(name) FROM images WHERE grouping = ?"
            count, first = index.execute(query, (groups[stray],)).fetchone()
            notes[f"outside the class folders, so that no image has a class: {first.decode(errors='replace')}"] = count
    (folder / "unsorted").unlink()

    used = {depth: span for depth, span in used.items() if depth in spans}
    facts = {
        "class_names": classes.names,
        "notes": dict(sorted(notes.items())),
        "passed_over": collection.passed_over or {},
        "sizes": {f"{height}×{width}": count for (height, width), count in sizes.most_common(5)},
        "skipped": dict(sorted(skipped.items())),
        "levels": used,
        "decisions": levels.describe(used) + classes.decisions,
    }
    (folder / "facts.json").write_text(json.dumps(facts))
    return spans


def _copy_in_order(unsorted: BinaryIO, rows: Iterable[tuple[int]], shape: tuple[int, ...], folder: Path) -> None:
    length = shape[1] * shape[2] * 4
    # Plain writes report a full disk. A writable memory map would crash instead.
    with (folder / "pixels.npy").open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "|u1", "fortran_order": False, "shape": shape})
        for (row,) in rows:
            unsorted.seek(row * length)
            stream.write(np.frombuffer(unsorted.read(length), np.uint8).reshape(-1, 4)[:, : shape[3]].tobytes())


def _decode_all(
    entries: Iterator[Entry], size: Size | None, used: Levels, background: str
) -> Iterator[tuple[Entry, Decoded | str]]:
    """Each entry with its pixels or the reason it has none, decoded in parallel with little held at once."""

    def decode(entry: Entry) -> Decoded | str:
        try:
            return (
                entry.content
                if isinstance(entry.content, str)
                else decoding.decode(entry.content, size, used, background)
            )
        except InputError as error:
            return str(error)

    def decode_chunk(chunk: list[Entry]) -> list[tuple[Entry, Decoded | str]]:
        return [(entry, decode(entry)) for entry in chunk]

    pending: collections.deque[Future] = collections.deque()
    threads = min(_MOST_THREADS, machine.cores())
    with ThreadPoolExecutor(threads) as pool, progress.bar("Decoding", None, "image") as bar:
        for chunk in _chunks(entries):
            pending.append(pool.submit(decode_chunk, chunk))
            if len(pending) > threads:
                yield from pending.popleft().result()
            bar.update(len(chunk))
        for future in pending:
            yield from future.result()


def _chunks(entries: Iterator[Entry]) -> Iterator[list[Entry]]:
    chunk, held = [], 0
    for entry in entries:
        chunk.append(entry)
        held += len(entry.content)
        if len(chunk) == _CHUNK_FILES or held > _CHUNK_BYTES:
            yield chunk
            chunk, held = [], 0
    yield chunk
