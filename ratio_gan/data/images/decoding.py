"""From an image file's bytes to upright sRGB pixels of one size."""

import contextlib
import dataclasses
import functools
import io
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageColor, ImageOps, PngImagePlugin

from ratio_gan import limits
from ratio_gan.data.levels import Levels, to_8_bits
from ratio_gan.errors import InputError

type Size = tuple[int, int]  # height, width

MAX_SIDE = 1024
MAX_OWN_SIDE = 128
NO_BACKGROUND, KEPT = "none", "transparency kept"
# Pillow has other readers, and some of them start outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "PPM", "JPEG2000")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")
_PNG_CHUNK_BYTES = 1 << 26  # of a colour profile or a text, once unpacked


@dataclasses.dataclass(frozen=True)
class Decoded:
    pixels: np.ndarray
    original_size: Size
    conversions: list[str]
    span: tuple[str, float, float]  # the file's depth, and its lowest and highest value


def parse_size(size: int | str | Sequence[int]) -> Size:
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
    """Lets our own limits stand in for Pillow's, which are below some cameras' photos and some colour profiles."""
    before = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
    Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = limits.PIXELS, _PNG_CHUNK_BYTES
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            yield
    finally:
        Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK = before


def check_background(background: str | None) -> None:
    try:
        if background not in (None, NO_BACKGROUND) and len(ImageColor.getrgb(str(background))) > 3:
            raise ValueError
    except ValueError:
        raise InputError(
            f"--background takes an opaque colour, as white or '#336699', or none, not {background!r}."
        ) from None


def decode(content: bytes, size: Size | None, levels: Levels, background: str = NO_BACKGROUND) -> Decoded:
    """RGBA pixels at `size`, or a small image's own. Raises InputError with the reason if there are none."""
    if not content:
        raise InputError("the file is empty")
    try:
        return _decode(content, size, levels, background)
    except Image.DecompressionBombError:
        raise InputError(f"more than the limit of {limits.PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        web_page = content.lstrip()[:1] == b"<"
        reason = "a web page, not an image" if web_page else "not an image that Pillow reads (camera raw, 12-bit JPEG)"
        raise InputError(reason) from None
    except Exception as error:  # decoders report damage with many types
        raise InputError(str(error)) from error


def _opened(content: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(content), formats=FORMATS)
    except Image.UnidentifiedImageError:
        if content[4:8] != b"ftyp" or content[8:12] not in _HEIF_BRANDS:
            raise
    import pillow_heif  # only now, since its wheels are under the GPL

    return pillow_heif.HeifImageFile(io.BytesIO(content))


def _decode(content: bytes, size: Size | None, levels: Levels, background: str) -> Decoded:
    image = _opened(content)
    if image.width * image.height > limits.PIXELS:
        raise Image.DecompressionBombError
    conversions = (
        [f"first frame of a {image.format}"] if image.format != "MPO" and getattr(image, "is_animated", False) else []
    )
    height, width, is_photo = image.height, image.width, image.format in ("JPEG", "MPO", "HEIF", "AVIF")
    if size is None and max(height, width) > MAX_OWN_SIDE:
        size = (MAX_OWN_SIDE, MAX_OWN_SIDE)
    if size:
        image.draft(None, (2 * max(size), 2 * max(size)))  # a large JPEG decodes much faster at a fraction of its size
    low_bytes = _low_bytes(image, content)
    image.load()
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if orientation in range(2, 9):
        image = ImageOps.exif_transpose(image)
        height, width = (width, height) if orientation > 4 else (height, width)
        conversions.append("turned upright by EXIF")
    profile = image.info.get("icc_profile")

    image, span = _leveled(image, low_bytes, levels, is_photo)
    if span[0] != "8-bit":
        conversions.append(f"{span[0]} to 8 bits")
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if background != NO_BACKGROUND:
            conversions.append(f"transparency over {background}")
            image = Image.alpha_composite(Image.new("RGBA", image.size, background), image).convert("RGB")
        elif image.getchannel("A").getextrema() != (255, 255):
            conversions.append(KEPT)
    if image.mode not in ("RGB", "RGBA", "L"):
        conversions.append(f"{ {'P': 'palette', '1': 'one-bit'}.get(image.mode, image.mode) } to RGB")
        image = image if image.mode == "CMYK" else image.convert("RGB")
    image = crop_and_resize(image, size) if size else image
    if profile and (transform := _to_srgb(profile, image.mode)):
        conversions.append("colour profile to sRGB")
        image = transform.apply(image)
    pixels = np.array(image.convert("RGBA"))
    if KEPT in conversions:
        pixels[pixels[..., 3] == 0] = 0  # editors leave anything there
    return Decoded(pixels, (height, width), conversions, span)


def _low_bytes(image: Any, content: bytes) -> np.ndarray | None:
    """Of 16-bit colour, Pillow keeps the high bytes alone. Told the opposite byte order, it keeps the low ones."""
    layouts = [tile.args[0] if isinstance(tile.args, tuple) else tile.args for tile in image.tile]
    match = layouts and re.fullmatch(r"(RGB[AX]?;16)([BLN])", str(layouts[0]))
    if not match:
        return None
    order = sys.byteorder[0].upper() if match[2] == "N" else match[2]
    opposite = match[1] + ("L" if order == "B" else "B")
    other: Any = _opened(content)
    other.tile = [
        tile._replace(args=(opposite, *tile.args[1:]) if isinstance(tile.args, tuple) else opposite)
        for tile in other.tile
    ]
    return np.asarray(ImageOps.exif_transpose(other))[..., :3]


def _leveled(
    image: Image.Image, low_bytes: np.ndarray | None, levels: Levels, is_photo: bool
) -> tuple[Image.Image, tuple[str, float, float]]:
    """The image at 8 bits, and `Decoded.span`. Pillow's own conversion would clip at 255."""
    if low_bytes is not None:
        depth, values = "16-bit", 256 * np.asarray(image)[..., :3].astype(np.uint16) + low_bytes
    elif image.mode.startswith(("I", "F")):
        depth, values = "float" if image.mode == "F" else "16-bit", np.asarray(image)
    elif image.mode in ("L", "RGB") and not is_photo:
        depth, values = "8-bit", np.asarray(image)
    else:
        return image, ("8-bit", 0, 255)
    span = depth, float(values.min()), float(values.max())
    if not np.isfinite(span[1:]).all():
        raise InputError("it holds NaN or infinity")
    if depth not in levels and image.mode in ("L", "RGB", "RGBA"):
        return image, span
    leveled = Image.fromarray(to_8_bits(values, depth, levels))
    if image.has_transparency_data:
        is_keyed = values.ndim == 2
        leveled.putalpha(Image.fromarray(values != image.info["transparency"]) if is_keyed else _alpha(image))
    return leveled, span


def _alpha(image: Image.Image) -> Image.Image:
    return image.convert("RGBA").getchannel("A")


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGBA" if mode == "RGBA" else "RGB"
        )
    except ImageCms.PyCMSError:  # viewers too take a broken profile for sRGB
        return None
