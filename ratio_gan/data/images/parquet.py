"""Images in Parquet files, as Hugging Face keeps them."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ratio_gan import files
from ratio_gan.data import labels
from ratio_gan.data.images.cache import Collection, Entry
from ratio_gan.data.images.folders import remembered
from ratio_gan.data.labels import Labelling
from ratio_gan.errors import InputError

_ROWS = 64  # at a time


def image_columns(path: Path) -> list[str] | None:
    """Those that hold files: each cell has its `bytes`, and a `path`. None if the file is damaged."""
    if path.suffix.lower() != ".parquet" or not path.is_file():
        return []
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        schema = pq.read_schema(path)
    except (pa.ArrowException, OSError):
        return None
    return [field.name for field in schema if pa.types.is_struct(field.type) and "bytes" in field.type.names]


class ParquetImages(Collection):
    """The rows of one file, or of several shards, below a folder."""

    def __init__(self, folder: Path, paths: Sequence[Path]) -> None:
        super().__init__(str(folder))
        self.folder, self.paths = folder, paths

    def digest(self) -> str:
        stamps = [(self._named(path), path.stat()) for path in self.paths]
        return remembered(
            stamps, lambda: " ".join(f"{self._named(path)} {files.file_digest(path)}" for path in self.paths)
        )

    def _named(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def entries(self) -> Iterator[Entry]:
        import pyarrow as pa

        for path in self.paths:
            try:
                yield from self._entries(path)
            except (pa.ArrowException, OSError) as error:
                raise InputError(f"{path} is damaged ({error}). Fetch it again.") from error

    def _entries(self, path: Path) -> Iterator[Entry]:
        import pyarrow.parquet as pq

        with pq.ParquetFile(path) as table:
            if len(images := image_columns(path) or []) != 1:
                raise InputError(f"{path} must have one column of images, and it has {images or 'none'}.")
            label, names = _label_column(table.schema_arrow)
            batches = table.iter_batches(_ROWS, columns=[*images, *filter(None, [label])])
            for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
                content, value = (row[images[0]] or {}).get("bytes"), row.get(label)
                if names and isinstance(value, int):
                    value = names[value] if 0 <= value < len(names) else None  # −1 marks a hidden label
                name = f"{self._named(path)}, row {number:09}"
                yield Entry(name, content or "the row holds no file", "" if value is None else str(value))

    def classes(self, groups: Sequence[str]) -> Labelling:
        found = labels.of_texts(groups, "the label column") if any(groups) else Labelling()
        splits = labels.of_folders([re.sub(r"-[^/]*$|\.parquet$", "", self._named(path)) for path in self.paths])
        together = [decision for decision in splits.decisions if "are splits" in decision]
        return Labelling(found.names, np.asarray(found.indices), together + found.decisions)


def _label_column(schema: Any) -> tuple[str | None, list[str]]:
    """Its name, and the names of its classes where the file declares them."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    declared = {name: one["names"] for name, one in features.items() if isinstance(one, dict) and "names" in one}
    name = labels.column_among(schema.names) or next(iter(declared), None)
    return name, declared.get(name, [])
