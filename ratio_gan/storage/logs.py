"""metrics.jsonl and TensorBoard's event files."""

import io
import json
import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from ratio_gan import files
from ratio_gan.errors import InputError

# One file for each process, so that a record torn by a kill is always a file's last.
_EVENT_FILE = f"events.out.tfevents.{time.time():.0f}.{os.getpid()}"


def read_rows(path: Path) -> list[dict[str, Any]]:
    """The rows of a JSON Lines file, less a last line that a kill cut short."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in lines if line.strip()]
    except ValueError as error:
        raise InputError(f"{path} has a line that is not JSON ({error}). Repair or delete the file.") from error


def read_metrics(path: Path) -> list[dict[str, Any]]:
    """The rows of a run's log, each of which has a step."""
    rows = read_rows(path)
    for number, row in enumerate(rows, 1):
        if not (isinstance(row, dict) and isinstance(row.get("step"), int)):
            raise InputError(f'Row {number} of {path} has no "step". Repair or delete that row.')
    return rows


def append_row(path: Path, row: Mapping[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as stream:
        stream.write(json_line(row))
        stream.flush()
        os.fsync(stream.fileno())  # a checkpoint may follow, and must not outlive its rows


def drop_rows_after(path: Path, step: int) -> None:
    if path.exists():
        with files.atomic(path) as draft:
            draft.write_text("".join(json_line(row) for row in read_metrics(path) if row["step"] <= step))


def json_line(row: Mapping[str, Any]) -> str:
    # JSON has no NaN.
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in row.items()
    }
    return json.dumps(finite) + "\n"


class Events:
    """Appends to a TensorBoard folder."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / _EVENT_FILE

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        scalars = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self._write(step=step, summary=Summary(value=scalars))

    def image(self, step: int, tag: str, image: Image.Image) -> None:
        png = io.BytesIO()
        image.save(png, "PNG")
        encoded = Summary.Image(height=image.height, width=image.width, encoded_image_string=png.getvalue())
        self._write(step=step, summary=Summary(value=[Summary.Value(tag=tag, image=encoded)]))

    def restart(self, step: int) -> None:
        """Tells TensorBoard to forget what an earlier process logged after `step`."""
        self._write(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def _write(self, **fields: Any) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        header = [] if self.path.exists() else [{"file_version": "brain.Event:2"}]
        with self.path.open("ab") as stream:
            for event in (*header, fields):
                RecordWriter(stream).write(Event(wall_time=time.time(), **event).SerializeToString())
