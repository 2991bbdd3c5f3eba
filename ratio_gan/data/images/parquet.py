"""Images in Parquet files, as Hugging Face keeps them."""

import json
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


def image_columns(path: Path) -> list[str]:
    """Those that hold files: each cell has its `bytes`, and a `path`."""
    if path.suffix.lower() != ".parquet" or not path.is_file():
        return []
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        schema = pq.read_schema(path)
    except pa.ArrowException:  # the reader of tables names the damage
        return []
    return [field.name for field in schema if pa.types.is_struct(field.type) and "bytes" in field.type.names]


class ParquetImages(Collection):
    """The rows of one file, or of several shards."""

    def __init__(self, name: str, paths: Sequence[Path]) -> None:
        super().__init__(name)
        self.paths = paths

    def digest(self) -> str:
        stamps = [(path.name, path.stat()) for path in self.paths]
        return remembered(stamps, lambda: " ".join(map(files.file_digest, self.paths)))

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
            if len(images := image_columns(path)) != 1:
                raise InputError(f"{path} must have one column of images, and it has {images or 'none'}.")
            label, names = _label_column(table.schema_arrow)
            batches = table.iter_batches(_ROWS, columns=[*images, *filter(None, [label])])
            for number, row in enumerate(row for batch in batches for row in batch.to_pylist()):
                content, value = (row[images[0]] or {}).get("bytes"), row.get(label)
                if names and isinstance(value, int):
                    value = names[value] if 0 <= value < len(names) else None  # −1 marks a hidden label
                name = f"{path.name}, row {number:09}"
                yield Entry(name, content or "the row holds no file", "" if value is None else str(value))

    def classes(self, groups: Sequence[str]) -> Labelling:
        found = labels.of_texts(groups, "the label column") if any(groups) else Labelling()
        splits = labels.of_folders([path.stem.split("-")[0] for path in self.paths])
        together = [] if splits.names else splits.decisions
        return Labelling(found.names, np.asarray(found.indices), together + found.decisions)


def _label_column(schema: Any) -> tuple[str | None, list[str]]:
    """Its name, and the names of its classes where the file declares them."""
    features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
    declared = {name: one["names"] for name, one in features.items() if isinstance(one, dict) and "names" in one}
    name = labels.column_among(schema.names) or next(iter(declared), None)
    return name, declared.get(name, [])
