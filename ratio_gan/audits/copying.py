"""Whether a generator repeats its training data."""

import numpy as np

from ratio_gan import spaces
from ratio_gan.metrics.neighbours import squared_distances
from ratio_gan.samples import chunks


def nearest(
    generated: np.ndarray, own: np.ndarray, data: np.ndarray, space: spaces.Space, mirror: bool
) -> tuple[np.ndarray, float | None]:
    """The index of each generated sample's closest in the data, and an audit's `closeness`. `own` indexes the data."""

    def flat(rows: np.ndarray) -> np.ndarray:
        return space.encode(space.stored(rows)).reshape(len(rows), -1)

    queries, count = np.concatenate([flat(generated), flat(data[own])]).astype(np.float64), len(generated)
    centre = np.median(queries, axis=0)
    queries -= centre

    def distances_to(rows: np.ndarray) -> np.ndarray:
        return np.sqrt(np.concatenate([block for _, block in squared_distances(queries, flat(rows) - centre)]))

    best, where, start = np.full(len(queries), np.inf), np.zeros(len(queries), int), 0
    for chunk in chunks(data, max_rows=20_000):
        distances = distances_to(chunk)
        # A real sample is not its own neighbour, and neither is a copy of it.
        is_own = distances[count:] == 0
        if mirror:
            distances = np.minimum(distances, distances_to(chunk[:, :, ::-1]))
        distances[count:][is_own] = np.inf
        where = np.where(distances.min(axis=1) < best, start + distances.argmin(axis=1), where)
        best, start = np.minimum(best, distances.min(axis=1)), start + len(chunk)
    return where[:count], float(np.median(best[:count]) / np.median(best[count:])) if np.isfinite(best).all() else None
