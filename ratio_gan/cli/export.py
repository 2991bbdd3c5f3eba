"""The command `ratio-gan export`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ratio_gan.cli import quiet
from ratio_gan.errors import InputError
from ratio_gan.runs.settings import REQUIRED, RefiningOptions, overwrite_setting, setting

ABOUT = "Write a run's averaged generator in a form that loads without this package."


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportFlags(RefiningOptions):
    model: str = setting(REQUIRED, "A run folder or a .keras file.")
    out: str = setting(REQUIRED, "A folder for a SavedModel, an .onnx file or a .tflite file.")
    overwrite: bool = overwrite_setting()
    format: str | None = setting(None, "By default, what --out ends in.", choices=("saved_model", "onnx", "litert"))


def run(flags: ExportFlags, given: Mapping[str, Any]) -> None:
    quiet.import_keras()
    from ratio_gan import RatioGAN
    from ratio_gan.runs import loading
    from ratio_gan.storage import exporter

    out = exporter().destination(flags.out, flags.format, flags.overwrite, [*loading.sources(flags.model), flags.data])
    model = loading.load_sampler(flags.model)
    if not isinstance(model, RatioGAN):
        raise InputError(f"{flags.model} is already an export. Give its run folder or .keras file.")
    sampler = loading.refined(model, flags.model, flags)
    with quiet.native_logs():
        exporter().write(sampler, out)
    print(f"Wrote the {'refined ' if flags.refine else ''}generator of step {model.step:,} to {flags.out}")
