"""The command `ratio-gan sample`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ratio_gan import limits
from ratio_gan.cli import quiet
from ratio_gan.runs.settings import (
    MODEL_HELP,
    ORIGIN_HELP,
    REQUIRED,
    RefiningOptions,
    overwrite_setting,
    parse_seeds,
    setting,
)

ABOUT = "Draw samples from a trained generator."


@dataclasses.dataclass(frozen=True, kw_only=True)
class SampleFlags(RefiningOptions):
    exclusive = (
        ("seeds", "count"),
        ("seeds", "seed"),
        ("origin", "seed"),
        ("origin", "label"),
        ("origin", "seeds"),
        ("origin", "interpolate", "refine"),
    )

    model: str = setting(REQUIRED, MODEL_HELP)
    out: str = setting("samples.png", "A .png for one picture, an .npy for an array, or a folder for PNG files.")
    overwrite: bool = overwrite_setting()
    count: int = setting(64, "How many samples.", at_least=1, at_most=limits.COUNT)
    seed: int = setting(0, "The same seed gives the same samples.", at_least=0)
    seeds: str | None = setting(None, "One sample for each of these seeds, as in 1,5,10-20, in place of --count.")
    label: str | None = setting(None, "For a conditional model: a class's name. By default, the data's mix of all.")
    origin: str | None = setting(None, ORIGIN_HELP + " All are transformed in order, or the first --count.")
    interpolate: int | None = setting(
        None, "Frames from each sample to the next, both included: one row each.", at_least=2, at_most=limits.COUNT
    )


def run(flags: SampleFlags, given: Mapping[str, Any]) -> None:
    seeds = None if flags.seeds is None else parse_seeds(flags.seeds)
    quiet.import_keras()
    from ratio_gan import sampling
    from ratio_gan.runs.loading import load_sampler, refined, sources
    from ratio_gan.samples import Batch
    from ratio_gan.spaces import Pixels
    from ratio_gan.storage import samples

    out = samples.destination(flags.out, flags.overwrite, [*sources(flags.model), flags.origin, flags.data])
    model, names = load_sampler(flags.model, flags.origin), None
    label = None if flags.label is None else model.require_classes().index(flags.label)
    count = len(seeds) if seeds else 8 if flags.interpolate and "count" not in given else flags.count
    if flags.origin:
        is_grid = out.path.suffix == ".png" and isinstance(model.space, Pixels)
        count = min(count, len(model.origin)) if is_grid or "count" in given else len(model.origin)
    samples.check_fit(max(1, count - 1) * flags.interpolate if flags.interpolate else count, model.space, out)
    model = refined(model, flags.model, flags)
    if flags.origin:
        latent = Batch(model.require_origin()[:count])
    elif seeds:
        latent = Batch.joined([model.inputs(1, seed, label) for seed in seeds])
        names = [f"seed-{seed:06}" for seed in seeds]
    else:
        latent = model.inputs(count, flags.seed, label)
    if flags.interpolate:
        latent, names = sampling.interpolate(latent, flags.interpolate), None
    made = model.stored(latent)
    samples.write(made, model.space, out, names, columns=flags.interpolate)
    print(f"Wrote {len(made):,} samples to {out.path}")
