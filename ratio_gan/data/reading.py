"""What a model knows of its data."""

import dataclasses

from ratio_gan.data.levels import Levels


@dataclasses.dataclass(frozen=True)
class Reading:
    """How a model's training data was read. Data to compare with its samples must be read so too.

    Attributes:
        mirror: Whether half of the images were flipped left to right.
        levels, origin_levels: The values that became black and white, where the data or the origin was rescaled.
        background: What transparent images were laid over, if that was given.
        rows: A hash of a table's training rows, by which an audit knows that the others were held out.
    """

    mirror: bool = False
    levels: Levels | None = None
    origin_levels: Levels | None = None
    rows: str | None = None
    background: str | None = None
