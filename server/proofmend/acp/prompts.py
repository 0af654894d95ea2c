"""Turns the blocks of an editor's prompt into one message, in which files and images are mentions."""

import base64
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from acp import schema

from proofmend.core.errors import SetupError
from proofmend.core.markdown import block, span
from proofmend.session.remote import queries
from proofmend.session.worker import Worker
from proofmend.workspace.paths import read_plain_file
from proofmend.workspace.snapshot import MAX_COPIED_FILE
from proofmend.workspace.text import with_line_ends

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
_LINES = re.compile(r"L(\d{1,9})(?:[:-]L?(\d{1,9}))?")
_PATH_IN_TEXT = re.compile(r"""@"([^"\n]{1,1000})"|([\w./\\-]{1,1000})""")
_MOST_WORDS = 2000


@dataclass(frozen=True)
class Prompt:
    """What the user has sent."""

    text: str
    """All of it, for the model."""
    typed: str
    """The words without what is attached."""
    attached: tuple[str, ...] = ()
    """The attached files and folders of the project."""

    def named_files(self, root: Path) -> list[str]:
        """Return the files that it attaches, or names by their paths."""
        words = (quoted or bare.rstrip(".") for quoted, bare in _PATH_IN_TEXT.findall(self.typed)[:_MOST_WORDS])
        return [*self.attached, *(word for word in dict.fromkeys(words) if os.path.isfile(root / word))]


async def read_prompt(worker: Worker, blocks: Sequence[Block], root: Path, sees_unsaved: bool) -> Prompt:
    """Return the message, or raise `SetupError` for what cannot be attached.

    A file becomes a mention even if its text comes with it, so that the rules on secrets and on reading apply.
    """
    pieces, typed, attached, quotations = [], [], [], []
    for each in blocks:
        resource = each.resource if isinstance(each, schema.EmbeddedResourceContentBlock) else each
        match resource:
            case schema.TextContentBlock():
                pieces.append(resource.text)
                typed.append(resource.text)
            case schema.ImageContentBlock():
                pieces.append(await _store_image(worker, resource.data))
            case schema.BlobResourceContents() if (resource.mime_type or "").startswith("image/"):
                pieces.append(await _store_image(worker, resource.blob))
            case schema.ResourceContentBlock() | schema.TextResourceContents() if file := _file_of(resource.uri):
                name = file.relative_to(root).as_posix() if file.is_relative_to(root) else str(file)
                attached += [name] if file.is_relative_to(root) else []
                pieces.append(_mention(name, resource.uri))
                is_seen = sees_unsaved and file.is_relative_to(root)
                if isinstance(resource, schema.TextResourceContents) and not (is_seen or _holds(file, resource.text)):
                    quotations.append(f"The editor has this unsaved text in {span(name)}:\n{block(resource.text)}")
            case schema.TextResourceContents():
                quotations.append(f"{span(resource.uri)}:\n{block(resource.text)}")
            case schema.ResourceContentBlock():
                pieces.append(resource.uri)
            case _:
                raise SetupError("bad-arguments", "Only text and images can be attached.", "Send it without the rest.")
    return Prompt("\n\n".join([_join(pieces), *quotations]).strip(), _join(typed).strip(), tuple(attached))


def _join(pieces: Sequence[str]) -> str:
    """Join the pieces, with a space wherever two would run together."""
    text = ""
    for piece in pieces:
        text += f" {piece}" if text[-1:].strip() and piece[:1].strip(" \t\n.,;:?)") else piece
    return text


def _file_of(uri: str) -> Path | None:
    try:
        parts = urlsplit(uri)
        is_local = parts.scheme == "file" and parts.netloc in ("", "localhost")
        return Path(os.path.realpath(url2pathname(parts.path))) if is_local else None
    except (ValueError, OSError):
        return None


def _mention(name: str, uri: str) -> str:
    lines = _LINES.fullmatch(urlsplit(uri).fragment)
    quoted = f"'{name}'" if '"' in name else f'"{name}"'
    return f"@{quoted}:{lines[1]}-{lines[2] or lines[1]}" if lines else f"@{quoted}"


def _holds(file: Path, text: str) -> bool:
    """Return whether the text is saved in the file. A folder holds whatever listing the editor has made of it."""
    try:
        saved = read_plain_file(file, MAX_COPIED_FILE) or b""
    except OSError:
        return False
    return file.is_dir() or with_line_ends(text) in with_line_ends(saved.decode(errors="replace"))


async def _store_image(worker: Worker, data: str) -> str:
    try:
        image = base64.b64decode(data)
    except ValueError:
        raise SetupError("bad-image", "The attached image is damaged.", "Attach it again.") from None
    return await worker.query(queries.store_pasted_image, image)
