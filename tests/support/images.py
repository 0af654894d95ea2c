"""Images for tests."""

import io
import random

import PIL.Image


def picture(size=(40, 30), kind="PNG", colour="red"):
    PIL.Image.new("RGB", size, colour).save(saved := io.BytesIO(), kind)
    return saved.getvalue()


def noise(size):
    """Return a PNG that does not compress, like a photograph."""
    pixels = random.Random(0).randbytes(size[0] * size[1] * 3)
    PIL.Image.frombytes("RGB", size, pixels).save(saved := io.BytesIO(), "PNG", compress_level=0)
    return saved.getvalue()
