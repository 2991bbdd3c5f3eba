"""A run's previews as one animation."""

import contextlib

import numpy as np
from PIL import Image

from ratio_gan import marks, pictures
from ratio_gan.storage.destinations import Destination
from ratio_gan.storage.folder import RunFolder

_MOST_FRAMES, _MOST_SIDE = 40, 1100
_SECONDS, _LAST_SECONDS = 0.15, 2.0


def draw(run: RunFolder) -> None:
    """Frames come more densely early on, where samples change fastest."""
    paths = sorted(path for path in run.samples.glob("*.png") if marks.is_preview(path.as_posix()))
    if len(paths) > _MOST_FRAMES:
        paths = [paths[round(share**2 * (len(paths) - 1))] for share in np.linspace(0, 1, _MOST_FRAMES)]
    frames = []
    for path in dict.fromkeys(paths):
        with contextlib.suppress(OSError), Image.open(path) as picture:  # a damaged preview must not fail a run
            picture.thumbnail((_MOST_SIDE, _MOST_SIDE))
            frames.append(picture.copy())
    if frames and (not run.animation.exists() or marks.is_own_file(run.animation)):
        Destination(run.animation).write_bytes(pictures.gif(frames, _SECONDS, _LAST_SECONDS))
