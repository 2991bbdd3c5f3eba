"""Writing samples where a user asks for them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from ratio_gan import files, limits, marks, pictures
from ratio_gan.errors import InputError
from ratio_gan.samples import chunks
from ratio_gan.spaces import Pixels, Space
from ratio_gan.storage.destinations import Destination

_FRAME_SECONDS = 0.08


def destination(name: str, overwrite: bool, inputs: Iterable[str | None]) -> Destination:
    """A .png, a .gif, an .npy or a folder."""
    path = files.local(name)
    is_file = path.suffix in (".png", ".gif", ".npy")
    if not is_file and path.suffix[1:].isalpha() and not path.is_dir():
        raise InputError(f"Samples go to a .png, a .gif, an .npy or a folder, not a {path.suffix} file.")
    return Destination(name, None if is_file else marks.SAMPLES, overwrite, inputs)


def check_fit(count: int, space: Space, out: Destination) -> None:
    """Refuses samples that `write` could not put there, before they are made."""
    limits.check_count(count, "The count of samples")
    limits.check_array((count, *space.shape), space.item_bytes, f"{count:,} samples")
    if (out.kind or out.path.suffix == ".gif") and not isinstance(space, Pixels):
        raise InputError("Numbers go to an .npy or a .png, not a folder or a .gif.")
    if not out.kind and out.path.suffix != ".npy" and isinstance(space, Pixels):
        pictures.check_grid(count, space.shape)


def write(
    samples: np.ndarray, space: Space, out: Destination, names: Sequence[str] | None = None, columns: int | None = None
) -> None:
    """A picture with so many `columns` or an animation of so many frames, an array, or PNG files of these `names`."""
    with out.writing() as draft:
        if out.kind:
            for index, image in enumerate(samples):
                name = names[index] if names else format(index, "07")
                (draft / f"{name}.png").write_bytes(pictures.png(space.picture(image[None]), marks.SAMPLE))
        elif out.path.suffix == ".npy":
            _write_array(samples, draft)
        elif out.path.suffix == ".gif":
            frames = [space.picture(samples[frame::columns]) for frame in range(columns or 1)]
            draft.write_bytes(pictures.gif(frames, _FRAME_SECONDS))
        else:
            draft.write_bytes(pictures.png(space.picture(samples, columns=columns)))


def _write_array(samples: np.ndarray, path: Path) -> None:
    with path.open("wb") as stream:
        stream.write(marks.npy_header(samples.dtype.str, samples.shape))
        stream.writelines(chunk.tobytes() for chunk in chunks(samples))
