"""The command `ratio-gan inspect`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ratio_gan.cli import quiet
from ratio_gan.runs.settings import (
    BACKGROUND_HELP,
    DATA_HELP,
    IMAGE_SIZE_HELP,
    REQUIRED,
    SPACE_HELP,
    TableOptions,
    overwrite_setting,
    setting,
)
from ratio_gan.spaces import KINDS, Pixels

ABOUT = "Show what a data source holds, as training will see it."
_SHOWN_IMAGES, _SHOWN_VECTORS, _SHOWN_CLASSES = 100, 5000, 20


@dataclasses.dataclass(frozen=True, kw_only=True)
class InspectFlags(TableOptions):
    data: str = setting(REQUIRED, DATA_HELP, finds="data")
    image_size: str | None = setting(None, IMAGE_SIZE_HELP)
    space: str = setting("auto", SPACE_HELP, choices=KINDS)
    background: str | None = setting(None, BACKGROUND_HELP)
    out: str = setting("inspect.png", "A .png for a picture of some samples, or an .npy for all of them.")
    overwrite: bool = overwrite_setting()


def run(flags: InspectFlags, given: Mapping[str, Any]) -> None:
    if flags.data.startswith("tfds:"):
        quiet.import_keras()
    import numpy as np

    from ratio_gan import data
    from ratio_gan.samples import Batch, chunks
    from ratio_gan.storage import samples

    out = samples.destination(flags.out, flags.overwrite, [flags.data])
    dataset = data.read(
        flags.data,
        flags.image_size,
        skip_bad=True,
        space=flags.space,
        table=flags.for_tables,
        background=flags.background,
    )
    print("\n".join([str(dataset), *dataset.decisions]))
    if dataset.labels is not None:
        counts = list(zip(dataset.class_names, np.bincount(dataset.labels).tolist(), strict=False))
        _table("Classes" if len(counts) <= _SHOWN_CLASSES else "First classes", dict(counts[:_SHOWN_CLASSES]))
    _table("Commonest original sizes (height×width)", dataset.sizes)
    _table("Converted or passed over", dataset.notes)
    if dataset.skipped:
        print("\nUnreadable (train refuses these unless given --skip_bad)")
        print("\n".join(f"  {name}: {reason}" for name, reason in dataset.skipped.items()))

    shown = dataset.samples
    if out.path.suffix == ".png":
        shown = Batch(shown).subset(_SHOWN_IMAGES if isinstance(dataset.space, Pixels) else _SHOWN_VECTORS).values
    samples.check_fit(len(shown), dataset.space, out)
    samples.write(chunks(shown), len(shown), dataset.space, out)
    print(f"\nWrote {len(shown):,} samples to {out.path}")


def _table(title: str, counts: Mapping[str, int]) -> None:
    if counts:
        print(f"\n{title}")
        print("\n".join(f"  {count:>9,}  {name}" for name, count in counts.items()))
