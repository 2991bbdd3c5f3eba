"""A data set, as read."""

import dataclasses

import numpy as np

from ratio_gan.data.samples import is_image


@dataclasses.dataclass(frozen=True)
class Modes:
    """The centres of a mixture's Gaussians, and their common standard deviation."""

    centres: np.ndarray
    deviation: float


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Samples, and what was done to get them.

    Attributes:
        samples: Images (count, height, width, channels) or vectors (count, columns).
        labels: Each sample's index into `class_names`, or None.
        notes: What was converted or passed over, with the number of files.
        sizes: The commonest original sizes, as "height×width", with the number of images.
        skipped: Each file that could not be read, with the reason.
        modes: Those of a built-in mixture.
    """

    samples: np.ndarray
    labels: np.ndarray | None = None
    class_names: list[str] = dataclasses.field(default_factory=list)
    notes: dict[str, int] = dataclasses.field(default_factory=dict)
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)
    modes: Modes | None = None

    def __str__(self) -> str:
        count, *shape = self.samples.shape
        if is_image(shape):
            text = f"{count:,} {'grey' if shape[2] == 1 else 'colour'} images of {shape[0]}×{shape[1]} px"
        else:
            text = f"{count:,} vectors of {shape[0]} columns"
        classes = f" in {len(self.class_names)} classes" if self.class_names else ""
        skipped = f" ({len(self.skipped):,} unreadable files skipped)" if self.skipped else ""
        return text + classes + skipped
