"""From what was asked for to the data and the settings that a run will have."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from ratio_gan import data, limits, networks, parts, presets, progress
from ratio_gan.backend.common import Accelerator
from ratio_gan.data.sources import DEFAULT_SIDE, in_bytes_if_signed
from ratio_gan.errors import InputError
from ratio_gan.ratios.pool import MIN_ROWS
from ratio_gan.runs import building, optimizing, precision
from ratio_gan.runs.fine_tuning import Parent
from ratio_gan.runs.loading import identity
from ratio_gan.runs.request import Request
from ratio_gan.runs.settings import CHANGEABLE, ReadingOptions, Settings, TableOptions
from ratio_gan.runs.stored import StoredRun
from ratio_gan.spaces import Pixels
from ratio_gan.storage.folder import refuse_changes

# The settings that decide what is read.
READING = (
    "data",
    "origin",
    "preset",
    *(field.name for kind in (ReadingOptions, TableOptions) for field in dataclasses.fields(kind)),
)


class Reader:
    """Reads a run's data and origin. It keeps the last, since a sweep's variants mostly share theirs."""

    def __init__(self) -> None:
        self._kept: dict[tuple, tuple[data.Dataset, data.Dataset | None]] = {}

    def __call__(self, settings: Settings, request: Request) -> tuple[data.Dataset, data.Dataset | None]:
        key = tuple((getattr(settings, name), id(request.objects.get(name))) for name in READING)
        if key not in self._kept:
            self._kept.clear()  # first, so that two data sets are never held at once
            self._kept[key] = _read(settings, request)
        return self._kept[key]


@dataclasses.dataclass(frozen=True)
class Preparation:
    """`inputs` identifies all that was read, so that a change is found whatever its path."""

    settings: Settings
    dataset: data.Dataset
    origin: data.Dataset | None
    parent: Parent | None
    inputs: dict[str, Any]
    unused: list[str]

    @classmethod
    def of(
        cls,
        request: Request,
        stored: StoredRun | None,
        device: Accelerator,
        has_begun: bool = False,
        compares_losses: bool = False,
        reader: Reader | None = None,
    ) -> Self:
        """Reads the data and settles every setting. `stored` is the run to continue: once begun, it needs no parent."""
        asked = request.given
        parent = Parent.load(asked["init_from"], asked) if asked.get("init_from") and not has_begun else None
        given = {**_inherited(stored), **(parent.settings if parent else {}), **asked}
        dataset, origin = (reader or Reader())(Settings(**given), request)
        if compares_losses and presets.is_small_photo(dataset.space):  # its discriminator judges whole images
            given.setdefault("network", presets.BASE["network"])
        settings = resolve(given, dataset)
        if (dataset.table or (origin and origin.table)) and (settings.conditional or origin or settings.init_from):
            raise InputError(
                "A table takes none of --conditional, --origin and --init_from. For a subgroup, use sample --where."
            )
        if settings.conditional and origin is not None:
            raise InputError("--conditional and --origin do not go together. Give only one.")
        if max(settings.beta_1, settings.beta_2) >= 1:
            raise InputError("--beta_1 and --beta_2 must be below 1.")
        unused = building.unused(settings, isinstance(dataset.space, Pixels))
        if idle := [name for name in building.NETWORK_SETTINGS if name in unused and asked.get(name) and not stored]:
            raise InputError(f"The network {settings.network} takes no --{idle[0]}. Leave it out.")
        unused += optimizing.unused(request)
        if 0 < min(settings.audit_samples, len(dataset.samples)) < MIN_ROWS:
            raise InputError(f"An audit needs {MIN_ROWS} samples a side. Give more, or --audit_samples 0.")
        for count in (settings.eval_samples, settings.audit_samples):  # now, and not after hours of training
            limits.check_array((count, *dataset.space.shape), dataset.space.item_bytes, f"{count:,} samples")
            limits.check_array((count, settings.latent_dim), 4, f"The noise for {count:,} samples")
        limits.check_array((settings.batch_size, *dataset.space.shape), 4, f"A batch of {settings.batch_size:,}")
        # `auto` is settled once, so that a run keeps its precision when it resumes on other hardware.
        chosen = stored.settings.precision if stored and settings.precision == "auto" else settings.precision
        settings = dataclasses.replace(settings, precision=precision.resolve(chosen, dataset.space, device))

        labels = dataset.labelled(dataset.classes)[1] if settings.conditional else None
        inputs = {
            "data": identity(dataset.samples),
            "origin": None if origin is None else identity(origin.samples),
            "classes": None if labels is None else f"{identity(labels)} of {dataset.class_names}",
            "parent": identity(parent.weights()) if parent else stored and stored.inputs["parent"],
            **optimizing.described(request.objects),
        }
        return cls(settings, dataset, origin, parent, inputs, unused)

    def refuse_other_inputs(self, folder: Path, stored: StoredRun) -> None:
        try:
            refuse_changes(folder, stored.inputs, self.inputs)
        except InputError as error:
            raise InputError(f"{error}{stored.on_other_reading(self.dataset)}") from None


def resolve(given: Mapping[str, Any], dataset: data.Dataset) -> Settings:
    """The given settings, with the rest from their preset for this data."""
    preset = presets.NAMED[given.get("preset", "default")](dataset.space, len(dataset.samples), given.get("network"))
    if given.keys() & {"penalty_weight", "penalty_on"}:  # these ask for a penalty, even where the preset has none
        preset["penalty"] = presets.BASE["penalty"]
    is_other = "network" in given and parts.NETWORKS.parse(given["network"])[0] is not networks.chain
    if "likelihood_weight" in preset and (is_other or given.get("likelihood_weight") == 0):
        preset |= presets.GAME_ALONE
    return Settings(**preset | dict(given))


def _inherited(stored: StoredRun | None) -> dict[str, Any]:
    """What a run once took from its preset, which a later release's must not change, and what stays until changed."""
    if stored is None:
        return {}
    lasting = ("steps", *CHANGEABLE)
    settings = dataclasses.asdict(stored.settings)
    return {name: value for name, value in settings.items() if name in lasting or name not in stored.given}


def _read(settings: Settings, request: Request) -> tuple[data.Dataset, data.Dataset | None]:
    def read(name: str, **options: Any) -> data.Dataset:
        side = presets.PAPER_SIDE if settings.preset == "paper" else DEFAULT_SIDE
        source = request.source(name, getattr(settings, name))
        dataset = data.read(
            source, skip_bad=settings.skip_bad, default_side=side, background=settings.background, **options
        )
        progress.say("\n  ".join([f"{name.title()}: {dataset}", *dataset.decisions]))
        return in_bytes_if_signed(dataset)

    return read("data", image_size=settings.image_size, space=settings.space, table=settings.for_tables), (
        read("origin") if settings.origin else None
    )
