"""Changes the model in the user's own `config.toml`, and nothing else in that file."""

import codecs
import os
import shutil
import tempfile
from pathlib import Path

import tomlkit

from proofmend.core.configuration import read_user_settings, user_file
from proofmend.core.errors import SetupError


def save_user_model(name: str | None) -> None:
    """Set the model, or with None unset it. Comments, line ends, the file's mode and a link to it all stay."""
    if read_user_settings().model == name:  # this also refuses a file that is broken
        return
    file = Path(os.path.realpath(user_file()))
    try:
        _write(file, _with_model(file.read_bytes() if file.exists() else b"", name))
    except OSError as error:
        advice = f'Put the line model = "{name}" at its top.' if name else "Take its line for the model out."
        raise SetupError("cannot-write", f"Cannot change {user_file()}: {error.strerror}.", advice) from None


def _with_model(data: bytes, name: str | None) -> bytes:
    mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
    text = data.decode("utf-8-sig")
    document = tomlkit.parse(text)
    if "model" not in document:  # only at the top is a line sure to be in no table
        line_end = "\r\n" if "\r\n" in text else "\n"
        return mark + f"model = {tomlkit.string(name or '').as_string()}{line_end}{text}".encode()
    if name:
        document["model"] = name
    else:
        del document["model"]
    return mark + document.as_string().encode()


def _write(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as staging:
        (staged := Path(staging, file.name)).write_bytes(data)
        if file.exists():
            file.open("ab").close()  # a rename would replace even a file that the user has made read-only
            shutil.copymode(file, staged)
        staged.replace(file)
