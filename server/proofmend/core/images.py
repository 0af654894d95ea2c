"""Recognising an image, and making it fit the limits that the providers share.

Pillow would add 20 MB to the base install, so it is the extra `images`. Only shrinking and converting need it.
"""

import io
import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from proofmend.core.errors import SetupError, how_to_install
from proofmend.core.messages import ImagePart

LARGEST_FILE = 50_000_000
LARGEST_SENT = 3_750_000
"""In base64 this is the 5 MB that Anthropic's API takes."""
LONGEST_SIDE = 8000
_SHRUNK_SIDE = 2000
_MOST_PIXELS = 80_000_000
_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM....\x00\x00\x00\x00",
    "tiff": rb"II\*\x00|MM\x00\*",
    "avif": rb"....ftypavi[fs]",
    "heic": rb"....ftyp(hei[cx]|mif1)",
}
_SENT_FORMATS = ("png", "jpeg", "gif", "webp")
IMAGE_EXTENSIONS = (*_SIGNATURES, "jpg", "tif")


class ImageError(SetupError):
    """An image cannot be used."""

    def __init__(self, message: str, next_step: str = "") -> None:
        super().__init__("bad-image", message, next_step)


@dataclass(frozen=True)
class Image:
    """An image that every provider takes."""

    name: str
    data: bytes
    format: str
    width: int
    height: int

    def store(self, put_blob: Callable[[bytes], str]) -> ImagePart:
        return ImagePart(self.name, put_blob(self.data), self.format, self.width, self.height, len(self.data))


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1][1:].lower() in IMAGE_EXTENSIONS


def image_format(data: bytes) -> str | None:
    """Return the format by the first bytes. A file's name can be wrong, and a provider refuses a wrong label."""
    return next((name for name, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL)), None)


def prepare_image(data: bytes, name: str) -> Image:
    """Return the image as it can be sent, which is unchanged if possible, or raise `ImageError`."""
    import imagesize

    if len(data) > LARGEST_FILE:
        raise ImageError(f"{name} is over {LARGEST_FILE // 10**6} MB.", "Crop it, or save it at a smaller size.")
    if not (kind := image_format(data)):
        raise ImageError(f"{name} is not a PNG, JPEG, GIF or WebP image.", "Save it in one of those formats.")
    if kind == "heic":
        raise ImageError(f"{name} is a HEIC image, which models do not take.", "Save it as a JPEG.")
    if kind not in _SENT_FORMATS:
        return _convert(data, name, f"is a {kind.upper()} image, which models do not take")
    width, height = imagesize.get(io.BytesIO(data))
    if min(width, height) < 1:
        raise _damaged(name)
    if len(data) > LARGEST_SENT or max(width, height) > LONGEST_SIDE:
        return _convert(data, name, f"is over {LARGEST_SENT / 10**6} MB or {LONGEST_SIDE:,} pixels a side")
    return Image(name, data, kind, int(width), int(height))


def _convert(data: bytes, name: str, problem: str) -> Image:
    """Shrink the image to about the size at which models look at it. It becomes a PNG, or a JPEG if that is large."""
    try:
        import PIL.Image
        import PIL.ImageOps
    except ImportError:
        advice = f"Save it as a smaller PNG or JPEG, or let the extra `images` do that. {how_to_install('images')}"
        raise ImageError(f"{name} {problem}.", advice) from None
    try:
        opened = PIL.Image.open(io.BytesIO(data), formats=[str(image_format(data)).upper()])
        if opened.width * opened.height > _MOST_PIXELS:
            raise PIL.Image.DecompressionBombError
        picture = PIL.ImageOps.exif_transpose(opened).convert("RGBA")
    except PIL.Image.DecompressionBombError:
        raise ImageError(f"{name} has over {_MOST_PIXELS // 10**6} million pixels.", "Crop it.") from None
    except (OSError, ValueError, SyntaxError, KeyError):
        raise _damaged(name) from None
    picture.thumbnail((_SHRUNK_SIDE, _SHRUNK_SIDE))
    picture.save(png := io.BytesIO(), "PNG")
    if png.tell() <= LARGEST_SENT:
        return Image(name, png.getvalue(), "png", *picture.size)
    on_white = PIL.Image.alpha_composite(PIL.Image.new("RGBA", picture.size, "white"), picture)
    on_white.convert("RGB").save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return Image(name, jpeg.getvalue(), "jpeg", *picture.size)


def _damaged(name: str) -> ImageError:
    return ImageError(f"{name} is damaged, and cannot be read as an image.", "Save or copy it again.")
