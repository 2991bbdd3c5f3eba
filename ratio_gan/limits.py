"""Limits on counts and sizes. They lie above real use, and turn a slip of the keyboard into a quick refusal."""

import math
from collections.abc import Sequence

from ratio_gan.errors import InputError

COUNT = 10_000_000  # of samples in one request
BATCH = 1_000_000
STEPS = 999_999_999
DISCRIMINATOR_STEPS = 100  # each is a part of the compiled step
CANDIDATES = 1000  # for each refined sample
WIDTH = 65_536  # of a layer, or of the generator's input
WEIGHTS = 1_000_000_000
BYTES = 16 << 30  # of one array in memory
PIXELS = 250_000_000  # of one image


def check_count(count: int, what: str, least: int = 1, most: int = COUNT) -> int:
    if not least <= count <= most:
        raise InputError(f"{what} must be at least {least:,} and at most the limit of {most:,}, not {count:,}.")
    return count


def check_array(shape: Sequence[int], item_bytes: int, what: str) -> None:
    if (size := math.prod(shape) * item_bytes) > BYTES:
        raise InputError(f"{what} would take {size / 2**30:,.0f} GiB, above the limit of {BYTES >> 30} GiB.")


def check_weights(count: int) -> None:
    """Before the weights are made, which would fill memory."""
    if count > WEIGHTS:
        raise InputError(
            f"The networks would have over {count:,} weights, above the limit of {WEIGHTS:,}. "
            "Give a smaller width or latent size."
        )
