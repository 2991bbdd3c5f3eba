"""The command `ratio-gan export`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ratio_gan import files
from ratio_gan.cli import quiet
from ratio_gan.errors import InputError
from ratio_gan.runs import finding
from ratio_gan.runs.settings import MODEL_HELP, REQUIRED, SamplerOptions, overwrite_setting, setting
from ratio_gan.spaces import Table

ABOUT = "Write a run's averaged generator in a form that loads without this package."


@dataclasses.dataclass(frozen=True, kw_only=True)
class ExportFlags(SamplerOptions):
    model: str = setting(REQUIRED, MODEL_HELP, finds="model")
    out: str = setting(REQUIRED, "A folder for a SavedModel, an .onnx file or a .tflite file.")
    overwrite: bool = overwrite_setting()
    format: str | None = setting(None, "By default, what --out ends in.", choices=("saved_model", "onnx", "litert"))


def run(flags: ExportFlags, given: Mapping[str, Any]) -> None:
    quiet.import_keras()
    from ratio_gan.runs import loading
    from ratio_gan.storage import exporter

    out = exporter().destination(flags.out, flags.format, flags.overwrite, [*finding.sources(flags.model), flags.data])
    model = loading.load_sampler(flags.model)
    if finding.is_export(files.local(flags.model)) and (model.takes_origin or isinstance(model.space, Table)):
        raise InputError(f"{flags.model} is already an export. Give its run folder or .keras file.")
    sampler = loading.adjusted(model, flags.model, flags)
    with quiet.native_logs():
        exporter().write(sampler, out)
    kind = "truncated " * (flags.truncation is not None) + "refined " * bool(flags.refine)
    step = "" if model.step is None else f" of step {model.step:,}"
    print(f"Wrote the {kind}generator{step} to {flags.out}")
