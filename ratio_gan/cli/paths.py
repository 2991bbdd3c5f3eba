"""Refuses a mistyped path before a command starts its libraries, which takes seconds."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from ratio_gan import data, files
from ratio_gan.errors import InputError
from ratio_gan.runs import finding
from ratio_gan.runs.settings import Options, Shared

# A run that has begun holds what it took from these, so they may be gone.
_AT_THE_START = ("init_from", "backbone")


def check(options: type[Options], given: Mapping[str, Any]) -> None:
    """Each given flag whose setting declares what it `finds`."""
    folder = given.get("run_dir") or given.get("sweep_dir")
    has_begun = folder and any(files.local(folder).glob("[!.]*"))
    for field in dataclasses.fields(options):
        kind, path = field.metadata["finds"], given.get(field.name)
        if kind and path and not (has_begun and field.name in _AT_THE_START):
            _CHECKS[kind](path)
    if given.get("plugin"):
        _require(given["plugin"], "--plugin takes a .py file, and there is none at {}.")


def _require(path: str, complaint: str) -> None:
    if not files.local(path).exists():
        raise InputError(complaint.format(path) + files.suggest_near(files.local(path)))


def _backbone(source: str) -> None:
    if source not in (Shared.backbone, "none"):
        _require(source, f"--backbone takes {Shared.backbone} or a file of its weights, and there is none at {{}}.")


def _features(source: str) -> None:
    if path := source.partition(":")[2]:
        _require(path, "The weights for --features are not at {}.")


_CHECKS: dict[str, Callable[[str], object]] = {
    "data": data.sources.require,
    "model": finding.require_model,
    "model or data": lambda path: (finding.require_model if finding.is_model(path) else data.sources.require)(path),
    "table": lambda path: _require(path, "There is no table at {}. Give a CSV, Parquet, .xlsx or .npy file."),
    "latents": lambda path: _require(path, "There are no latents at {}. Give an .npy file, as project writes."),
    "estimator": lambda path: _require(path, "There is no estimator at {}. Give a folder that fit-ratio wrote."),
    "backbone": _backbone,
    "features": _features,
}
