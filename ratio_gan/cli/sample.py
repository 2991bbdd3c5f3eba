"""Draw samples from a trained generator."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ratio_gan.cli import quiet
from ratio_gan.runs.settings import MODEL_HELP, ORIGIN_HELP, REQUIRED, RefiningOptions, parse_seeds, setting


@dataclasses.dataclass(frozen=True, kw_only=True)
class Flags(RefiningOptions):
    exclusive = (
        ("seeds", "count"),
        ("seeds", "seed"),
        ("origin", "seed"),
        ("origin", "label"),
        ("origin", "seeds"),
        ("origin", "interpolate", "refine"),
    )

    model: str = setting(REQUIRED, MODEL_HELP)
    out: str = setting("samples.png", "A .png for one picture, an .npy for an array, or a new folder for PNG files.")
    count: int = setting(64, "How many samples.", at_least=1)
    seed: int = setting(0, "The same seed gives the same samples.", at_least=0)
    seeds: str | None = setting(None, "One sample for each of these seeds, as in 1,5,10-20, in place of --count.")
    label: str | None = setting(None, "For a conditional model: a class's name. By default, the data's mix of all.")
    origin: str | None = setting(None, ORIGIN_HELP + " All are transformed in order, or the first --count.")
    interpolate: int | None = setting(
        None, "Frames from each sample to the next, both included: one row each.", at_least=2
    )


def run(flags: Flags, given: Mapping[str, Any]) -> None:
    seeds = None if flags.seeds is None else parse_seeds(flags.seeds)
    quiet.import_keras()
    from ratio_gan import sampling
    from ratio_gan.data.samples import is_image, joined
    from ratio_gan.runs.loading import load_sampler, refined
    from ratio_gan.storage import samples

    out = samples.check_destination(Path(flags.out))
    model, names = load_sampler(flags.model, flags.origin), None
    label = None if flags.label is None else model.require_classes().index(flags.label)
    model = refined(model, flags.model, flags)
    if flags.origin:
        is_grid = out.suffix == ".png" and is_image(model.sample_shape)
        latent = model.require_origin()[: flags.count if is_grid or "count" in given else None]
    elif seeds:
        latent = joined([model.latent(1, seed, label) for seed in seeds])
        names = [f"seed-{seed:06}" for seed in seeds]
    else:
        latent = model.latent(8 if flags.interpolate and "count" not in given else flags.count, flags.seed, label)
    if flags.interpolate:
        latent, names = sampling.interpolate(latent, flags.interpolate), None
    made = sampling.as_stored(model, latent)
    samples.write(made, out, names, columns=flags.interpolate)
    print(f"Wrote {len(made):,} samples to {out}")
