"""The files that give images their labels: StyleGAN's dataset.json, and Hugging Face's metadata."""

import dataclasses
import posixpath
from collections.abc import Iterator, Mapping, Sequence

from ratio_gan.data import labels
from ratio_gan.data.labels import Labelling

_STYLEGAN = "dataset.json"
NAMES = (_STYLEGAN, "metadata.csv", "metadata.jsonl")


class LabelFiles:
    """The labels that a tree of files has given so far. It is false until one such file has been read."""

    def __init__(self) -> None:
        self._by_folder: dict[str, dict[str, str]] = {}  # and then by an image's path within that folder
        self._source, self._unreadable = "the files beside the images", ""

    def __bool__(self) -> bool:
        return bool(self._by_folder)

    def learn(self, path: str, content: bytes) -> bool:
        """Reads one. False if it says nothing new."""
        folder, name = posixpath.split(path)
        if folder in self._by_folder:
            return False
        found = labels.of_stylegan_record(content) if name == _STYLEGAN else labels.of_metadata(name, content)
        if found is None:
            if name != _STYLEGAN:  # a name that other programs use too
                self._unreadable = name
            return False
        self._by_folder[folder], self._source = found, name
        return True

    def label(self, path: str, otherwise: str) -> str:
        """An image's label by the nearest file above it, which may give none."""
        return next((found.get(inner, "") for found, inner in above(path, self._by_folder)), otherwise)

    def classes(self, folders: Sequence[str], texts: Sequence[str], prefers_labels: bool) -> Labelling:
        """For images with these folders and labels. A dataset.json comes first, then the folders, then other labels."""
        by_folder = labels.of_folders(folders)
        if self._source == _STYLEGAN or (any(texts) and (prefers_labels or not by_folder.names)):
            return labels.of_texts(texts, self._source)
        unused = [f"The classes are the folders, not those of {self._source}."] * any(texts)
        if self._unreadable and not by_folder.names:
            unused.append(
                f"{self._unreadable} gives no classes. That takes UTF-8, and the columns file_name and label."
            )
        return dataclasses.replace(by_folder, decisions=by_folder.decisions + unused)


def above[Known](path: str, by_folder: Mapping[str, Known]) -> Iterator[tuple[Known, str]]:
    """What is known of each folder around the file, nearest first, with the file's path within that folder."""
    parts = path.split("/") if by_folder else []
    for depth in reversed(range(len(parts))):
        if (folder := "/".join(parts[:depth])) in by_folder:
            yield by_folder[folder], "/".join(parts[depth:])
