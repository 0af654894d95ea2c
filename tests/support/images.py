"""Images for tests. Pillow is imported late, since the benchmarks use the stand-in without it."""

import base64
import io
import random


def picture(size=(40, 30), kind="PNG", colour="red"):
    import PIL.Image

    PIL.Image.new("RGB", size, colour).save(saved := io.BytesIO(), kind)
    return saved.getvalue()


def open_base64(data):
    """Return the image that a provider would decode, or None if it could not."""
    import PIL.Image

    try:
        (image := PIL.Image.open(io.BytesIO(base64.b64decode(data, validate=True)))).load()
    except (OSError, ValueError):
        return None
    return image


def noise(size):
    """Return a PNG that does not compress, like a photograph."""
    import PIL.Image

    pixels = random.Random(0).randbytes(size[0] * size[1] * 3)
    PIL.Image.frombytes("RGB", size, pixels).save(saved := io.BytesIO(), "PNG", compress_level=0)
    return saved.getvalue()
