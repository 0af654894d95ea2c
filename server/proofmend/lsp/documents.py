"""Keeps the text of the editor's open files. pygls does too, but corrupts it by taking a form feed for a line end."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from lsprotocol import types
from pygls.uris import to_fs_path

from proofmend.lsp.positions import Positions
from proofmend.workspace.buffers import bytes_if_saved
from proofmend.workspace.paths import read_if_there
from proofmend.workspace.text import NotTextError, Text


@dataclass(frozen=True)
class Document:
    """One version of a file's text, with the URI by which the editor knows the file."""

    path: Path
    uri: str
    text: str
    version: int = 0


def path_of(uri: str | None) -> Path | None:
    """Return a URI's real path, or None for a document with no file, such as an `untitled:` one."""
    path = to_fs_path(uri.replace("file://localhost/", "file:///", 1)) if uri and uri.startswith("file:") else None
    return Path(os.path.realpath(path)) if path and "\0" not in path else None


class Documents:
    """The files that are open in the editor. It also gives the text and URI of a file that is not."""

    def __init__(self, folder_uris: Callable[[], list[str]]) -> None:
        self.encoding = "utf-16"
        self._folder_uris = folder_uris
        self._by_uri: dict[str, Document] = {}
        self._open: dict[Path, Document] = {}
        """The document of each file that was opened or changed last. A file can be open twice, through a link."""

    def path_of(self, uri: str) -> Path | None:
        """Return a URI's real path. The disk is asked only about a document that is not open."""
        return self._by_uri[uri].path if uri in self._by_uri else path_of(uri)

    def on_open(self, item: types.TextDocumentItem) -> None:
        if path := path_of(item.uri):
            self._by_uri[item.uri] = self._open[path] = Document(path, item.uri, item.text, item.version)

    def on_change(self, params: types.DidChangeTextDocumentParams) -> None:
        if not (document := self._by_uri.get(params.text_document.uri)):
            return
        path, uri, text = document.path, document.uri, document.text
        for change in params.content_changes:
            if isinstance(change, types.TextDocumentContentChangePartial):
                start, end = map(Positions(text, self.encoding).offset, (change.range.start, change.range.end))
                text = text[:start] + change.text + text[end:]
            else:
                text = change.text
        self._by_uri[uri] = self._open[path] = Document(path, uri, text, params.text_document.version)

    def on_close(self, uri: str) -> None:
        if (gone := self._by_uri.pop(uri, None)) and self._open[gone.path] is gone:
            del self._open[gone.path]
            self._open |= {other.path: other for other in self._by_uri.values() if other.path == gone.path}

    @property
    def paths(self) -> list[Path]:
        return list(self._open)

    def get(self, path: Path) -> Document | None:
        return self._open.get(path)

    def uri(self, path: Path) -> str:
        """Return a file's URI as the editor spells it. In a folder opened through a link, that is not the real path."""
        if document := self._open.get(path):
            return document.uri
        folders = {path_of(uri): uri for uri in self._folder_uris()}
        if path in folders:
            return folders[path]
        if holder := next((folder for folder in path.parents if folder in folders), None):
            return f"{folders[holder].removesuffix('/')}/{quote(os.fsencode(path.relative_to(holder).as_posix()))}"
        return path.as_uri()

    def text(self, path: Path) -> str:
        """Return a file's text as the user sees it. It is empty for a file that is missing or is not text."""
        if document := self._open.get(path):
            return document.text
        try:
            return Text.decode(read_if_there(path) or b"", path.name).content
        except (NotTextError, OSError):
            return ""

    def version_of(self, path: Path) -> object:
        """Return a value that changes with a file's text, and is cheap to get."""
        if document := self._open.get(path):
            return document
        try:
            status = path.stat()
        except OSError:
            return ()
        return status.st_mtime_ns, status.st_size

    def positions(self, path: Path) -> Positions:
        return Positions(self.text(path), self.encoding)

    def unsaved(self, root: Path) -> dict[str, bytes]:
        """Return the files under `root` whose text is not what is on disk, as they would be if saved."""
        buffers = {}
        for path, document in list(self._open.items()):
            if path.is_relative_to(root):
                name = path.relative_to(root).as_posix()
                with suppress(NotTextError, OSError):  # the editor could not save it either
                    if (data := bytes_if_saved(document.text, read_if_there(path), name)) is not None:
                        buffers[name] = data
        return buffers
