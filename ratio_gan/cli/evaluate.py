"""The command `ratio-gan evaluate`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ratio_gan import limits
from ratio_gan.cli import quiet
from ratio_gan.errors import InputError
from ratio_gan.runs.settings import (
    DATA_HELP,
    FEATURES_HELP,
    ORIGIN_HELP,
    REQUIRED,
    TRUNCATION_HELP,
    ReadingOptions,
    setting,
)

ABOUT = "Score a generator, or any set of samples, against real data."


@dataclasses.dataclass(frozen=True, kw_only=True)
class EvaluateFlags(ReadingOptions):
    real: str = setting(REQUIRED, DATA_HELP + " Images are read at the generated ones' size.", finds="data")
    generated: str = setting(
        REQUIRED, "A run folder, a .keras file, a SavedModel, or anything that --real takes.", finds="model or data"
    )
    origin: str | None = setting(None, ORIGIN_HELP, finds="data")
    count: int = setting(1000, "The most samples taken from either side.", at_least=2, at_most=limits.COUNT)
    features: str = setting("inception-v3", FEATURES_HELP, finds="features")
    seed: int = setting(0, "The seed of a model's samples.", at_least=0)
    truncation: float | None = setting(None, TRUNCATION_HELP, at_least=0, at_most=2)
    mirror: bool = setting(
        False, "Flip half of the real images. A model that was trained with --mirror gets this anyway."
    )
    json: bool = setting(False, "Print one JSON object.")


def run(flags: EvaluateFlags, given: Mapping[str, Any]) -> None:
    quiet.import_keras()
    from ratio_gan import data, metrics
    from ratio_gan.data import tables
    from ratio_gan.data.sources import background_for, in_bytes_if_signed
    from ratio_gan.runs import finding, loading
    from ratio_gan.spaces import Pixels
    from ratio_gan.storage.logs import json_line

    background = flags.background

    def read(source: str, size: Any, kind: str, levels: Any = None) -> data.Dataset:
        found = data.read(source, size, skip_bad=flags.skip_bad, space=kind, levels=levels, background=background)
        return in_bytes_if_signed(found)

    if tables.is_table(flags.real) or tables.is_table(flags.generated):
        raise InputError("Tables are scored by audit: give it --model, or --data and --generated.")
    if is_model := finding.is_model(flags.generated):
        generated = loading.load_sampler(flags.generated, flags.origin)
        generated = generated if flags.truncation is None else generated.truncated(flags.truncation)
        space, levels = generated.space, generated.reading.levels
        if background and space.shape[2:] == (4,):
            raise InputError("A model's transparent samples are scored over white. Leave out --background.")
        background = background or background_for(space, generated.reading.background)
    elif flags.truncation is not None:
        raise InputError(f"--truncation is for a model, and {flags.generated} is a set of samples.")
    else:
        dataset = read(flags.generated, flags.image_size, flags.space)
        generated, space, levels = dataset.samples, dataset.space, None
    size, kind = (flags.image_size or space.shape[:2], "pixels") if isinstance(space, Pixels) else (None, "numbers")
    real = read(flags.real, size, kind, levels)
    if not is_model and dataset.levels and real.levels:  # one scale for both sides
        generated = read(flags.generated, flags.image_size, kind, real.levels).samples
    scorer = metrics.Scorer(real.samples, flags.count, flags.features, real.modes, flags.mirror, real.space)
    scores = scorer(generated, flags.seed)
    print(json_line({**scores.values, **scores.protocol}) if flags.json else f"{scores.in_full()}\n", end="")
