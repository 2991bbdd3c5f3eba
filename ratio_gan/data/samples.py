"""What an array of samples means: its shape, its range and its rounding."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ratio_gan.errors import InputError

Labelled: TypeAlias = Any  # an array, or for a conditional model a tuple of an array and its labels

_CHUNK_BYTES = 1 << 24


def unlabelled(batch: Labelled) -> Any:
    return batch[0] if isinstance(batch, tuple) else batch


def with_labels_of(batch: Labelled, values: Any) -> Labelled:
    """`values` in place of the batch's own, beside its labels if it has any."""
    return (values, batch[1]) if isinstance(batch, tuple) else values


def select(batch: Labelled, rows: slice | np.ndarray) -> Labelled:
    return tuple(np.asarray(part)[rows] for part in batch) if isinstance(batch, tuple) else np.asarray(batch)[rows]


def joined(batches: Sequence[Labelled]) -> Labelled:
    if isinstance(batches[0], tuple):
        return tuple(np.concatenate(parts) for parts in zip(*batches, strict=True))
    return np.concatenate(batches)


def is_image(shape: Sequence[int]) -> bool:
    """Whether one sample of this shape is an image, (height, width, channels)."""
    return len(shape) == 3


def chunks(samples: np.ndarray, max_rows: int = _CHUNK_BYTES) -> Iterator[np.ndarray]:
    """`samples` in pieces of bounded size, so that a mapped file is never copied whole."""
    rows = min(max_rows, max(1, _CHUNK_BYTES // max(1, samples[:1].nbytes)))
    return (samples[start : start + rows] for start in range(0, len(samples), rows))


def check(samples: np.ndarray, images: bool) -> None:
    """Refuses values that are not finite, and pixels outside [0, 1] (floats) or 0 to 255 (integers)."""
    if samples.dtype.kind not in "buifV" or samples.dtype.names:  # bfloat16 is of kind V
        raise InputError(f"Samples must be real numbers, not {samples.dtype}.")
    if samples.size == 0:
        raise InputError(f"There are no samples: the array's shape is {samples.shape}.")
    if samples.dtype == np.uint8:
        return
    low, high = float(samples.min()), float(samples.max())
    if not np.isfinite([low, high]).all():
        row = next(index for index, sample in enumerate(samples) if not np.isfinite(sample).all())
        raise InputError(f"Sample {row} (counting from 0) holds NaN or infinity. Remove or repair it.")
    if images and (low < 0 or high > _white(samples)):
        raise InputError(
            f"Images must be integers from 0 to 255 or floats in [0, 1], but these are {samples.dtype} "
            f"in [{low:.8g}, {high:.8g}]. Rescale them."
        )


def as_float(samples: ArrayLike, shape: Sequence[int], verb: str = "makes") -> np.ndarray:
    """A batch as networks for samples of `shape` take it: float32, with pixels in [0, 1]."""
    samples = np.asarray(samples)
    if tuple(shape) not in (samples.shape[1:], (*samples.shape[1:], 1)):
        raise InputError(
            f"The generator {verb} samples of shape {tuple(shape)}, but a batch of the data has shape "
            f"{samples.shape}. Build the networks for the data's shape, and give the data in batches."
        )
    check(samples, is_image(shape))
    white = _white(samples) if is_image(shape) or samples.dtype == np.uint8 else 1
    return samples.reshape(-1, *shape).astype(np.float32) / np.float32(white)


def as_pixels(images: ArrayLike) -> np.ndarray:
    """Images as a PNG file would hold them: uint8 of shape (count, height, width, 1 or 3)."""
    images = np.asarray(images)
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.shape[-1] not in (1, 3):
        raise InputError(
            f"Images must have shape (count, height, width, channels) with 1 or 3 channels last, not {images.shape}."
        )
    check(images, images=True)
    if images.dtype == np.uint8:
        return images
    scale = 255 / _white(images)
    return np.concatenate([np.rint(chunk.astype(np.float32) * scale).astype(np.uint8) for chunk in chunks(images)])


def as_compared(samples: np.ndarray) -> np.ndarray:
    """Images rounded to 8 bits, so that rounding cannot tell real from generated ones, and vectors as float32."""
    return as_pixels(samples) if samples.ndim > 2 else as_float(samples, samples.shape[1:])


def as_rows(samples: ArrayLike) -> np.ndarray:
    """A float64 table with one row for each sample."""
    samples = np.atleast_1d(samples)
    check(samples, images=False)
    return samples.reshape(len(samples), -1).astype(np.float64, copy=False)


def as_shares(weights: ArrayLike | None, count: int, whose: str) -> np.ndarray:
    """One weight for each of `count` rows, equal by default, scaled to add up to 1."""
    values = np.ones(count) if weights is None else np.asarray(weights, np.float64)
    if values.shape != (count,):
        raise InputError(f"{whose} has {count:,} rows, but its weights have shape {values.shape}.")
    if len(bad := np.flatnonzero(~(np.isfinite(values) & (values >= 0)))):
        rows = ", ".join(map(str, bad[:10] + 1)) + (f" and {len(bad) - 10:,} more" if len(bad) > 10 else "")
        raise InputError(f"The weights of {whose} are negative or not finite in these rows, counting from 1: {rows}.")
    if not values.any():
        raise InputError(f"The weights of {whose} are zero in all of its rows, 1 to {count:,}.")
    values = values / values.max()
    return values / values.sum()


def subset(samples: Labelled, count: int, seed: int = 0) -> Labelled:
    """Up to `count` samples in a random order, since many data sets are sorted by class."""
    return select(samples, np.random.RandomState(seed).permutation(len(unlabelled(samples)))[:count])


def half_mirrored(images: Labelled) -> Labelled:
    """With every other one flipped left to right: what a generator that was trained with mirroring should make."""
    values = np.array(unlabelled(images))
    if values.ndim < 3:
        raise InputError("Only images can be mirrored.")
    values[::2] = values[::2, :, ::-1]
    return with_labels_of(images, values)


def digest(samples: np.ndarray) -> str:
    """A hash of the samples' shape, type and values."""
    state = hashlib.sha256(f"{samples.shape}{samples.dtype}".encode())
    for chunk in chunks(samples):
        state.update(chunk.tobytes())
    return state.hexdigest()


def _white(samples: np.ndarray) -> int:
    return 255 if samples.dtype.kind in "ui" else 1
