import io
import os
import sys

import PIL.Image
import pytest

from proofmend.core.images import LARGEST_SENT, ImageError, prepare_image
from proofmend.session import queries
from proofmend.tasks.cleanup import find_stale_files
from proofmend.tasks.pasted_images import find_pasted_image
from tests.support.images import noise, picture


def file_of(mention):
    return find_pasted_image(mention.removeprefix('@"').removesuffix('"'))


def test_a_pasted_image_is_a_private_file_that_expires():
    file = file_of(queries.store_pasted_image(picture()))
    assert (file.read_bytes(), file.suffix, file.stat().st_mode & 0o777) == (picture(), ".png", 0o600)
    assert not find_stale_files()
    os.utime(file, (0, 0))
    assert [stale.path for stale in find_stale_files()] == [file]


@pytest.mark.parametrize("kind", ["png", "jpeg", "gif", "webp"])
def test_an_image_that_providers_take_is_sent_as_it_is(kind):
    image = prepare_image(data := picture((50, 20), kind), "it")
    assert (image.data, image.format, image.width, image.height) == (data, kind, 50, 20)


@pytest.mark.parametrize(
    ("make", "kind", "size"),
    [
        (lambda: picture(kind="BMP"), "png", (40, 30)),
        (lambda: picture(kind="TIFF"), "png", (40, 30)),
        (lambda: picture((9000, 90)), "png", (2000, 20)),
        (lambda: noise((1200, 1200)), "jpeg", (1200, 1200)),
    ],
)
def test_any_other_is_converted_if_pillow_is_installed(make, kind, size, monkeypatch):
    image = prepare_image(data := make(), "it")
    opened = PIL.Image.open(io.BytesIO(image.data))
    assert (opened.format.lower(), opened.size) == (image.format, (image.width, image.height)) == (kind, size)
    assert len(image.data) <= LARGEST_SENT
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ImageError, match=r"pip install '.\[images\]'"):
        prepare_image(data, "it")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a PNG"),
        (b"some text", "not a PNG"),
        (b"\x89PNG\r\n\x1a\n", "damaged"),
        (b"\xff\xd8\xff\x00", "damaged"),
        (b"II*\x00junk", "damaged"),
        (b"\0\0\0\x18ftypheic", "Save it as a JPEG"),
    ],
)
def test_what_is_no_usable_image_is_refused(data, message):
    with pytest.raises(ImageError, match=message):
        queries.store_pasted_image(data)


@pytest.mark.parametrize(
    ("system", "variable", "program"),
    [("linux", "DISPLAY", "xclip"), ("linux", "WAYLAND_DISPLAY", "wl-paste"), ("darwin", "DISPLAY", "osascript")],
)
def test_the_clipboard_is_read_with_the_systems_program(system, variable, program, tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(ImageError, match="no display"):
        queries.store_clipboard_image()
    monkeypatch.setenv(variable, "set")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(ImageError, match=f"needs {program}"):
        queries.store_clipboard_image()
    (tmp_path / program).write_text(f"#!/bin/sh\n/bin/cat {tmp_path}/clipboard\n")
    (tmp_path / program).chmod(0o755)
    with pytest.raises(ImageError, match="no image on the clipboard"):
        queries.store_clipboard_image()
    in_hex = f"«data PNGf{picture().hex().upper()}»\n".encode()
    (tmp_path / "clipboard").write_bytes(in_hex if system == "darwin" else picture())
    assert file_of(queries.store_clipboard_image()).read_bytes() == picture()
