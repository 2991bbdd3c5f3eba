"""From the flags that were given to the data and the settings that a run will have."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ratio_gan import data, limits, progress
from ratio_gan.data.sources import DEFAULT_SIDE
from ratio_gan.errors import InputError
from ratio_gan.estimation.pool import MIN_ROWS
from ratio_gan.runs import precision, presets
from ratio_gan.runs.fine_tuning import Parent
from ratio_gan.runs.loading import identity
from ratio_gan.runs.settings import Settings
from ratio_gan.runs.stored import StoredRun
from ratio_gan.storage.folder import refuse_changes


@dataclasses.dataclass(frozen=True)
class Preparation:
    """`inputs` identifies all that was read, so that a change is found whatever its path."""

    settings: Settings
    dataset: data.Dataset
    origin: data.Dataset | None
    parent: Parent | None
    inputs: dict[str, Any]

    @classmethod
    def of(cls, given: Mapping[str, Any], stored: StoredRun | None, has_begun: bool = False) -> Self:
        """`stored` is the configuration of the run to continue. One that `has_begun` no longer needs its parent."""
        parent = Parent.load(given["init_from"], given) if given.get("init_from") and not has_begun else None
        given = {**_inherited(stored), **(parent.settings if parent else {}), **given}
        dataset, origin = _read(Settings(**given))
        settings, count = presets.resolve(given, dataset.samples.shape), len(dataset.samples)
        if 0 < min(settings.audit_samples, count) < MIN_ROWS:
            raise InputError(f"An audit needs {MIN_ROWS} samples a side. Give more, or --audit_samples 0.")
        for samples in (settings.eval_samples, settings.audit_samples):  # now, and not after hours of training
            limits.check_array((samples, *dataset.samples.shape[1:]), 1, f"{samples:,} samples")
            limits.check_array((samples, settings.latent_dim), 4, f"The noise for {samples:,} samples")
        # `auto` is settled once, so that a run keeps its precision when it resumes on other hardware.
        asked = stored.settings.precision if stored and settings.precision == "auto" else settings.precision
        settings = dataclasses.replace(settings, precision=precision.resolve(asked, dataset.samples.shape[1:]))

        labels = dataset.labelled(dataset.classes)[1] if settings.conditional else None
        inputs = {
            "data": identity(dataset.samples),
            "origin": None if origin is None else identity(origin.samples),
            "classes": None if labels is None else f"{identity(labels)} of {dataset.class_names}",
            "parent": identity(parent.weights()) if parent else stored and stored.inputs["parent"],
        }
        return cls(settings, dataset, origin, parent, inputs)

    def refuse_other_inputs(self, folder: Path, stored: StoredRun) -> None:
        try:
            refuse_changes(folder, stored.inputs, self.inputs)
        except InputError as error:
            raise InputError(f"{error}{stored.on_other_reading(self.dataset)}") from None


def _inherited(stored: StoredRun | None) -> dict[str, Any]:
    """What a run once took from its preset, which a later release's preset must not change."""
    if stored is None:
        return {}
    settings = dataclasses.asdict(stored.settings)
    kept = {name: value for name, value in settings.items() if name not in stored.given}
    return {**kept, "steps": settings["steps"]}


def _read(settings: Settings) -> tuple[data.Dataset, data.Dataset | None]:
    side = presets.PAPER_SIDE if settings.preset == "paper" else DEFAULT_SIDE
    dataset = data.read(settings.data, settings.image_size, skip_bad=settings.skip_bad, default_side=side)
    progress.say("\n  ".join([f"Data: {dataset}", *dataset.decisions]))
    if settings.origin is None:
        return dataset, None
    origin = data.read(settings.origin, skip_bad=settings.skip_bad, default_side=side)
    progress.say("\n  ".join([f"Origin: {origin}", *origin.decisions]))
    return dataset, origin
