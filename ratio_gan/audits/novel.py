"""Samples that copy no training data."""

from collections.abc import Iterable, Iterator

import numpy as np

from ratio_gan.audits.copying import Originals
from ratio_gan.errors import InputError
from ratio_gan.samples import Batch
from ratio_gan.sampling import Sampler

_MOST_DRAWS, _LEAST_DRAWS, _PART = 20, 16, 1024  # the first is for each sample that is asked for


def is_novel(model: Sampler, originals: Originals, inputs: Batch) -> np.ndarray:
    matches = originals.match(model.stored(inputs))
    if not matches.limit:
        raise InputError(f"{matches} Leave out --novel.")
    return matches.isolation >= matches.limit


def places(model: Sampler, originals: Originals, count: int, seed: int, label: int | None) -> np.ndarray:
    """Where the first `count` novel samples stand among those of the seed."""
    found, drawn = np.zeros(0, int), 0
    while len(found) < count:
        if drawn >= _MOST_DRAWS * max(count, _LEAST_DRAWS):
            raise InputError(
                f"Only {len(found):,} of {drawn:,} samples are not copies of the data. "
                "Take an earlier preview's generator, or train on more data."
            )
        size = min(max(count - len(found), drawn // 4, _LEAST_DRAWS), _PART)
        is_kept = is_novel(model, originals, model.inputs(size, seed, label, drawn))
        found, drawn = np.append(found, drawn + np.flatnonzero(is_kept)), drawn + size
    return found[:count]


def picked(inputs: Iterable[Batch], rows: np.ndarray) -> Iterator[Batch]:
    """These rows, in rising order, of inputs that come in parts."""
    start = 0
    for part in inputs:
        yield part[rows[(start <= rows) & (rows < start + len(part))] - start]
        start += len(part)
