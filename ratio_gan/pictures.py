"""Samples as pictures, and pictures as PNG files."""

import io
import math
from collections.abc import Sequence

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

from ratio_gan import limits, marks
from ratio_gan.data.samples import as_pixels, is_image
from ratio_gan.errors import InputError

GAP, DPI = 2, 110


def png(picture: Image.Image | Figure, mark: bytes = marks.PICTURE) -> bytes:
    """The content of a PNG file that has the program's mark."""
    chunks, stream = PngImagePlugin.PngInfo(), io.BytesIO()
    chunks.add(marks.PNG_CHUNK, mark)
    (_rendered(picture) if isinstance(picture, Figure) else picture).save(stream, "PNG", pnginfo=chunks)
    return stream.getvalue()


def check_grid(count: int, shape: Sequence[int]) -> None:
    if count * (shape[0] + GAP) * (shape[1] + GAP) > limits.PIXELS:
        raise InputError(
            f"A picture of {count:,} samples would pass the limit of {limits.PIXELS:,} pixels. "
            "Ask for fewer, or write them to an .npy or a folder."
        )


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
    return _rendered(figure)


def _rendered(figure: Figure) -> Image.Image:
    figure.set_dpi(DPI)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
