"""Samples as pictures, and saving plots."""

import io
import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from ratio_gan import files
from ratio_gan.data.samples import as_pixels, is_image

GAP, DPI = 2, 110


def save(figure: Figure, path: Path) -> None:
    with files.atomic(path) as draft:
        figure.savefig(draft, dpi=DPI)


def picture(samples: np.ndarray, real: np.ndarray | None = None) -> Image.Image:
    """A grid of images, or a scatter plot of vectors over the `real` ones."""
    return grid(samples) if is_image(samples.shape[1:]) else scatter(samples, real)


def grid(images: np.ndarray, columns: int | None = None) -> Image.Image:
    """The images in rows, pixel for pixel, with white lines between them."""
    pixels = as_pixels(images)
    count, height, width, channels = pixels.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    cells = np.pad(pixels, ((0, rows * columns - count), (0, GAP), (0, GAP), (0, 0)), constant_values=255)
    sheet = cells.reshape(rows, columns, height + GAP, width + GAP, channels).swapaxes(1, 2)
    sheet = sheet.reshape(rows * (height + GAP), -1, channels)[:-GAP, :-GAP]
    return Image.fromarray(sheet[..., 0] if channels == 1 else sheet)


def scatter(vectors: np.ndarray, real: np.ndarray | None = None, name: str = "generated") -> Image.Image:
    """The first two columns, or a histogram if there is only one."""
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.subplots()
    for label, points, colour in (("real", real, "0.65"), (name, vectors, "C0")):
        if points is None:
            continue
        if points.shape[1] == 1:
            axes.hist(points[:, 0], 50, density=True, color=colour, alpha=0.7, label=label)
        else:
            axes.scatter(points[:, 0], points[:, 1], s=5, linewidths=0, color=colour, alpha=0.7, label=label)
    axes.set(xlabel="column 0", ylabel="column 1" if vectors.shape[1] > 1 else "density")
    if real is not None:
        figure.legend(loc="outside upper center", ncols=2, frameon=False, markerscale=3)
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=DPI)
    return Image.open(stream).convert("RGB")
