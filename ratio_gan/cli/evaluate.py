"""Score a generator, or any set of samples, against real data."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ratio_gan import limits
from ratio_gan.cli import quiet
from ratio_gan.runs.settings import DATA_HELP, FEATURES_HELP, ORIGIN_HELP, REQUIRED, ReadingOptions, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(ReadingOptions):
    real: str = setting(REQUIRED, DATA_HELP + " Images are read at the generated ones' size.")
    generated: str = setting(REQUIRED, "A run folder, a .keras file, a SavedModel, or anything that --real takes.")
    origin: str | None = setting(None, ORIGIN_HELP)
    count: int = setting(1000, "The most samples taken from either side.", at_least=2, at_most=limits.COUNT)
    features: str = setting("inception-v3", FEATURES_HELP)
    seed: int = setting(0, "The seed of a model's samples.", at_least=0)
    mirror: bool = setting(
        False, "Flip half of the real images. A run that was trained with --mirror gets this anyway."
    )
    json: bool = setting(False, "Print one JSON object.")


def run(flags: Flags, given: Mapping[str, Any]) -> None:
    quiet.import_keras()
    from ratio_gan import data, metrics
    from ratio_gan.data.samples import is_image
    from ratio_gan.runs import loading
    from ratio_gan.storage.logs import json_line

    if loading.is_model(flags.generated):
        generated = loading.load_sampler(flags.generated, flags.origin)
        shape, levels = generated.sample_shape, loading.levels(flags.generated)
        mirror = flags.mirror or loading.is_mirrored(flags.generated)
    else:
        dataset = data.read(flags.generated, flags.image_size, skip_bad=flags.skip_bad)
        generated, shape, levels, mirror = dataset.samples, dataset.samples.shape[1:], None, flags.mirror
    size = flags.image_size or (shape[:2] if is_image(shape) else None)
    real = data.read(flags.real, size, skip_bad=flags.skip_bad, levels=levels)
    if not loading.is_model(flags.generated) and dataset.levels and real.levels:  # one scale for both sides
        generated = data.read(flags.generated, flags.image_size, skip_bad=flags.skip_bad, levels=real.levels).samples
    scores = metrics.Scorer(real.samples, flags.count, flags.features, real.modes, mirror)(generated, flags.seed)
    print(json_line({**scores.values, **scores.protocol}) if flags.json else f"{scores.in_full()}\n", end="")
