"""Reads the project's secret files, so that the values in them can be redacted."""

import io
import logging
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field

from proofmend.core.errors import SetupError
from proofmend.core.secrets import is_secret_file, secrets_among
from proofmend.workspace.snapshot import Snapshot, is_environment

MOST_BYTES_READ = 16 * 2**20
_BYTE_ORDER_MARK = re.compile(r"\A[\ufeff\udcfe\udcff]+")
_ASSIGNMENT = re.compile(r"""\b(\w+)["']? *[:=] *(?:"([^"\n]*)"|'([^'\n]*)'|([^\s,]+))""")
_BARE_TOKEN = re.compile(r"(?m)^[\w+/\udc80-\udcff-]{24,}=*$")  # a key's lines, or a token on its own
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w+/=\s]*-----END CERTIFICATE-----")


@dataclass
class FileSecrets:
    """What was found in a project's secret files."""

    values: set[str] = field(default_factory=set)
    too_large: list[str] = field(default_factory=list)
    """The files and folders that were not searched. The user must be told of them."""


def decode_secret_file(data: bytes) -> str:
    """Return a file's text whatever its encoding. A byte that is not UTF-8 stays as it is, as in `os.environ`."""
    # Without its NULs and its byte order mark, the ASCII in a UTF-16 file is legible too.
    text = data.decode("utf-8", "surrogateescape").replace("\0", "")
    return _BYTE_ORDER_MARK.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def parse_dotenv(text: str, expand: bool) -> dict[str, str]:
    import dotenv  # few projects need it

    logging.getLogger("dotenv.main").disabled = True  # it complains of every line of shell in an .envrc
    values = dotenv.dotenv_values(stream=io.StringIO(text), interpolate=expand)
    return {name: value for name, value in values.items() if value is not None}


def find_file_secrets(snapshot: Snapshot) -> FileSecrets:
    """Search the secret files, the smallest first. Raise `SetupError` if tests could read one, but we cannot."""
    found, tree, room = FileSecrets(), snapshot.tree, MOST_BYTES_READ
    for path in filter(is_secret_file, snapshot.buffers):
        found.values.update(_secrets_in(path, snapshot.buffers[path]))
    for path in sorted(tree.uncopied):
        if is_secret_file(f"{path}/file") and (folder := snapshot.root / path).is_dir() and not is_environment(folder):
            found.too_large.append(path)
    paths = filter(is_secret_file, (*tree.files, *tree.links, *tree.uncopied))
    for path in sorted(paths, key=lambda path: tree.files[path].size if path in tree.files else MOST_BYTES_READ):
        file = snapshot.root / path
        try:
            if not stat.S_ISREG((status := file.stat()).st_mode):
                continue
            if status.st_size > room:
                found.too_large.append(path)
                continue
            room -= status.st_size
            found.values.update(_secrets_in(path, file.read_bytes()))
        except OSError as error:
            if os.access(file, os.R_OK):  # otherwise the tests cannot read it either
                message = f"Cannot read {path} ({error.strerror}), so the secrets in it could not be hidden."
                raise SetupError("unreadable-secret", message, "Repair it, or move it out of the project.") from None
    return found


def _secrets_in(path: str, data: bytes) -> Iterator[str]:
    text = _CERTIFICATE.sub("", decode_secret_file(data))  # a certificate is public
    if ".env" in path.lower():
        yield from secrets_among(parse_dotenv(text, expand=False), from_a_secret_file=True)
    else:
        for name, *values in _ASSIGNMENT.findall(text):
            yield from secrets_among({name: "".join(values)}, from_a_secret_file=True)
    yield from _BARE_TOKEN.findall(text)
