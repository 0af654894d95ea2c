"""Keeping a pasted image as a private file in the cache, so that a message can mention it like any other."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

from proofmend.core.folders import cache_folder
from proofmend.core.images import ImageError, image_format, prepare_image
from proofmend.core.log import digest
from proofmend.core.storage import explain_storage_errors

_CLIPBOARD_SECONDS = 10
_INSTEAD = "Or save the image, and drop its file into the message."
_NAME = re.compile(r"pasted-[0-9a-f]{8}\.[a-z]+")
_POWERSHELL = (
    "Add-Type -AssemblyName System.Windows.Forms; $image = [Windows.Forms.Clipboard]::GetImage();"
    " if ($image) { $png = New-Object IO.MemoryStream; $image.Save($png, [Drawing.Imaging.ImageFormat]::Png);"
    " $png.WriteTo([Console]::OpenStandardOutput()) }"
)


def find_pasted_image(name: str) -> Path | None:
    """Return where the image with this name is stored, if the name is one that `store_pasted_image` gives."""
    return cache_folder("pasted") / name if _NAME.fullmatch(name) else None


def store_pasted_image(data: bytes) -> str:
    """Save the image and return a mention of it, or raise `ImageError`. The file expires with the rest of the cache."""
    image = prepare_image(data, "What was pasted")
    file = cache_folder("pasted") / f"pasted-{str(digest(image.data))[:8]}.{image.format}"
    with explain_storage_errors(), open(file, "wb", opener=partial(os.open, mode=0o600)) as stream:
        stream.write(image.data)
    return f'@"{file.name}"'


def store_clipboard_image() -> str:
    """Do the same with the image on the system's clipboard. This waits for another program, so use a thread."""
    command = _clipboard_command()
    try:
        data = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_CLIPBOARD_SECONDS).stdout
    except FileNotFoundError:
        raise ImageError(f"Reading the clipboard needs {command[0]}.", f"Install it. {_INSTEAD}") from None
    except subprocess.TimeoutExpired:
        raise ImageError(f"{command[0]} did not read the clipboard in time.", f"Try again. {_INSTEAD}") from None
    if printed := re.fullmatch(rb"\S+data PNGf((?:[0-9A-F]{2})++)\S+\s*", data):  # AppleScript prints it in hex
        data = bytes.fromhex(printed[1].decode())
    if not image_format(data):
        raise ImageError("There is no image on the clipboard.", f"Copy one first. {_INSTEAD}")
    return store_pasted_image(data)


def _clipboard_command() -> list[str]:
    system: str = sys.platform
    if system == "darwin":
        return ["osascript", "-e", "get the clipboard as «class PNGf»"]
    if system == "win32" or "WSL_DISTRO_NAME" in os.environ:
        return ["powershell.exe", "-NoProfile", "-STA", "-Command", _POWERSHELL]
    if os.environ.get("WAYLAND_DISPLAY"):
        return ["wl-paste", "--type", "image"]
    if os.environ.get("DISPLAY"):
        return ["xclip", "-selection", "clipboard", "-target", "image/png", "-out"]
    message = "There is no clipboard here, since there is no display, as is usual over SSH."
    raise ImageError(message, "Copy the image to this machine, and mention it as @path.")
