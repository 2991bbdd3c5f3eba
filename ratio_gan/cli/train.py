"""The command `ratio-gan train`."""

from collections.abc import Mapping
from typing import Any

from ratio_gan.cli import quiet
from ratio_gan.runs.settings import Settings
from ratio_gan.storage.folder import RunFolder

ABOUT = """Train a GAN, or resume its run.

Defaults in brackets are the default preset's for many small grey images. Other data and the paper
preset change some of them. The run prints its choices, and config.json in the run folder records what was used."""


def run(flags: Settings, given: Mapping[str, Any]) -> None:
    quiet.import_keras()
    from ratio_gan.runs.training import train
    from ratio_gan.storage import can_export

    with quiet.resumable():
        train(**given)
    folder = RunFolder(flags.run_dir)
    print(f"Samples:    {max(folder.samples.glob('*.png'), default=folder.samples)}")
    print(f"Curves:     {folder.curves}")
    print(f"SavedModel: {folder.saved_model if can_export() else 'not written, since that needs TensorFlow'}")
