"""From an image file's bytes to upright sRGB pixels of one size."""

import contextlib
import dataclasses
import functools
import io
import re
import warnings
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from ratio_gan.errors import InputError

Size: TypeAlias = tuple[int, int]  # height, width

MAX_PIXELS = 250_000_000
MAX_SIDE = 1024
MAX_OWN_SIDE = 128
BACKGROUND = "white"
# Pillow has other readers, and some of them start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM", "JPEG2000")


@dataclasses.dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray
    original_size: Size
    conversions: list[str]


def parse_size(size: int | str | Size) -> Size:
    """(height, width) from 64, "64", "48x64" or (48, 64)."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    match = re.fullmatch(r"([1-9]\d*)(?:[x×]([1-9]\d*))?", text)
    if not match or max(int(side) for side in match.groups("1")) > MAX_SIDE:
        raise InputError(f"An image size is SIDE or HEIGHTxWIDTH, up to {MAX_SIDE} px, not {size!r}.")
    return int(match[1]), int(match[2] or match[1])


def crop_and_resize(image: Image.Image, size: Size) -> Image.Image:
    """The largest centred region with the proportions of `size`, resized with antialiasing."""
    return image if image.size == size[::-1] else ImageOps.fit(image, size[::-1], Image.Resampling.LANCZOS)


@contextlib.contextmanager
def own_limits() -> Iterator[None]:
    """Lets `MAX_PIXELS` stand in for Pillow's limit, which is below some cameras' photos."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def decode(content: bytes, size: Size | None) -> Decoded:
    """RGB pixels at `size`, or a small image's own. Raises InputError with the reason if there are none."""
    if not content:
        raise InputError("the file is empty")
    try:
        return _decode(content, size)
    except Image.DecompressionBombError:
        raise InputError(f"more than the limit of {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        web_page = content.lstrip()[:1] == b"<"
        reason = "a web page, not an image" if web_page else "not an image that Pillow reads (HEIC, raw, 12-bit JPEG)"
        raise InputError(reason) from None
    except Exception as error:  # decoders report damage with many types
        raise InputError(str(error)) from error


def _decode(content: bytes, size: Size | None) -> Decoded:
    image: Image.Image = Image.open(io.BytesIO(content), formats=FORMATS)
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    conversions = (
        [f"first frame of a {image.format}"] if image.format != "MPO" and getattr(image, "is_animated", False) else []
    )
    height, width = image.height, image.width
    if size is None and max(height, width) > MAX_OWN_SIDE:
        size = (MAX_OWN_SIDE, MAX_OWN_SIDE)
    if size:
        image.draft(None, (2 * max(size), 2 * max(size)))  # a large JPEG decodes much faster at a fraction of its size
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if orientation in range(2, 9):
        image = ImageOps.exif_transpose(image)
        height, width = (width, height) if orientation > 4 else (height, width)
        conversions.append("turned upright by EXIF")
    profile = image.info.get("icc_profile")

    if image.mode.startswith(("I", "F")):
        conversions.append("16-bit or float grey to 8 bits")
        image = _to_8_bits(image)
    if image.has_transparency_data:
        conversions.append(f"transparency over {BACKGROUND}")
        image = Image.alpha_composite(Image.new("RGBA", image.size, BACKGROUND), image.convert("RGBA")).convert("RGB")
    if image.mode not in ("RGB", "L"):
        conversions.append(f"{ {'P': 'palette', '1': 'one-bit'}.get(image.mode, image.mode) } to RGB")
        image = image if image.mode == "CMYK" else image.convert("RGB")
    image = crop_and_resize(image, size) if size else image
    if profile and (transform := _to_srgb(profile, image.mode)):
        conversions.append("colour profile to sRGB")
        image = transform.apply(image)
    return Decoded(np.asarray(image.convert("RGB")), (height, width), conversions)


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip at 255."""
    values, white = np.asarray(image), 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= white):
        raise InputError(f"its values, from {values.min()} to {values.max()}, are outside 0 to {white}")
    grey = Image.fromarray(np.rint(values * np.float32(255 / white)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # viewers too take a broken profile for sRGB
        return None
