"""Reads unsaved text from the editor, and applies edits without losing any of it.

The protocol has no list of the open files, so the editor is asked about those that the conversation has touched.
Text cannot be seen in an editor that lets no agent read files, nor a key that is pressed in the instant of a write.
"""

import asyncio
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import acp
from acp import schema

from proofmend.acp.channel import Channel
from proofmend.core.errors import SetupError
from proofmend.core.text import encodable, format_list
from proofmend.session_api.client import Edit
from proofmend.session_api.results import ApplyResult
from proofmend.workspace.apply import apply_draft
from proofmend.workspace.buffers import BOM, bytes_if_saved, same_text
from proofmend.workspace.draft import Change, Draft
from proofmend.workspace.paths import PathError, inside, read_if_there
from proofmend.workspace.snapshot import MAX_COPIED_FILE
from proofmend.workspace.text import NotTextError, Text, with_line_ends

_READ_SECONDS = 20
_WRITE_SECONDS = 300
"""Some clients ask their user before each write."""
_NO_ANSWER = (acp.RequestError, ConnectionError, TimeoutError, ValueError)


@dataclass(frozen=True)
class _File:
    """One file at one moment, on disk and in the editor."""

    saved: bytes | None
    text: str | None = None
    """This is None if the editor does not give it, or gives what cannot be this file's text."""
    unsaved: bytes | None = None
    """The bytes that saving would write, if they differ from `saved`."""

    @property
    def content(self) -> bytes | None:
        return self.saved if self.unsaved is None else self.unsaved


class EditorFiles:
    """The project's files as the editor has them, as far as it lets us read and write them."""

    def __init__(self, channel: Channel, root: Path, cwd: Path, offered: schema.FileSystemCapabilities) -> None:
        self.root = root
        self.can_read = bool(offered.read_text_file)
        self._can_write = bool(offered.write_text_file)
        self._channel = channel
        # An editor that has opened the folder through a link does not know the files by their real paths.
        self._editors_root = next((folder for folder in (cwd, *cwd.parents) if folder.resolve() == root), root)
        self._watched: set[str] = set()

    def full_path(self, path: str) -> str:
        return encodable(str(self._editors_root / path))

    def watch(self, names: Iterable[str]) -> None:
        """From now on, ask the editor about these files. Names outside the project are passed over."""
        for name in names:
            with suppress(PathError):
                self._watched.add(inside(self.root, name))

    async def unsaved(self) -> dict[str, bytes]:
        paths = sorted(self._watched) if self.can_read else []
        files = await asyncio.gather(*map(self._read, paths), return_exceptions=True)
        readable = ((path, file) for path, file in zip(paths, files, strict=True) if isinstance(file, _File))
        return {path: file.unsaved for path, file in readable if file.unsaved is not None}

    async def apply(self, edit: Edit, remark: Callable[[str], None]) -> ApplyResult:
        """Make all of the edit or none. `remark` tells the user of what the editor has made of it."""
        self.watch(edit.draft)
        before = {path: await self._read(path) for path in edit.draft}
        if any(before[path].content != change.base for path, change in edit.draft.items()):
            return ApplyResult.STALE
        in_editor = {path: change for path, change in edit.draft.items() if self._can_send(before[path], change)}
        on_disk = Draft({path: change for path, change in edit.draft.items() if path not in in_editor})
        if blocked := [path for path in on_disk if before[path].unsaved is not None]:
            message = f"There is unsaved text in {format_list(blocked)}, and the editor cannot make this edit there."
            raise SetupError("not-applied", message, "Nothing was changed. Save it, and try again.")
        await self._apply_all(on_disk, in_editor)
        after = {path: await self._read(path) for path in in_editor}
        if unsaved := [path for path, file in after.items() if file.unsaved is not None]:
            remark(f"Save {format_list(unsaved)} for pytest in a terminal to see the change.")
        if altered := [path for path, file in after.items() if not _is_as_sent(file, in_editor[path].new)]:
            remark(f"The editor has changed {format_list(altered)} further, as a formatter would. That was not tested.")
        return ApplyResult.ALTERED if altered and edit.purpose == "accept" else ApplyResult.APPLIED

    def _can_send(self, file: _File, change: Change) -> bool:
        """The protocol cannot delete a file or set its mode, and leaves the encoding and line ends to the editor."""
        if not self._can_write or file.text is None or change.new is None or change.executable is not None:
            return False
        try:
            new = Text.decode(change.new, "")
        except NotTextError:
            return False
        if file.unsaved is not None:
            return True
        return file.saved is not None and new.encoding == "utf-8" and not same_text(file.text, new.content)

    async def _apply_all(self, on_disk: Draft, in_editor: dict[str, Change]) -> None:
        if on_disk:
            apply_draft(self.root, on_disk)
        written: dict[str, Change] = {}
        try:
            for path, change in in_editor.items():
                await self._write(path, change)
                written[path] = change
        except SetupError as error:
            left = await self._take_back(on_disk, written)
            outcome = f"{format_list(left)} could not be put back, so check that." if left else "No file was changed."
            raise SetupError("not-applied", error.message, outcome) from None

    async def _take_back(self, on_disk: Draft, written: dict[str, Change]) -> list[str]:
        """Reverse these changes, and return the files in which that failed."""
        left = []
        for path, change in {**on_disk, **written}.items():
            back = Change(change.new, change.base, None if change.executable is None else not change.executable)
            try:
                if path in written:
                    await self._write(path, back)
                else:
                    apply_draft(self.root, Draft({path: back}))
            except SetupError:
                left.append(path)
        return left

    async def _write(self, path: str, change: Change) -> None:
        file = await self._read(path)  # the user may have typed while another file was being written
        if file.text is None or not _holds(file, change.base):
            raise SetupError("not-applied", f"{path} changed while the edit was being made.")
        # The text goes back in the form in which the editor gave it, since some keep BOM and line ends apart.
        text = _text_of(change.new)
        text = (BOM if file.text.startswith(BOM) else "") + (text if "\r" in file.text else with_line_ends(text))
        try:
            async with asyncio.timeout(_WRITE_SECONDS):
                await self._channel.editor.write_text_file(self._channel.session_id, self.full_path(path), text)
        except _NO_ANSWER as error:
            raise SetupError("not-applied", f"The editor did not write {path} ({str(error) or 'no answer'}).") from None
        saved = read_if_there(self.root / path)
        if saved not in (file.saved, change.new) and _holds(_File(saved), change.new):
            # The editor has evened out the line ends as it saved, or dropped the BOM. Those are outside the edit.
            with suppress(SetupError):  # the user is then told that the file is not as it was tested
                apply_draft(self.root, Draft({path: Change(saved, change.new)}))
        elif saved == file.saved and (now := await self._read(path)).text == file.text and not _holds(now, change.new):
            raise SetupError("not-applied", f"The editor did not take the edit to {path}.")

    async def _read(self, path: str) -> _File:
        file, text = self.root / path, None
        if self.can_read and (not file.exists() or (file.is_file() and os.path.getsize(file) <= MAX_COPIED_FILE)):
            with suppress(*_NO_ANSWER):
                async with asyncio.timeout(_READ_SECONDS):
                    response = await self._channel.editor.read_text_file(self._channel.session_id, self.full_path(path))
                text = response.content
        saved = read_if_there(file)
        if text is None or (saved and "\ufffd" in text and same_text(text, _misread(saved))):
            return _File(saved)
        try:
            return _File(saved, text, bytes_if_saved(text, saved, path))
        except NotTextError:
            return _File(saved)


def _misread(saved: bytes) -> str:
    """Return what a client gives that reads every file from the disk as UTF-8."""
    return saved.decode("utf-8", "replace")


def _text_of(data: bytes | None) -> str:
    return Text.decode(data or b"", "The file").content


def _is_as_sent(file: _File, data: bytes | None) -> bool:
    return file.saved == data if file.unsaved is None else _holds(file, data)


def _holds(file: _File, data: bytes | None) -> bool:
    """Return whether the user sees this text in the file, whatever its BOM and line ends."""
    try:
        return same_text(_text_of(file.content), _text_of(data))
    except NotTextError:
        return False
